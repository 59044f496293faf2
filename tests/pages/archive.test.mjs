// Exporting and importing chats.

import assert from "node:assert/strict";
import { readFile, truncate } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { ask, deleteChat, messages, openChat, titles, versions } from "../support/browser/chat-page.mjs";
import { downloaded, dropFile, fileOf, notice, outcome, tryFile, useSite } from "../support/browser/site.mjs";
import { folderFor } from "../support/scoped.mjs";
import { parrot } from "./parrot.mjs";
import { storedConversations } from "./stored.mjs";

const open = useSite();
const SAMPLE = await readFile(new URL("../samples/chat-export-v1.json", import.meta.url), "utf8");
const TITLES = ["Is <b>café</b> French?", "Name a colour"];

/** Gives what the page says about the import. */
async function importing(page, file) {
  await page.setInputFiles("[name=import]", file);
  await outcome(page, "#filing");
  return (await notice(page, "#filing")).text;
}

const exported = async (page) => (await downloaded(page, page.getByRole("button", { name: "Export" }))).buffer;
const chats = (content) => fileOf("chats.json", content);

/** The sample, after `change` has had its way with it. */
function changed(change) {
  const archive = JSON.parse(SAMPLE);
  change(archive, archive.conversations[1]);
  return chats(JSON.stringify(archive));
}

test("a file of version 1 is imported whole, however it was saved, and is exported as it was", async (t) => {
  const page = await open(t, "/");
  const windows = JSON.stringify(JSON.parse(SAMPLE), null, "\t").replaceAll("\n", "\r\n");
  for (const content of [SAMPLE, `\ufeff${windows}`, Buffer.from(`\ufeff${windows}`, "utf16le")]) {
    for (const title of await titles(page)) await deleteChat(page, title);
    assert.equal(await importing(page, chats(content)), "Imported 2 new chats.");
    assert.deepEqual(JSON.parse(await exported(page)), { ...JSON.parse(SAMPLE), version: 2 });
  }
  await page.reload();
  await openChat(page, TITLES[0]);
  assert.deepEqual([await titles(page), await messages(page)], [TITLES, [`${TITLES[0]}\nمرحبا 🧵`, "Yes."]]);
});

test("an import adds what is missing, and neither overwrites nor duplicates", async (t) => {
  const page = await open(t, "/");
  await dropFile(page, "#message", chats(SAMPLE));
  await openChat(page, TITLES[1]);
  await tryFile(page, parrot(["New."]));
  await page.getByRole("checkbox", { name: "Token probabilities" }).check();
  await ask(page, "Since the export");
  const own = await exported(page);
  for (const content of [SAMPLE, own]) {
    assert.equal(await importing(page, chats(content)), "Imported 0 new chats. 2 chats were here already.");
  }
  assert.deepEqual(await exported(page), own);

  // Elsewhere, the reply that was cut off has been finished, and someone has changed the first question in the file.
  const elsewhere = changed((_, { turns }) => {
    turns[3].content = "Green";
    turns[5].content = "Name a tree";
    // It also has a reply that never began, and a regeneration that came out the same.
    turns.push({ ...turns[3], content: "", id: "blank" }, { ...turns[4], id: "twice" });
  });
  assert.equal(
    await importing(page, elsewhere),
    "Imported 0 new chats. Added messages to 1 chat. 1 chat was here already.",
  );
  assert.match(await importing(page, elsewhere), /2 chats were here already/);
  assert.deepEqual(await versions(page), ["1 / 3", "2 / 3"]);
  const { turns } = JSON.parse(await exported(page)).conversations[0];
  assert.equal(
    turns.map(({ content }) => content).join("|"),
    "Name a colour|Red.|Another|Green|Blue|Name a fruit|Pear|Since the export|New.|Name a tree|Pear|Blue",
  );

  await deleteChat(page, TITLES[1]);
  await importing(page, chats(own));
  assert.deepEqual(JSON.parse(await exported(page)), JSON.parse(own));
});

test("a wrong or damaged file is refused with its cause, and changes nothing", async (t) => {
  const page = await open(t, "/");
  await importing(
    page,
    changed((archive) => archive.conversations.pop()),
  );
  const before = await storedConversations(page);
  const huge = join(await folderFor(t, { "chats.json": SAMPLE }), "chats.json");
  await truncate(huge, 260e6);

  for (const [file, cause] of [
    [chats(""), "is empty"],
    [chats("Dear Ann,"), "is not a file of exported chats"],
    [chats('[{"title": "From another program"}]'), "is not a file of exported chats"],
    [chats(SAMPLE.slice(0, -40)), "is cut short or damaged"],
    [chats(Buffer.from(SAMPLE, "latin1")), "is not UTF-8 text"],
    [huge, "has 260 MB, and the limit is 250 MB"],
    [changed((archive) => (archive.version = 3)), "comes from a newer version"],
    [changed((_, { turns }) => delete turns[2].content), "is damaged: in chat 2, message 3, “content” is missing"],
    [changed((_, { turns }) => (turns[4].tokens[0].top = 5)), "is damaged: in chat 2, message 5, “top” is wrong"],
    [
      changed((_, { turns }) => turns.splice(1, 1)),
      "is damaged: in chat 2, message 2 follows a message that is missing",
    ],
    [changed((_, { turns }) => (turns[4].id = "a2")), "is damaged: in chat 2, message 5 has the id of an earlier one"],
    [changed((_, chat) => (chat.id = "e5 v3")), "is damaged: in chat 2, “id” is wrong"],
    [changed((archive, chat) => archive.conversations.push(chat)), "is damaged: chat 3 has the id of an earlier one"],
  ]) {
    assert.match(await importing(page, file), new RegExp(`^“chats.json” ${cause}.* Nothing was imported.$`));
  }

  // The first chat is written, and the storage is full at the second.
  await page.evaluate(() => {
    const { put } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.put = function (record, key) {
      if (record.id === "c3") throw new DOMException("full", "QuotaExceededError");
      return put.call(this, record, key);
    };
  });
  const two = changed(({ conversations: [{ turns }] }) => (turns[1].content = "No."));
  assert.match(await importing(page, two), /^The browser cannot store these chats.* Nothing was imported/);
  assert.deepEqual(await storedConversations(page), before);
});
