// Two tabs of the chat page at once.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, changeSettings, deleteChat, messages, openChat, send, titles } from "../support/browser/chat-page.mjs";
import { hold, notice, outcome, passUntil, release, tryAddress, until, useSite } from "../support/browser/site.mjs";
import { seeded } from "../support/random.mjs";
import { parrot, serve } from "./parrot.mjs";
import { storedConversations } from "./stored.mjs";
import { factsIn, installVisitor } from "./visitor.mjs";

const open = useSite();
const WORDS = ["Over", " and", " under", " it", " goes."];
const REPLY = WORDS.join("");

/** The windows are small and still, since drawing them is most of these tests' work. */
async function twoTabs(t) {
  const a = await open(t, "/", { viewport: { width: 900, height: 400 }, reducedMotion: "reduce" });
  await serve(a, parrot(WORDS, { trainedContext: 4096 }));
  assert.equal(await tryAddress(a, "parrot.gguf"), "");
  const b = await a.context().newPage();
  await b.goto("/");
  await until(b, ".current.on");
  return [a, b];
}

test("what one tab does while the other writes a reply is neither lost nor undone", async (t) => {
  const [a, b] = await twoTabs(t);
  async function startReply(question) {
    await hold(a);
    await send(a, question);
    await passUntil(a, ".writing .content p");
  }
  async function reloaded(tab) {
    await tab.reload();
    await until(tab, ".current.on");
    return tab;
  }

  await t.test("a message in the same chat", async () => {
    await startReply("From A");
    await openChat(b, "From A");
    assert.equal(await ask(b, "From B"), "");
    await release(a);
    assert.equal(await outcome(a), "");
    const all = ["From A", REPLY, "From B", REPLY];
    assert.deepEqual([await messages(a), await messages(await reloaded(b))], [all, all]);
  });

  await t.test("another branch, which leaves an open editor and its text in view", async () => {
    await a.getByRole("button", { name: "Edit", exact: true }).last().click();
    await a.getByLabel("Edited message").fill("Half typed");
    await b.getByRole("button", { name: "Regenerate" }).first().click();
    await a.getByRole("button", { name: "Next version" }).waitFor();
    assert.equal(await a.getByLabel("Edited message").inputValue(), "Half typed");
    await a.getByLabel("Edited message").press("Escape");
  });

  await t.test("the deletion of that chat, even if the writing tab never hears of it", async () => {
    await b.evaluate(() => (BroadcastChannel.prototype.postMessage = () => {}));
    await startReply("Again");
    assert.equal(await deleteChat(b, "From A"), "");
    await release(a);
    await a.locator("#welcome").waitFor();
    assert.doesNotMatch(JSON.stringify(await storedConversations(a)), /From|Over/);
  });

  await t.test("a message for a chat that has just been deleted comes back into the field", async () => {
    await ask(a, "Doomed");
    assert.equal(await deleteChat(b, "Doomed"), "");
    await ask(a, "Too late");
    assert.match((await notice(a, "#activity")).text, /^That chat has been deleted/);
    assert.deepEqual([await a.inputValue("#message"), await titles(a)], ["Too late", []]);
  });

  await t.test("a message that is sent before the chats are read does not list a deleted one again", async () => {
    await ask(a, "Stale");
    assert.equal(await deleteChat(b, "Stale"), "");
    // A transaction that is kept busy holds up all others.
    await b.evaluate(async () => {
      const opening = indexedDB.open("weft-chat");
      await new Promise((resolve) => (opening.onsuccess = resolve));
      const store = opening.result.transaction("conversations", "readwrite").objectStore("conversations");
      const keepBusy = () => window.isDone || (store.count().onsuccess = keepBusy);
      keepBusy();
    });
    await send(await reloaded(a), "Too early");
    await a.locator(".message.user").waitFor();
    const listed = await titles(a);
    await b.evaluate(() => (window.isDone = true));
    await a.locator("#welcome").waitFor();
    assert.deepEqual([listed, await titles(a)], [[], []]);
  });

  await t.test("a setting, and another in the other tab", async () => {
    const shown = (tab) =>
      Promise.all(["system", "temperature", "seed"].map((name) => tab.inputValue(`[name=${name}]`)));
    await changeSettings(a, { system: "Be kind." });
    await changeSettings(b, { temperature: 1 });
    await changeSettings(a, { seed: 7 });
    await b.waitForFunction(() => document.querySelector("[name=seed]").value);
    for (const tab of [b, await reloaded(a)]) assert.deepEqual(await shown(tab), ["Be kind.", "1", "7"]);
  });
});

/** How often each action is drawn, in relation to the others. */
const WEIGHTS = {
  send: 24,
  wait: 24,
  open: 12,
  edit: 8,
  regenerate: 8,
  page: 6,
  stop: 6,
  startNew: 5,
  delete: 4,
  reload: 2,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(([action, weight]) => Array(weight).fill(action));

/** Holds the storage to what the tabs have shown. Gives their facts. */
async function assertNothingLostOrRevived(tabs, when) {
  const facts = await factsIn(tabs);
  const stored = new Map((await storedConversations(tabs[0])).map(({ id, turns }) => [id, turns]));
  const deleting = new Set(facts.deleting.flat());
  const revived = [...facts.back.flat(), ...facts.gone.flat().filter((chat) => stored.get(chat))];
  // A chat whose deletion was asked for may be gone, but only as a whole.
  const isDue = ([chat]) => stored.get(chat) || !deleting.has(chat);
  const questionIn = (chat, text) => stored.get(chat)?.find(({ content }) => content === text);
  const hasAnswer = ([chat, question, text]) =>
    stored
      .get(chat)
      ?.some(({ parent, content }) => parent === questionIn(chat, question)?.id && content.startsWith(text));
  const lost = [
    ...facts.sent.filter(isDue).filter(([chat, text]) => !questionIn(chat, text)),
    ...facts.answered.filter(isDue).filter((fact) => !hasAnswer(fact)),
  ];
  assert.deepEqual({ lost, revived }, { lost: [], revived: [] }, when);
  return facts;
}

test("500 random actions in two tabs, with reloads, lose no message and revive no chat", async (t) => {
  const tabs = await twoTabs(t);
  await tabs[0].context().addInitScript(installVisitor);
  for (const tab of tabs) await tab.evaluate(installVisitor);
  const random = seeded(1);
  const done = Object.fromEntries(Object.keys(WEIGHTS).map((action) => [action, 0]));
  const total = () => Object.values(done).reduce((sum, count) => sum + count);

  async function act(tab, text) {
    const [action, number] = [random.pick(ACTIONS), random.int(1000)];
    const inPage = ([action, ...parameters]) => window.visitor[action](...parameters);
    if (await (action === "reload" ? tab.reload() : tab.evaluate(inPage, [action, number, text]))) done[action]++;
  }
  // An action that finds nothing to act on does not count. In half of the rounds, both tabs act at the same moment.
  for (let round = 1; total() < 500; round++) {
    const acting = random.int(2) ? tabs : [random.pick(tabs)];
    await Promise.all(acting.map((tab, index) => act(tab, `Message ${round}.${index}`)));
    if (round % 10 === 0) await assertNothingLostOrRevived(tabs, `after round ${round}`);
  }

  for (const tab of tabs) await release(tab);
  for (const tab of tabs) await tab.locator("#stop, .pulse, .unstored").first().waitFor({ state: "detached" });
  const { sent, answered, gone } = await assertNothingLostOrRevived(tabs, "at the end");
  t.diagnostic(`${JSON.stringify(done)}: ${sent.length} sent, ${answered.length} answered, ${gone.length} deleted`);
  assert.ok(Object.values(done).every(Boolean) && sent.length >= 50 && answered.length > 0 && gone.length >= 5);
});
