// The steps that a visitor takes on the chat page.

import { answering, outcome } from "./site.mjs";

export async function send(page, message) {
  await page.fill("#message", message);
  await page.press("#message", "Enter");
}

/** Gives the error message, which is empty if all went well. */
export async function ask(page, message) {
  await send(page, message);
  return outcome(page);
}

/** `settings` has values by the names of the dialog's fields. */
export async function changeSettings(page, settings) {
  // A tab in the background draws few frames, and Playwright waits for some before each click.
  await page.bringToFront();
  await page.click("#show-settings");
  for (const [name, value] of Object.entries(settings)) {
    const field = page.locator(`#settings [name=${name}]`);
    await (typeof value === "boolean" ? field.setChecked(value) : field.fill(String(value)));
  }
  await page.getByRole("button", { name: "Done" }).click();
}

export const questions = (page) => page.locator(".user > p").allTextContents();
export const replies = (page) => page.locator(".assistant .content").allTextContents();
export const messages = (page) => page.locator(".user > p, .assistant .content").allTextContents();
export const titles = (page) => page.locator("#conversations a").allTextContents();
export const statistics = (page) => page.locator(".assistant footer small").last().textContent();
export const versions = (page) => page.locator(".pager").allTextContents();

/** Sends a change to the question of that index. */
export async function sendEdit(page, index, message) {
  await page.getByRole("button", { name: "Edit", exact: true }).nth(index).click();
  await page.getByLabel("Edited message").fill(message);
  await page.locator(".editor").getByRole("button", { name: "Send" }).click();
}

export async function edit(page, index, message) {
  await sendEdit(page, index, message);
  return outcome(page);
}

export const openChat = (page, title) => page.getByRole("link", { name: title }).click();

/** Gives the error message, which is empty if all went well. */
export async function deleteChat(page, title) {
  await answering(page, true, () => page.getByRole("button", { name: `Delete “${title}”` }).press("Enter"));
  return outcome(page, "#filing");
}

/** Regenerates the reply of that index. */
export async function regenerate(page, index = -1) {
  await page.getByRole("button", { name: "Regenerate" }).nth(index).click();
  return outcome(page);
}
