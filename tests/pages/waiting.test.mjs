// What a visitor asks for while there is no model waits for one, in its own chat, and can be taken back.

import assert from "node:assert/strict";
import { test } from "node:test";
import { messages, openChat, send, sendEdit, titles, versions } from "../support/browser/chat-page.mjs";
import { hold, loadOutcome, openChooser, outcome, press, release, tryFile, useSite } from "../support/browser/site.mjs";
import { parrot } from "./parrot.mjs";
import { chatSample, storedConversations, untilStored } from "./stored.mjs";

const open = useSite();
const { conversations } = await chatSample(1);

async function openWithoutModel(t) {
  const page = await open(t, "/#b2");
  await outcome(page);
  await storedConversations(page, conversations);
  await page.reload();
  await outcome(page);
  return page;
}

test("an edit or a regeneration that is taken back before a model has loaded changes nothing", async (t) => {
  const page = await openWithoutModel(t);
  const before = await messages(page);
  const closeChooser = () => page.locator("#model dialog[open]").press("Escape");
  await sendEdit(page, 0, "Cancelled");
  await closeChooser();
  await press(page, "Cancel");
  await page.getByRole("button", { name: "Regenerate" }).first().click();
  await closeChooser();
  await page.click("#stop");
  await sendEdit(page, 1, "Half");
  await closeChooser();
  await page.getByLabel("Edited message").fill("Half written");

  assert.equal(await tryFile(page, parrot(["New."])), "");
  assert.equal(await outcome(page), "");
  assert.equal(await page.getByLabel("Edited message").inputValue(), "Half written");
  await press(page, "Cancel");
  assert.deepEqual([await messages(page), await versions(page)], [before, []]);
  assert.deepEqual(await storedConversations(page), conversations);
});

test("messages and edits that are sent while the model loads stay with their chats", async (t) => {
  const page = await openWithoutModel(t);
  await hold(page);
  await (await openChooser(page)).locator("[name=file]").setInputFiles(parrot(["New."]));
  await sendEdit(page, 1, "Edited");
  await page.click("#new-chat");
  await send(page, "Sent");
  await untilStored(page, ({ turns }) => turns?.[0].content === "Sent");
  await openChat(page, "Count to three");
  await page.fill("#message", "Only typed");

  await release(page);
  assert.equal(await loadOutcome(page), "");
  assert.deepEqual(await messages(page), ["Count to three", "One, two"]);
  assert.deepEqual([await page.inputValue("#message"), (await titles(page)).length], ["Only typed", 3]);
  for (const [title, expected] of [
    ["Sent", ["Sent", "New."]],
    ["Is 91 prime?", ["Is 91 prime?", "No.", "Edited", "New."]],
  ]) {
    await openChat(page, title);
    assert.equal(await outcome(page), "");
    assert.deepEqual(await messages(page), expected);
  }
});
