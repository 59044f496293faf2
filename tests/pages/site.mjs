// What the pages' tests share: the built site in Chromium, and the steps that a visitor takes on every page.

import assert from "node:assert/strict";
import { after, before } from "node:test";
import { servePages } from "../../scripts/serve.mjs";
import { launchChromium } from "../support/browser.mjs";
import { writeGguf } from "../support/gguf.mjs";
import { tinyModel } from "../support/tiny-model.mjs";

/** Only there to end a test that hangs. */
const PATIENCE_MS = 300_000;

/** Returns `open(test, address, options)`, which gives a page. The test fails if that page throws. */
export function useSite() {
  let server, browser;
  before(async () => ([server, browser] = await Promise.all([servePages(), launchChromium()])));
  after(() => Promise.all([server.close(), browser.close()]));

  return async (test, address, options) => {
    const page = await browser.newPage({ baseURL: server.url, ...options });
    page.setDefaultTimeout(PATIENCE_MS);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    test.after(async () => {
      await page.close();
      assert.deepEqual(errors, []);
    });
    await page.goto(address);
    return page;
  };
}

/** Waits for the page's task, or a picker's, to end. Gives its error message, which is empty if all went well. */
export function outcome(page, activity = "#activity") {
  return page.locator(`${activity}[data-state=idle] [role=alert]`).textContent();
}

export function tinyUpload(options, name = "tiny.gguf") {
  return { name, mimeType: "application/octet-stream", buffer: Buffer.from(writeGguf(tinyModel(options))) };
}

export async function submitPicker(page, { picker = "#model", threads = 1 } = {}) {
  await page.fill(`${picker} [name=threads]`, String(threads));
  await page.locator(picker).getByRole("button", { name: "Load", exact: true }).click();
  return outcome(page, `${picker} .activity`);
}

export async function tryFile(page, file, { picker = "#model", threads } = {}) {
  await page.selectOption(`${picker} [name=source]`, "file");
  await page.setInputFiles(`${picker} [name=file]`, file);
  return submitPicker(page, { picker, threads });
}

export async function loadTiny(page, modelOptions, pickerOptions) {
  assert.equal(await tryFile(page, tinyUpload(modelOptions), pickerOptions), "");
}

/** Clicks `button` in the very task in which `trigger` first matches, so that the work cannot outrun the click. */
export function clickWhen(page, trigger, button) {
  return page.evaluate(
    ([trigger, button]) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector(trigger)) return;
        observer.disconnect();
        document.querySelector(button).click();
      });
      observer.observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true });
    },
    [trigger, button],
  );
}

export async function figures(page) {
  const [names, values] = await Promise.all(["dt", "dd"].map((tag) => page.locator(tag).allTextContents()));
  return Object.fromEntries(names.map((name, index) => [name, values[index]]));
}

export function tableRows(page, selector) {
  const cells = (rows) => rows.map((row) => Array.from(row.cells, (cell) => cell.textContent));
  return page.locator(`${selector} tbody tr`).evaluateAll(cells);
}
