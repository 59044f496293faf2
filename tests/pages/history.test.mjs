// What the chat page keeps between visits.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ask,
  changeSettings,
  deleteChat,
  edit,
  messages,
  openChat,
  questions,
  replies,
  send,
  statistics,
  titles,
  versions,
} from "../support/browser/chat-page.mjs";
import {
  answering,
  downloaded,
  loadOutcome,
  notice,
  outcome,
  press,
  tryAddress,
  tryFile,
  until,
  useSite,
} from "../support/browser/site.mjs";
import { parrot } from "./parrot.mjs";
import { chatSample, failWrites, storedConversations, storePreferences, untilStored } from "./stored.mjs";

const open = useSite();
const [v1, v2, v3] = await Promise.all([1, 2, 3].map(chatSample));

test("chats, settings and the model come back after a reload, and a second tab keeps in step", async (t) => {
  const page = await open(t, "/");
  await page.route("**/parrot.gguf", (route) => route.fulfill({ body: parrot(["Hello", " there."]).buffer }));
  assert.equal(await tryAddress(page, "parrot.gguf"), "");
  await page.unroute("**/parrot.gguf");
  await changeSettings(page, { system: "Be kind.", temperature: 1.25 });
  await ask(page, "First chat");
  await page.click("#new-chat");
  await ask(page, "Second chat");

  await page.reload();
  assert.equal(await loadOutcome(page), "");
  assert.equal(await ask(page, "Go on"), "");
  assert.deepEqual(await questions(page), ["Second chat", "Go on"]);
  assert.deepEqual(await replies(page), ["Hello there.", "Hello there."]);
  assert.deepEqual(await titles(page), ["Second chat", "First chat"]);
  const setting = (name) => page.inputValue(`#settings [name=${name}]`);
  assert.deepEqual([await setting("system"), await setting("temperature")], ["Be kind.", "1.25"]);

  const other = await page.context().newPage();
  await other.goto("/");
  await other.getByRole("link", { name: "First chat" }).click();
  await page.getByRole("link", { name: "First chat" }).click();
  await page.getByText("Go on").waitFor({ state: "detached" });
  await ask(page, "Back again");
  await other.getByText("Back again").waitFor();

  await deleteChat(other, "First chat");
  await page.locator("#welcome").waitFor();
  assert.deepEqual(await titles(page), ["Second chat"]);
  assert.doesNotMatch(JSON.stringify(await storedConversations(page)), /First chat|Back again/);
});

test("a reload in the middle of a reply keeps what was written", async (t) => {
  const page = await open(t, "/");
  await tryFile(page, parrot(["la"], { endless: true, trainedContext: 1 << 16 }), { contextSize: 1 << 16 });
  await send(page, "Sing");
  await untilStored(page, ({ turns }) => turns[1].content);
  await page.reload();
  assert.equal(await statistics(page), "parrot.gguf, F32 · unfinished");
  assert.match((await replies(page))[0], /^(la)+$/);
});

test("what version 1 stored is shown, and what a later version stored is left alone", async (t) => {
  const page = await open(t, "/");
  await outcome(page);
  const later = { version: 5, id: "later", turns: [], chosen: {} };
  await storedConversations(page, [...v1.conversations, later]);
  await storePreferences(page, v1.preferences);
  await page.reload();

  await page.getByRole("link", { name: "Is 91 prime?" }).click();
  await page.getByRole("button", { name: "Token probabilities" }).click();
  assert.deepEqual(await titles(page), ["Is 91 prime?", "Count to three"]);
  assert.deepEqual(await replies(page), ["No.", "Seven and"]);
  assert.equal(await page.locator(".reasoning .markdown").first().textContent(), "7 × 13 = 91.");
  assert.deepEqual(await page.locator(".assistant footer small").allTextContents(), [
    "Qwen3 0.6B · 14 tokens · 31.5 tokens/s · prompt of 20, 3 reused",
    "Qwen3 0.6B · unfinished",
  ]);
  await page.locator(".token").first().hover();
  assert.deepEqual(await page.locator(".alternative").allTextContents(), ["Seven50.0%", "725.0%"]);
  assert.equal(await page.inputValue("[name=system]"), "Be exact.");
  assert.equal(await page.isChecked("[name=reasoning]"), false);
  assert.deepEqual((await storedConversations(page)).at(-1), later);
});

for (const [version, sample] of Object.entries({ 2: v2, 3: v3 })) {
  test(`what version ${version} stored is shown, and is all there after a change`, async (t) => {
    const page = await open(t, "/#c3");
    await outcome(page);
    await storedConversations(page, sample.conversations);
    await storePreferences(page, sample.preferences);
    await page.reload();

    await page.getByRole("button", { name: "Token probabilities" }).click();
    assert.deepEqual(await page.locator(".token").allTextContents(), ["Blue"]);
    assert.deepEqual([await questions(page), await titles(page)], [["Name a colour", "Another"], ["Name a colour"]]);
    assert.deepEqual(await versions(page), ["1 / 2", "2 / 2"]);
    await page.getByRole("button", { name: "Previous version" }).last().click();
    assert.deepEqual(await replies(page), ["Red.", "Gre"]);
    await page.getByRole("button", { name: "Next version" }).first().click();
    assert.deepEqual([await questions(page), await replies(page)], [["Name a fruit"], ["Pear"]]);
    const fields = ["system", "dry_multiplier", "backend", "quantize"].map((name) => page.inputValue(`[name=${name}]`));
    assert.deepEqual(await Promise.all(fields), ["Be brief.", "0.8", "cpu", "q8_0"]);
    assert.deepEqual(await notice(page, "#model > .activity"), {
      text: "Your last model, SmolLM2 135M, is no longer stored on this device.",
      steps: ["Download it again"],
    });

    await untilStored(page, ({ chosen }) => chosen?.c3 === "q3");
    const records = (await storedConversations(page)).filter(({ id }) => id === "c3");
    assert.deepEqual(
      records.map(({ version, turns }) => ({ version, turns })),
      [{ version: 4, turns: sample.conversations[0].turns }],
    );
  });
}

test("a tab that still runs an older page adds versions to a chat, and neither erases nor revives one", async (t) => {
  const old = v1.conversations[1];
  const page = await open(t, `/#${old.id}`);
  async function afterOldTabStored(...records) {
    await outcome(page);
    await storedConversations(page, records);
    await page.reload();
    await outcome(page);
  }
  // Version 2 left the record of version 1 in place, and gave the same messages ids of its own.
  const turns = old.messages.map((message, at) => ({ ...message, id: `t${at}`, parent: at ? `t${at - 1}` : old.id }));
  const second = { version: 2, id: old.id, updated: old.updated, turns, chosen: {}, migrated: old.updated };
  await afterOldTabStored(old, second);
  assert.deepEqual([await replies(page), await versions(page)], [["No.", "Seven and"], []]);
  await tryFile(page, parrot(["Yes."]));
  assert.equal(await edit(page, 1, "Sure?"), "");
  const [stored, ...others] = await storedConversations(page);
  assert.deepEqual([stored.turns.slice(0, 4), others], [turns, []]);

  const replaced = [
    { role: "user", content: "Why?" },
    { role: "assistant", content: "It has factors.", model: "Qwen3 0.6B" },
  ];
  await afterOldTabStored({ ...old, updated: Date.now(), messages: old.messages.toSpliced(2, 2, ...replaced) }, second);
  assert.deepEqual([await replies(page), await versions(page)], [["No.", "Yes."], ["2 / 3"]]);
  await press(page, "Next version");
  await untilStored(page, ({ turns }) => turns?.length === 8);
  await afterOldTabStored();
  assert.deepEqual([await replies(page), await versions(page)], [["No.", "It has factors."], ["3 / 3"]]);

  await deleteChat(page, "Is 91 prime?");
  assert.deepEqual(await storedConversations(page), [{ id: old.id, deleted: true, version: 4 }]);
  await afterOldTabStored(old, second);
  assert.deepEqual(await titles(page), []);
});

test("what the storage refuses is marked, explained and stored later, and the page asks to keep its data", async (t) => {
  const page = await open(t, "/");
  await page.evaluate(() => void (navigator.storage.persist = async () => true));
  const marks = () => page.locator(".unstored").allTextContents();
  await tryFile(page, parrot(["Yes."]));
  assert.match(await page.textContent("#keeping"), /may clear them/);
  await ask(page, "One");
  assert.deepEqual([await marks(), await page.textContent("#keeping")], [[], "Chats stay in this browser."]);

  await failWrites(page, "QuotaExceededError");
  assert.equal(await ask(page, "Two"), "");
  assert.deepEqual(await marks(), ["Not stored", "Not stored"]);
  const { text, steps } = await notice(page, "#storage");
  assert.match(text, /^The browser's storage is full/);
  assert.deepEqual(steps, ["Try again", "Export chats"]);
  const { buffer } = await downloaded(page, page.getByRole("button", { name: "Export chats" }));
  assert.equal(JSON.parse(buffer).conversations[0].turns[2].content, "Two");
  assert.match(await answering(page, false, () => page.click("text=Explorer")), /not stored will be lost/);
  assert.match(await deleteChat(page, "One"), /could not delete/);
  assert.deepEqual(await titles(page), ["One"]);

  // The export brings the same messages that are still waiting to be stored.
  await failWrites(page, undefined);
  await page.setInputFiles("[name=import]", { name: "chats.json", mimeType: "application/json", buffer });
  await untilStored(page, ({ turns }) => turns?.length === 4);
  await press(page.locator("#storage"), "Try again");
  await page.locator("#storage .notice").waitFor({ state: "detached" });
  assert.deepEqual([await marks(), await messages(page)], [[], ["One", "Yes.", "Two", "Yes."]]);
  assert.equal((await storedConversations(page))[0].turns.length, 4);

  await page.addInitScript(() => {
    const { getAll } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.getAll = () => {
      IDBObjectStore.prototype.getAll = getAll;
      throw new DOMException("the connection was lost", "UnknownError");
    };
  });
  await page.reload();
  assert.match((await notice(page, "#storage")).text, /^The stored chats cannot be read/);
  assert.ok(await page.getByText("Your chats will be listed here").isHidden());
  await press(page, "Try again");
  await openChat(page, "One");
  assert.deepEqual(await messages(page), ["One", "Yes.", "Two", "Yes."]);
});

test("a signed address is neither stored nor shown, and its model comes back once the signature has expired", async (t) => {
  const page = await open(t, "/");
  const address = "parrot.gguf?X-Amz-Credential=SECRET%2F1&X-Amz-Signature=SECRET";
  const traces = async () => {
    const shown = await page.evaluate(() => [
      document.documentElement.outerHTML,
      Array.from(document.querySelectorAll("input"), ({ value }) => value),
      { ...localStorage },
    ]);
    return JSON.stringify([shown, await storedConversations(page)]).match(/.{0,40}SECRET/g);
  };
  let answer = { body: parrot(["Yes."]).buffer };
  await page.route("**/parrot.gguf*", (route) => route.fulfill(answer));
  assert.equal(await tryAddress(page, address), "");
  assert.equal(
    await page.textContent("#model > .activity [role=status]"),
    "",
    "the page knows that the model was stored",
  );
  await ask(page, "Hello?");
  await page.locator(".stored li").waitFor({ state: "attached" });
  assert.equal(await traces(), null);

  answer = { status: 403 };
  await page.reload();
  await until(page, ".current.on");

  // Version 1 stored the address whole, and Q8_0 whether or not it was chosen.
  for (const source of [`gone-${address}`, address]) {
    await storePreferences(page, { ...v1.preferences, model: { ...v1.preferences.model, source } });
    await page.reload();
    assert.equal(await traces(), null);
  }
  assert.equal(await loadOutcome(page), "");
  assert.equal(await ask(page, "Still there?"), "");
  const fields = ["system", "temperature", "threads", "quantize"].map((name) => page.inputValue(`[name=${name}]`));
  assert.deepEqual(await Promise.all(fields), ["Be exact.", "0.2", "2", ""]);

  assert.match(await tryAddress(page, `gone-${address}`), /404/);
  assert.doesNotMatch(await page.innerHTML("body"), /SECRET/);
});

test("version 1's preferences outlast a full storage, but their credentials do not", async (t) => {
  const page = await open(t, "/");
  const model = { ...v1.preferences.model, source: "gone.gguf?X-Amz-Signature=SECRET" };
  await storePreferences(page, { ...v1.preferences, model });
  await page.addInitScript(() => {
    const { setItem } = Storage.prototype;
    Storage.prototype.setItem = function (key, value) {
      if (value.length > (this.getItem(key)?.length ?? 0)) throw new DOMException("full", "QuotaExceededError");
      setItem.call(this, key, value);
    };
  });
  await page.reload();
  assert.equal(await page.inputValue("[name=system]"), "Be exact.");
  await changeSettings(page, { system: "A prompt that is longer than any that was stored. ".repeat(10) });
  assert.match((await notice(page, "#settings")).text, /cannot store your settings/);
  await page.reload();
  assert.equal(await page.inputValue("[name=system]"), "Be exact.");
  const kept = await page.evaluate(() => localStorage.getItem("weft-chat-preferences"));
  assert.equal(JSON.parse(kept).model.source, "gone.gguf");
});

test("a browser that allows no storage still chats, and says so", async (t) => {
  const page = await open(t, "/");
  await page.addInitScript(() => {
    const refuse = () => {
      throw new DOMException("denied", "SecurityError");
    };
    for (const name of ["localStorage", "indexedDB", "caches"]) Object.defineProperty(window, name, { get: refuse });
    navigator.storage.getDirectory = async () => refuse();
  });
  await page.reload();
  await page.route("**/parrot.gguf", (route) => route.fulfill({ body: parrot(["Yes."]).buffer }));
  assert.equal(await tryAddress(page, "parrot.gguf"), "");
  assert.equal(await ask(page, "Hello?"), "");
  assert.deepEqual([await titles(page), await replies(page)], [["Hello?"], ["Yes."]]);
  assert.match((await notice(page, "#model > .activity")).text, /next visit downloads it again/);
  assert.match((await notice(page, "#storage")).text, /^The browser cannot store chats/);
  assert.deepEqual(await page.locator(".unstored").allTextContents(), ["Not stored", "Not stored"]);
  assert.equal(await deleteChat(page, "Hello?"), "");
  assert.deepEqual(await titles(page), []);
});
