// Editing and regenerating keep what was there.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ask,
  changeSettings,
  edit,
  messages,
  questions,
  regenerate,
  replies,
  titles,
  versions,
} from "../support/browser/chat-page.mjs";
import { clickWhen, hold, outcome, PHONE, tryFile, useSite } from "../support/browser/site.mjs";
import { parrot } from "./parrot.mjs";
import { chatSample, storedConversations, untilStored } from "./stored.mjs";

const open = useSite();

/** Under the system prompt "tell", this template fails with an error that lists all the messages that it was given. */
const TELLING_TEMPLATE =
  "{% if messages[0].content.startswith('tell') %}" +
  "{{ raise_exception('(' ~ messages[1:] | map(attribute='content') | join('|') ~ ')') }}{% endif %}" +
  "{% for message in messages %}{{ message.content }};{% endfor %}{{ '\\n' }}";

/** Loads a model that gives this reply to anything. */
async function replyWith(page, reply) {
  const model = parrot([reply], { metadata: { "tokenizer.chat_template": TELLING_TEMPLATE } });
  assert.equal(await tryFile(page, model), "");
}

const pagerButton = (page, name, index = 0) => page.getByRole("button", { name: `${name} version` }).nth(index);

async function openStored(t, conversation, options) {
  const page = await open(t, `/#${conversation.id}`, options);
  await outcome(page);
  await storedConversations(page, [conversation]);
  await reload(page);
  return page;
}

async function reload(page) {
  await page.reload();
  await page.locator(".message").first().waitFor();
}

const [sample] = (await chatSample(2)).conversations;

test("an edit and a regeneration keep the earlier version with all that followed it, through a reload", async (t) => {
  const page = await open(t, "/");
  await replyWith(page, "A");
  for (const question of ["one", "two", "three"]) await ask(page, question);
  assert.deepEqual(await versions(page), []);

  await replyWith(page, "B");
  assert.equal(await edit(page, 1, "deux"), "");
  await ask(page, "trois");
  assert.deepEqual([await messages(page), await versions(page)], [["one", "A", "deux", "B", "trois", "B"], ["2 / 2"]]);
  await replyWith(page, "C");
  assert.equal(await regenerate(page, 0), "");
  assert.deepEqual([await messages(page), await versions(page)], [["one", "C"], ["2 / 2"]]);
  assert.equal(await edit(page, 0, "uno"), "");
  assert.deepEqual([await messages(page), await titles(page)], [["uno", "C"], ["uno"]]);

  await pagerButton(page, "Previous").click();
  await pagerButton(page, "Previous", 1).click();
  assert.deepEqual(await messages(page), ["one", "A", "deux", "B", "trois", "B"]);
  await pagerButton(page, "Previous", 2).click();
  const first = ["one", "A", "two", "A", "three", "A"];
  assert.deepEqual([await messages(page), await versions(page)], [first, ["1 / 2", "1 / 2", "1 / 2"]]);
  await pagerButton(page, "Next").click();
  await pagerButton(page, "Previous").click();
  assert.deepEqual(await messages(page), first, "a version comes back with the choices that were made after it");

  await storedConversations(page);
  await reload(page);
  assert.deepEqual([await messages(page), await titles(page)], [first, ["one"]]);
  await pagerButton(page, "Next", 2).click();
  await replyWith(page, "D");
  await changeSettings(page, { system: "tell" });
  assert.match(await ask(page, "quatre"), /\(one\|A\|deux\|B\|trois\|B\|quatre\)/);
  assert.match(await regenerate(page, 1), /\(one\|A\|deux\)/);
});

test("a reply that fails, is stopped or meets a reload before its first word loses nothing", async (t) => {
  const page = await openStored(t, sample);
  await replyWith(page, "New");
  await pagerButton(page, "Previous", 1).click();
  const shown = async () => [await messages(page), await versions(page)];
  const before = await shown();
  assert.deepEqual(before, [
    ["Name a colour", "Red.", "Another", "Gre"],
    ["1 / 2", "1 / 2"],
  ]);

  await clickWhen(page, ".writing", "#stop");
  assert.equal(await regenerate(page), "");
  assert.deepEqual(await shown(), before);
  await changeSettings(page, { system: "tell" });
  assert.notEqual(await regenerate(page, 0), "");
  assert.deepEqual(await shown(), before);
  assert.notEqual(await edit(page, 1, "A long edit"), "");
  assert.deepEqual(await messages(page), ["Name a colour", "Red.", "A long edit", ""]);
  await pagerButton(page, "Previous", 1).click();

  await hold(page);
  await page.getByRole("button", { name: "Regenerate" }).last().click();
  await page.locator(".writing").waitFor();
  await storedConversations(page);
  await reload(page);
  assert.deepEqual(await shown(), [before[0], ["1 / 2", "1 / 2", "1 / 2"]]);

  // A question that is stopped stays too, and so does what has been typed meanwhile.
  await page.click("#new-chat");
  await replyWith(page, "A");
  await hold(page);
  await page.fill("#message", "first");
  await page.click("#send");
  await page.fill("#message", "second");
  await page.click("#stop");
  assert.equal(await outcome(page), "");
  assert.deepEqual([await questions(page), await page.inputValue("#message")], [["first"], "second"]);
  await reload(page);
  assert.deepEqual(await questions(page), ["first"]);
});

test("a regeneration goes on behind an earlier version, and a reload in its middle keeps both", async (t) => {
  const page = await openStored(t, sample);
  await tryFile(page, parrot(["la"], { endless: true, trainedContext: 1 << 16 }), { contextSize: 1 << 16 });
  await page.getByRole("button", { name: "Regenerate" }).first().click();
  await page.locator(".writing .content p").waitFor();
  await pagerButton(page, "Previous", 1).press("Enter");
  assert.deepEqual(await replies(page), ["Red.", "Blue"]);
  const { length } = (await storedConversations(page))[0].turns.at(-1).content;
  await untilStored(page, ({ turns }) => turns.at(-1).content.length > length);
  await page.keyboard.press("ArrowRight");
  assert.ok(await page.isVisible(".writing"));

  await storedConversations(page);
  await reload(page);
  assert.match((await replies(page)).join(), /^(la)+$/);
  await pagerButton(page, "Previous", 1).click();
  assert.deepEqual(await replies(page), ["Red.", "Blue"]);
});

test("the keyboard pages through versions, and keeps its focus at either end", async (t) => {
  const page = await openStored(t, sample);
  const focus = () =>
    page.evaluate(() => {
      const { ariaLabel, ariaDisabled, parentElement } = document.activeElement;
      return [parentElement.ariaLabel, ariaLabel, ariaDisabled].join();
    });
  await page.getByRole("group", { name: "Version 1 of 2" }).getByRole("button", { name: "Next version" }).focus();
  for (const key of ["Enter", "Space", "ArrowRight"]) {
    await page.keyboard.press(key);
    assert.deepEqual([await replies(page), await focus()], [["Pear"], "Version 2 of 2,Next version,true"]);
  }
  await page.keyboard.press("ArrowLeft");
  assert.deepEqual([await replies(page), await focus()], [["Red.", "Blue"], "Version 1 of 2,Next version,false"]);
  assert.equal((await storedConversations(page))[0].updated, sample.updated, "the list of chats keeps its order");
});

/** `length` questions and answers in a row. Their ids and texts are `name` and a number. */
function thread(name, parent, length) {
  return Array.from({ length }, (_, index) => ({
    ...(index % 2 === 0 ? { role: "user" } : { role: "assistant", model: "m" }),
    content: name + index,
    id: name + index,
    parent: index === 0 ? parent : name + (index - 1),
  }));
}

test("on a phone the pager's buttons are large enough to tap, and stay in place in the middle of a long chat", async (t) => {
  const turns = [...thread("a", sample.id, 40), ...thread("b", "a19", 30), ...thread("d", "a19", 16)];
  const page = await openStored(t, { ...sample, turns, chosen: {} }, PHONE);
  const previous = pagerButton(page, "Previous");
  await previous.evaluate((button) => button.scrollIntoView({ block: "center" }));
  const { x, y, width, height } = await previous.boundingBox();
  assert.ok(width >= 44 && height >= 44);
  for (const question of ["b0", "a20"]) {
    await page.touchscreen.tap(x + width / 2, y + height / 2);
    await page.getByText(question, { exact: true }).waitFor();
    assert.ok(Math.abs((await previous.boundingBox()).y - y) < 1);
  }
  assert.equal(await page.$eval("#scroller", ({ scrollWidth }) => scrollWidth), 320);
});

test("a chat with a branch far deeper than the call stack opens, and one whose turns form a circle ends", async (t) => {
  const circle = [...thread("b", sample.id, 2), { role: "user", content: "again", id: "b0", parent: "b1" }];
  const page = await openStored(t, { ...sample, turns: [...thread("a", sample.id, 50_000), ...circle], chosen: {} });
  assert.deepEqual([await messages(page), await versions(page)], [["b0", "b1", "again"], ["2 / 2"]]);
});
