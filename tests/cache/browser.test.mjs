// Downloads and the cache in a browser.

import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchChromium } from "../support/browser/chromium.mjs";
import { fileServer, HELD, largeGguf, LEAST_STORED } from "../support/downloads/cache.mjs";
import { mockHub, serveFor } from "../support/downloads/mock-hub.mjs";
import { siteFor, VALIDATORS } from "../support/downloads/mock-site.mjs";
import { checkpoint, gguf as sampleGguf, signed } from "../support/downloads/sample-models.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { startHost, STORES } from "../support/storage/tabs.mjs";

const gguf = largeGguf();
const [host, browser] = await Promise.all([startHost(), launchChromium()]);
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
    Object.assign(window, await import("/storage/page-store.mjs"));
  });
  return page;
}

const rowOf = (page, source, options) => page.evaluate((args) => window.rowOf(...args), [source, options]);
const list = (page) => page.evaluate(() => window.modelCache.list());

const stored = (source) => [{ source, bytes: gguf.length, totalBytes: gguf.length }];

/** Starts a load in a tab of its own, and resolves when it has heard of all that will be stored, which is `bytes`. */
async function heldLoad(context, { url }) {
  const tab = await openTab(context);
  const row = tab.evaluate((url) => window.rowOf(url, { onProgress: ({ done }) => (window.done = done) }), url);
  row.catch(() => {});
  await tab.waitForFunction((bytes) => window.done >= bytes, LEAST_STORED, { polling: 20, timeout: 0 });
  while ((await list(tab))[0].bytes < LEAST_STORED) await tab.waitForTimeout(20);
  return { tab, row, bytes: (await list(tab))[0].bytes };
}

for (const [name, prepare] of Object.entries(STORES)) {
  test(`in Chromium with ${name},`, async (t) => {
    const row = await rowOf(await openTab(browser), (await fileServer(t, gguf)).url, { cache: false });
    async function newContext(t) {
      const context = await browser.newContext();
      t.after(() => context.close());
      await context.addInitScript(prepare);
      return context;
    }

    await t.test("three tabs share a download, which goes on when the first closes halfway", async (t) => {
      const [context, server] = [await newContext(t), await fileServer(t, gguf, { holdAt: HELD })];
      const loads = [];
      while (loads.length < 3) loads.push(await heldLoad(context, server));
      const [first, ...others] = loads;
      assert.deepEqual(server.starts, [0]);
      await first.tab.close();
      server.release();
      assert.deepEqual(await Promise.all(others.map(({ row }) => row)), [row, row]);
      assert.deepEqual(server.starts, [0, first.bytes]);

      const { tab } = others[0];
      assert.deepEqual(await list(tab), stored(server.url));
      assert.equal(await tab.evaluate(() => caches.has("weft-models")), name === "the Cache API");
      assert.deepEqual(await rowOf(tab, server.url), row);
      assert.equal(server.starts.length, 2);
      await tab.evaluate((url) => window.modelCache.delete(url), server.url);
      assert.deepEqual(await list(tab), []);
    });

    await t.test("after the only tab has closed halfway, the next load goes on from what it stored", async (t) => {
      const [context, server] = [await newContext(t), await fileServer(t, gguf, { holdAt: HELD })];
      const { tab, bytes } = await heldLoad(context, server);
      await tab.close();
      server.release();
      assert.deepEqual(await rowOf(await openTab(context), server.url), row);
      assert.deepEqual(server.starts, [0, bytes]);
    });

    await t.test("a model follows its site past the HTTP cache, and a flipped bit is mended", async (t) => {
      const tab = await openTab(await newContext(t));
      // Another origin's ETag is hidden, and the browser may keep the response for a year.
      const validators = (content) => ({ ...VALIDATORS["a date"](content), "cache-control": "max-age=31536000" });
      const site = await siteFor(t, {}, { validators });
      const url = `${site.url}m.gguf?sig=secret`;
      const rows = [];
      for (const seed of [1, 2]) {
        site.files = { "m.gguf": writeGguf(tinyModel({ seed })) };
        await tab.evaluate((url) => fetch(url).then((response) => response.blob()), url);
        rows.push(await rowOf(tab, url));
      }
      assert.notDeepEqual(rows[0], rows[1]);
      await tab.evaluate(async () => {
        const [[path, bytes]] = Object.entries(await window.readStore()).filter(([path]) => path.endsWith(".0"));
        bytes[bytes.length - 4] ^= 1;
        await window.writeStore(path, bytes);
      });
      site.fetched = [];
      assert.deepEqual([await rowOf(tab, url), site.fetched], [rows[1], ["m.gguf"]]);
      site.intercept = () => true;
      assert.deepEqual(await rowOf(tab, url), rows[1]);
    });

    await t.test("a store that release f162d9c wrote opens offline, and loses its signatures", async (t) => {
      const tab = await openTab(await newContext(t));
      await tab.context().route(/models\.example/, (route) => route.abort());
      const sample = join(import.meta.dirname, "../samples/cache-v1-signed");
      for (const path of (await readdir(sample, { recursive: true })).filter((path) => path.includes("/"))) {
        const bytes = [...(await readFile(join(sample, path)))];
        await tab.evaluate(([path, bytes]) => window.writeStore(path, new Uint8Array(bytes)), [path, bytes]);
      }
      const site = await siteFor(t, { ...checkpoint, "m.gguf": sampleGguf });
      const expected = await Promise.all(
        [`${site.url}m.gguf`, site.url].map((url) => rowOf(tab, url, { cache: false })),
      );
      assert.deepEqual([await rowOf(tab, signed("new")), await rowOf(tab, "https://models.example/folder/")], expected);
      const texts = await tab.evaluate(async () =>
        Object.values(await window.readStore()).map((bytes) => new TextDecoder().decode(bytes)),
      );
      assert.doesNotMatch(texts.join(), /secret/);
      assert.equal((await list(tab)).length, 3);
    });

    await t.test("a new version that does not fit beside the old one loads, and the old one stays", async (t) => {
      const [tab, site] = [await openTab(await newContext(t)), await siteFor(t, { "m.gguf": sampleGguf })];
      const url = `${site.url}m.gguf`;
      const old = await rowOf(tab, url);
      const devtools = await tab.context().newCDPSession(tab);
      await devtools.send("Storage.overrideQuotaForOrigin", { origin: host.url, quotaSize: 12 << 20 });
      site.files = { "m.gguf": gguf };
      assert.deepEqual(await rowOf(tab, url), row);
      site.files = {};
      assert.deepEqual(await rowOf(tab, url), old);
    });

    await t.test("a quota below the model's size means an uncached load, and leaves nothing", async (t) => {
      const [tab, server] = [await openTab(await newContext(t)), await fileServer(t, gguf)];
      const devtools = await tab.context().newCDPSession(tab);
      const download = () => tab.evaluate((url) => window.modelCache.download(url), server.url);
      await devtools.send("Storage.overrideQuotaForOrigin", { origin: host.url, quotaSize: 12 << 20 });
      assert.deepEqual(await rowOf(tab, server.url), row);
      assert.deepEqual(server.starts, [0]);
      await assert.rejects(download, /cannot store the model: this site's storage quota is full/);
      assert.deepEqual(await list(tab), []);
      assert.ok((await tab.evaluate(() => navigator.storage.estimate())).usage < 1 << 16);
      assert.deepEqual(await rowOf(tab, server.url), row);
    });
  });
}

test("in Chromium, a hub's redirect takes no headers to its CDN, no referrer is sent, and the hash is checked", async (t) => {
  const [right, wrong] = [1, 2].map((seed) => writeGguf(tinyModel({ seed })));
  const [atHub, atCdn] = [[], []];
  /** Sets CORS headers that allow everything. If the request is a preflight, answers it and returns a truthy value. */
  const preflight = (request, response) => {
    response.setHeader("access-control-allow-origin", "*");
    response.setHeader("access-control-allow-headers", "authorization, x-key");
    return request.method === "OPTIONS" && response.end();
  };
  const cdn = await serveFor(t, (request, response) => {
    if (!preflight(request, response)) response.end(atCdn.push(request.headers) === 1 ? wrong : right);
  });
  const intercept = (request, response) => {
    if (preflight(request, response)) return true;
    atHub.push(request.headers);
    return request.url.endsWith(".gguf") && response.writeHead(302, { location: cdn }).end();
  };
  const hubUrl = await mockHub(t, { "m.gguf": right }, { intercept });
  const tab = await openTab(browser);
  const row = await rowOf(tab, "hf:owner/repo", { hubUrl, headers: { authorization: "secret", "x-key": "secret" } });
  assert.equal(atCdn.length, 2);
  assert.doesNotMatch(JSON.stringify(atCdn), /secret/);
  assert.ok([...atHub, ...atCdn].every(({ referer }) => referer === undefined));
  assert.ok(atHub[0]["x-key"] && atHub.every(({ authorization }) => authorization));
  assert.deepEqual(row, await rowOf(tab, `${cdn}/m.gguf`));
});
