// What the pages' tests share: the built site in Chromium, and the steps that a visitor takes on every page.

import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { after, before } from "node:test";
import { servePages } from "../../../scripts/serve.mjs";
import { writeGguf } from "../models/gguf.mjs";
import { tinyModel } from "../models/tiny-model.mjs";
import { launchChromium } from "./chromium.mjs";

export const PHONE = { viewport: { width: 320, height: 568 }, isMobile: true, hasTouch: true };

/** This limit is only there to end a test that hangs. */
const PATIENCE_MS = 300_000;

/**
 * Runs in the page. While `gate.isShut()`, the messages of the models' workers wait, so that a test decides how far a
 * reply or a run has got, and not the speed of the machine. `gate.pass(count)` lets some through.
 */
function installGate() {
  const [held, passed] = [[], new WeakSet()];
  window.gate = {
    isShut: () => false,
    pass(count = Infinity) {
      for (const { worker, event } of held.splice(0, count)) {
        passed.add(event);
        worker.dispatchEvent(event);
      }
    },
  };
  window.Worker = class extends Worker {
    constructor(...parameters) {
      super(...parameters);
      this.addEventListener("message", (event) => {
        if (passed.has(event) || !(held.length > 0 || window.gate.isShut())) return;
        event.stopImmediatePropagation();
        held.push({ worker: this, event: new MessageEvent("message", { data: event.data }) });
      });
    }
  };
}

/** Keeps the page from hearing of its models' work, until `release`. */
export const hold = (page) => page.evaluate(() => void (window.gate.isShut = () => true));

export const release = (page) => page.evaluate(() => ((window.gate.isShut = () => false), window.gate.pass()));

/** Lets the work that is held go on, one message at a time, until `selector` matches. */
export function passUntil(page, selector) {
  return page.waitForFunction((selector) => document.querySelector(selector) || window.gate.pass(1), selector);
}

/**
 * Returns `open(test, address, options)`, which gives a page. The test fails if that page throws.
 * The service worker stays out unless the options allow it, since it hides requests from `page.route`.
 */
export function useSite(browserOptions) {
  let server, browser;
  before(async () => ([server, browser] = await Promise.all([servePages(), launchChromium(browserOptions)])));
  after(() => Promise.all([server.close(), browser.close()]));

  return async (test, address, options) => {
    const context = await browser.newContext({ baseURL: server.url, serviceWorkers: "block", ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    await context.addInitScript(installGate);
    const errors = [];
    context.on("weberror", (error) => errors.push(error.error()));
    test.after(async () => {
      await context.close();
      assert.deepEqual(errors, []);
    });
    const page = await context.newPage();
    await page.goto(address);
    return page;
  };
}

/** Waits for a selector to match. A locator would do, but it pauses for up to half a second between its looks. */
export const until = (page, selector) =>
  page.waitForFunction((selector) => !!document.querySelector(selector), selector, { polling: 10 });

/** Waits for the page's task, or a picker's, to end. Gives its error message, which is empty if all went well. */
export async function outcome(page, activity = "#activity") {
  const alert = `${activity}[data-state=idle] [role=alert]`;
  await until(page, alert);
  return page.textContent(alert);
}

/** What a notice says before its details are unfolded, and the steps that it offers. */
export async function notice(page, region) {
  const shown = page.locator(`${region} .notice`);
  return {
    text: await shown.locator("p").textContent(),
    steps: await shown.locator(".steps button").allTextContents(),
  };
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

/** Takes a step that asks a question, answers that with yes or no, and gives the question. */
export async function answering(page, agrees, step) {
  const answered = page.waitForEvent("dialog").then(async (dialog) => {
    await (agrees ? dialog.accept() : dialog.dismiss());
    return dialog.message();
  });
  const [question] = await Promise.all([answered, step()]);
  return question;
}

/** Presses a button, and gives the name and the bytes of the file that it saves. */
export async function downloaded(page, button) {
  const [file] = await Promise.all([page.waitForEvent("download"), button.click()]);
  return { name: file.suggestedFilename(), buffer: await buffer(await file.createReadStream()) };
}

export async function dropFile(page, selector, { name, mimeType, buffer }) {
  const dataTransfer = await page.evaluateHandle(
    ([base64, name, type]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name, { type }));
      return transfer;
    },
    [buffer.toString("base64"), name, mimeType],
  );
  await page.dispatchEvent(selector, "drop", { dataTransfer });
}

/** The label or the text of what has the focus. */
export const focused = (page) =>
  page.evaluate(({ activeElement: { ariaLabel, textContent, tagName } } = document) =>
    tagName === "BODY" ? "nothing" : (ariaLabel ?? textContent.trim()),
  );

export const fileOf = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

export function asUpload(model, name = "tiny.gguf") {
  return fileOf(name, writeGguf(model));
}

export const tinyUpload = (options, name) => asUpload(tinyModel(options), name);

/** Opens a picker's dialog, and sets the options for its next load, by their fields' names. */
export async function openChooser(page, { picker = "#model", ...options } = {}) {
  await page.click(`${picker} .current`);
  await page.locator(`${picker} form.options`).evaluate(
    (form, options) => {
      for (const [name, value] of Object.entries(options)) {
        form.elements[name].value = value;
        form.elements[name].dispatchEvent(new Event("input"));
      }
    },
    { ...options, threads: options.threads ?? 1 },
  );
  return page.locator(`${picker} dialog`);
}

export const loadOutcome = (page, { picker = "#model" } = {}) => outcome(page, `${picker} .activity`);

export async function tryFile(page, file, options) {
  await (await openChooser(page, options)).locator("[name=file]").setInputFiles(file);
  return loadOutcome(page, options);
}

export async function startAddress(page, address, options) {
  const field = (await openChooser(page, options)).locator("[name=address]");
  await field.fill(address);
  await field.press("Enter");
}

export async function tryAddress(page, address, options) {
  await startAddress(page, address, options);
  return loadOutcome(page, options);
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

/** The figures of the newest result. */
export async function figures(page) {
  const list = page.locator("dl").first();
  const [names, values] = await Promise.all(["dt", "dd"].map((tag) => list.locator(tag).allTextContents()));
  return Object.fromEntries(names.map((name, index) => [name, values[index]]));
}

export function tableRows(page, selector) {
  const cells = (rows) => rows.map((row) => Array.from(row.cells, (cell) => cell.textContent));
  return page.locator(`${selector} tbody tr`).evaluateAll(cells);
}
