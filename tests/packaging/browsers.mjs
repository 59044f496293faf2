// Three browsers behind one interface: `visit(url)` resolves to the outcome of the job on that page.
// Playwright drives only its own builds of Firefox and WebKit, so the system's builds are driven by Puppeteer and
// WebDriver.

import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { firefox, webkit } from "playwright-core";
import puppeteer from "puppeteer-core";
import { launchChromium } from "../support/browser/chromium.mjs";
import { freePort, start } from "../support/commands.mjs";

const PATIENCE_MS = 120_000;

/** Runs in the page. */
async function awaitOutcome(patience) {
  const late = new Promise((resolve) => setTimeout(resolve, patience, { error: "the job did not end" }));
  const started = new Promise((resolve) => setInterval(() => globalThis.outcome && resolve(globalThis.outcome), 20));
  return JSON.stringify({
    ...(await Promise.race([started, late])),
    hasSharedArrayBuffer: "SharedArrayBuffer" in self,
  });
}

/**
 * Wraps a browser of Playwright or of Puppeteer. The outcome gains the page's `requests`, and the `complaints` in its
 * console.
 */
function driven(browser) {
  return {
    async visit(url, patience = PATIENCE_MS) {
      const page = await browser.newPage();
      const [requests, complaints] = [[], []];
      page.on("request", (request) => requests.push(request.url()));
      page.on("pageerror", (error) => complaints.push(error.message));
      page.on("console", (message) => {
        const isAboutIcon = message.location().url?.endsWith("/favicon.ico");
        if (/warn|error/.test(message.type()) && !isAboutIcon) complaints.push(message.text());
      });
      await page.goto(url, { timeout: PATIENCE_MS });
      const outcome = JSON.parse(await page.evaluate(awaitOutcome, patience));
      await page.close();
      return { ...outcome, requests, complaints };
    },
    close: () => browser.close(),
  };
}

async function launchWebKitGtk(program, env) {
  const port = await freePort();
  const scratch = await mkdtemp(join(tmpdir(), "weft-"));
  const command = ["--auto-servernum", program, "--host=127.0.0.1", `--port=${port}`];
  const driver = start("xvfb-run", command, { env: { ...env, TMPDIR: scratch } });
  async function close() {
    await driver.stop();
    await rm(scratch, { recursive: true });
  }
  async function send(path, body) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method: "POST", body: JSON.stringify(body) });
    const { value } = await response.json();
    assert.ok(response.ok, value?.message);
    return value;
  }
  try {
    await driver.until(() => fetch(`http://127.0.0.1:${port}/status`).catch(() => {}));
    const { sessionId } = await send("/session", { capabilities: { alwaysMatch: { timeouts: { script: null } } } });
    return {
      async visit(url) {
        await send(`/session/${sessionId}/url`, { url });
        const script = `return (${awaitOutcome})(${PATIENCE_MS})`;
        return JSON.parse(await send(`/session/${sessionId}/execute/sync`, { script, args: [] }));
      },
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

const { FIREFOX, WEBKIT_DRIVER } = process.env;

export const BROWSERS = {
  Chromium: async () => driven(await launchChromium()),

  async Firefox() {
    if (!FIREFOX) return driven(await firefox.launch());
    // Puppeteer turns off updates and telemetry. With no names to look up, nothing else leaves the machine either.
    const options = {
      executablePath: FIREFOX,
      timeout: PATIENCE_MS,
      extraPrefsFirefox: { "network.dns.disabled": true },
    };
    return driven(await puppeteer.launch({ browser: "firefox", ...options }));
  },

  /** Safari has SharedArrayBuffer on an isolated page. On Linux, WebKit has it only if it is told to. */
  async WebKit(settings = { JSC_useSharedArrayBuffer: "true" }) {
    const env = { ...process.env, ...settings };
    return WEBKIT_DRIVER ? launchWebKitGtk(WEBKIT_DRIVER, env) : driven(await webkit.launch({ env }));
  },
};
