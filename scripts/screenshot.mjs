// Takes the README's picture of the built chat page, with a reply that a real model writes there and then.
//   node scripts/screenshot.mjs smollm2-360m-q4_0.gguf

import { writeFile } from "node:fs/promises";
import { ask, changeSettings } from "../tests/support/browser/chat-page.mjs";
import { launchChromium } from "../tests/support/browser/chromium.mjs";
import { tryFile } from "../tests/support/browser/site.mjs";
import { servePages } from "./serve.mjs";

const QUESTION = "What does a loom do? Answer in one sentence.";
const [width, height] = [1000, 510];

function check(error) {
  if (error) throw new Error(error);
}

const [server, browser] = await Promise.all([servePages(), launchChromium()]);
try {
  const page = await browser.newPage({ viewport: { width, height } });
  page.setDefaultTimeout(300_000);
  await page.goto(server.url);
  check(await tryFile(page, process.argv[2], { threads: "" }));
  await changeSettings(page, { temperature: 0 });
  await page.getByText("Token probabilities").click();
  check(await ask(page, QUESTION));

  // Playwright writes no WebP, which is much smaller than PNG.
  const devtools = await page.context().newCDPSession(page);
  const clip = { x: 0, y: 0, width, height, scale: 1.5 };
  const { data } = await devtools.send("Page.captureScreenshot", { format: "webp", quality: 80, clip });
  await writeFile(new URL("../docs/chat-page.webp", import.meta.url), data, "base64");
} finally {
  await Promise.all([server.close(), browser.close()]);
}
