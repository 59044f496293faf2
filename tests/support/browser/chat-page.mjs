// The steps that a visitor takes on the chat page.

import { outcome } from "./site.mjs";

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
  await page.click("#show-settings");
  for (const [name, value] of Object.entries(settings)) {
    const field = page.locator(`#settings [name=${name}]`);
    await (typeof value === "boolean" ? field.setChecked(value) : field.fill(String(value)));
  }
  await page.getByRole("button", { name: "Done" }).click();
}

export const questions = (page) => page.locator(".user > p").allTextContents();
export const replies = (page) => page.locator(".assistant .content").allTextContents();
export const titles = (page) => page.locator("#conversations a").allTextContents();
export const statistics = (page) => page.locator(".assistant footer small").last().textContent();
export const versions = (page) => page.locator(".pager").allTextContents();

/** Changes the question of that index. */
export async function edit(page, index, message) {
  await page.getByRole("button", { name: "Edit" }).nth(index).click();
  await page.getByLabel("Edited message").fill(message);
  await page.locator(".editor").getByRole("button", { name: "Send" }).click();
  return outcome(page);
}

/** Regenerates the reply of that index. */
export async function regenerate(page, index = -1) {
  await page.getByRole("button", { name: "Regenerate" }).nth(index).click();
  return outcome(page);
}
