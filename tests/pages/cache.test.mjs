// The cache on a browser's private file system.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import { fileServer, largeGguf } from "../loading/cache-support.mjs";
import { launchChromium } from "../support/browser.mjs";

const gguf = largeGguf();
const mounts = {
  "/weft": join(import.meta.dirname, "../../pkg/dist"),
  "/index.html": join(import.meta.dirname, "blank.html"),
};
const [host, browser] = await Promise.all([startServer({ mounts }), launchChromium()]);
after(() => Promise.all([host.close(), browser.close()]));

async function openTab(context) {
  const page = await context.newPage();
  await page.goto(host.url);
  await page.evaluate(async () => {
    const { Batch, loadModel, modelCache } = await import("/weft/browser.js");
    window.modelCache = modelCache;
    window.rowOf = async (source, options) => {
      const model = await loadModel(source, { threads: 1, ...options });
      const outputs = await (await model.createContext()).decode(Batch.from([104, 105]));
      await model.dispose();
      return [...outputs.getLogitsIth(-1)];
    };
  });
  return page;
}

const rowOf = (page, source, options) => page.evaluate((args) => window.rowOf(...args), [source, options]);
const list = (page) => page.evaluate(() => window.modelCache.list());

test("in Chromium,", async (t) => {
  const server = await fileServer(t, gguf);
  const expected = await rowOf(await openTab(browser), server.url, { cache: false });
  const stored = (source) => [{ source, bytes: gguf.length, totalBytes: gguf.length }];

  await t.test("a tab closes halfway, the next stores the model, and a third loads it without a request", async (t) => {
    const context = await browser.newContext();
    const held = await fileServer(t, gguf, { holdAt: 20 << 20 });
    const first = await openTab(context);
    rowOf(first, held.url).catch(() => {});
    while (!(await list(first))[0]?.bytes) await first.waitForTimeout(20);
    await first.close();

    const second = await openTab(context);
    const [{ bytes, totalBytes }] = await list(second);
    assert.ok(bytes < totalBytes);
    held.release();
    assert.deepEqual(await rowOf(second, held.url), expected);
    assert.deepEqual(await list(second), stored(held.url));

    assert.deepEqual(await rowOf(await openTab(context), held.url), expected);
    assert.equal(held.requests, 2);
    await second.evaluate((url) => window.modelCache.delete(url), held.url);
    assert.deepEqual(await list(second), []);
  });

  await t.test("two tabs load one model at once, and one copy stays", async () => {
    const context = await browser.newContext();
    const tabs = [await openTab(context), await openTab(context)];
    assert.deepEqual(await Promise.all(tabs.map((tab) => rowOf(tab, server.url))), [expected, expected]);
    assert.deepEqual(await rowOf(tabs[0], server.url), expected);
    assert.deepEqual(await list(tabs[1]), stored(server.url));
  });

  await t.test("a quota below the model's size means an uncached load, and leaves nothing", async () => {
    const page = await openTab(browser);
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: host.url, quotaSize: 12 << 20 });
    const before = server.requests;
    assert.deepEqual(await rowOf(page, server.url), expected);
    assert.equal(server.requests, before + 1);
    await assert.rejects(
      page.evaluate((url) => window.modelCache.download(url), server.url),
      /cannot store the model.*quota/i,
    );
    assert.deepEqual(await list(page), []);
    assert.ok((await page.evaluate(() => navigator.storage.estimate())).usage < 1 << 16);
  });
});
