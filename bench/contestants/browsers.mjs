// Contestants that run in a page, of Chromium or of Firefox.

import { execSync } from "node:child_process";
import puppeteer from "puppeteer-core";

/** Starts the browser that $FIREFOX names, or Firefox from the PATH. */
export function launchFirefox() {
  const found = () => execSync("command -v firefox-esr || command -v firefox || true", { encoding: "utf8" }).trim();
  const executablePath = process.env.FIREFOX ?? found();
  if (!executablePath)
    throw new Error("Firefox is not on the PATH: set $FIREFOX, or choose other sections with --only");
  return puppeteer.launch({ browser: "firefox", executablePath, protocolTimeout: 0 });
}

/**
 * Opens a fresh page, in Playwright or Puppeteer, with a path or several chosen in its file input as a visitor would choose it.
 * `call(method, argument)` runs an export of page/`script`.mjs.
 */
export async function openPage(browser, serverUrl, script, path) {
  const page = await browser.newPage();
  await page.goto(`${serverUrl}/bench/page/`);
  if (path) {
    const input = await page.$("input");
    await (input.setInputFiles ? input.setInputFiles(path) : input.uploadFile(...[path].flat()));
  }
  await page.evaluate(async (url) => void (globalThis.contestant = await import(url)), `/bench/page/${script}.mjs`);
  return {
    call: (...request) => page.evaluate(([method, argument]) => globalThis.contestant[method](argument), request),
    close: () => page.close(),
  };
}
