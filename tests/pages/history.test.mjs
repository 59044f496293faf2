// What the chat page keeps between visits.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { ask, changeSettings, questions, replies, send, statistics, titles } from "./chat.mjs";
import { parrot } from "./parrot.mjs";
import { loadOutcome, outcome, tryAddress, tryFile, useSite } from "./site.mjs";

const open = useSite();
const sample = JSON.parse(await readFile(new URL("../samples/chat-v1.json", import.meta.url), "utf8"));

/** Runs against the page's IndexedDB without the page's own code. Puts `records` in, and returns all that it holds. */
function storedConversations(page, records = []) {
  return page.evaluate(async (records) => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await done(indexedDB.open("weft-chat"));
    const store = database.transaction("conversations", "readwrite").objectStore("conversations");
    for (const record of records) store.put(record, record.id);
    const all = done(store.getAll());
    await new Promise((resolve) => (store.transaction.oncomplete = resolve));
    return all;
  }, records);
}

test("chats, settings and the model come back after a reload, and a second tab keeps in step", async (t) => {
  const page = await open(t, "/");
  await page.route("**/parrot.gguf", (route) => route.fulfill({ body: parrot(["Hello", " there."]).buffer }), {
    times: 1,
  });
  assert.equal(await tryAddress(page, "parrot.gguf"), "");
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

  other.once("dialog", (dialog) => dialog.accept());
  await other.getByRole("button", { name: "Delete “First chat”" }).press("Enter");
  await page.locator("#welcome").waitFor();
  assert.deepEqual(await titles(page), ["Second chat"]);
  assert.equal((await storedConversations(page)).length, 1);
});

test("a reload in the middle of a reply keeps what was written", async (t) => {
  const page = await open(t, "/");
  await changeSettings(page, { dry_multiplier: 0 });
  await tryFile(page, parrot(["la"], { endless: true, trainedContext: 1 << 16 }), { contextSize: 1 << 16 });
  await send(page, "Sing");
  while (!(await storedConversations(page))[0]?.messages[1].content) await page.waitForTimeout(100);
  await page.reload();
  assert.equal(await statistics(page), "parrot.gguf · stopped");
  assert.match((await replies(page))[0], /^(la)+$/);
});

test("what version 1 stored is shown, and what a later version stored is left alone", async (t) => {
  const page = await open(t, "/");
  await outcome(page);
  const later = { version: 2, id: "later", turns: [] };
  await storedConversations(page, [...sample.conversations, later]);
  await page.evaluate(
    (value) => localStorage.setItem("weft-chat-preferences", value),
    JSON.stringify(sample.preferences),
  );
  await page.reload();

  await page.getByRole("link", { name: "Is 91 prime?" }).click();
  await page.getByRole("button", { name: "Token probabilities" }).click();
  assert.deepEqual(await titles(page), ["Is 91 prime?", "Count to three"]);
  assert.deepEqual(await replies(page), ["No.", "Seven and"]);
  assert.equal(await page.locator(".reasoning .markdown").first().textContent(), "7 × 13 = 91.");
  assert.deepEqual(await page.locator(".assistant footer small").allTextContents(), [
    "Qwen3 0.6B · 14 tokens · 31.5 tokens/s · prompt of 20, 3 reused",
    "Qwen3 0.6B · stopped",
  ]);
  await page.locator(".token").first().hover();
  assert.deepEqual(await page.locator(".alternative").allTextContents(), ["Seven50.0%", "725.0%"]);
  assert.equal(await page.inputValue("[name=system]"), "Be exact.");
  assert.equal(await page.isChecked("[name=reasoning]"), false);
  assert.deepEqual((await storedConversations(page)).at(-1), later);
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
  assert.match(await page.textContent("#model [role=status]"), /next visit downloads it again/);
  assert.match(await page.textContent("#keeping"), /cannot store chats/);
});
