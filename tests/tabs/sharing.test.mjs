// `loadSharedModel` in Chromium's tabs and workers.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchChromium } from "../support/browser/chromium.mjs";
import { fileServer } from "../support/downloads/cache.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { startHost } from "../support/storage/tabs.mjs";

const [host, browser] = await Promise.all([startHost(), launchChromium()]);
after(() => Promise.all([host.close(), browser.close()]));

const gguf = (seed) => writeGguf(tinyModel({ seed, tied: false, type: "Q8_0" }));
const OPTIONS = { backend: "cpu", threads: 1, simd: "simd128" };
const requestFor = (seed) => ({ prompt: "hello", seed, max_tokens: 200, ignore_eos: true });

/** Runs in each tab. Once `budget` messages of its workers have passed, the rest wait, so that a reply stays unfinished. */
function install() {
  window.budget = Infinity;
  window.Worker = class extends Worker {
    constructor(...parameters) {
      super(...parameters);
      const held = [];
      this.addEventListener("message", (event) => {
        if (!event.isTrusted || (held.length === 0 && window.budget-- > 0)) return;
        event.stopImmediatePropagation();
        held.push(event.data);
      });
      window.release = (count) =>
        held.splice(0, count).forEach((data) => this.dispatchEvent(new MessageEvent("message", { data })));
    }
  };
  window.load = async (url, options) => {
    window.weft = await import("/weft/browser.js");
    window.model = await window.weft.loadSharedModel(url, options);
  };
  window.stream = async (request) => {
    window.text = "";
    for await (const { choices } of await window.model.completions.create({ ...request, stream: true }))
      window.text += choices[0].text;
    return window.text;
  };
}

/** A site with one model. Returns a way to open tabs on it, and what Node gives for a request. */
async function siteFor(t, serverOptions) {
  const [context, server] = await Promise.all([browser.newContext(), fileServer(t, gguf(1), serverOptions)]);
  t.after(() => context.close());
  await context.addInitScript(install);
  const alone = await loadFor(t, new Blob([server.body]), OPTIONS);
  async function open() {
    const page = await context.newPage();
    await page.goto(host.url);
    return page;
  }
  const load = (page, options) =>
    page.evaluate((given) => window.load(...given), [server.url, { ...OPTIONS, ...options }]).then(() => page);
  /** The first holds the model. */
  async function tabs(count) {
    const pages = await Promise.all(times(count, open));
    await load(pages[0]);
    return [pages[0], ...(await Promise.all(pages.slice(1).map((page) => load(page))))];
  }
  const expected = async (seed) => (await alone.completions.create(requestFor(seed))).choices[0].text;
  return { context, server, open, load, tabs, expected };
}

const streamIn = (page, seed) => page.evaluate((request) => window.stream(request), requestFor(seed));
const workersOf = (pages) => pages.map((page) => page.workers().length);
const failureOf = (page, work) =>
  page.evaluate(`(${work})().then(() => "no failure", ({ code, message }) => code + ": " + message)`);

test("three tabs that ask at once download and hold one copy", async (t) => {
  const { open, load, server, expected } = await siteFor(t);
  const pages = await Promise.all((await Promise.all(times(3, open))).map((page) => load(page)));
  assert.deepEqual([workersOf(pages).sort(), server.starts], [[0, 0, 1], [0]]);
  assert.deepEqual(await Promise.all(pages.map(streamIn)), await Promise.all(times(3, expected)));
  // Other options make another model.
  assert.deepEqual(workersOf([await load(await open(), { context: { contextSize: 64 } })]), [1]);
});

for (const closed of [0, 1, 2]) {
  test(`closing tab ${closed} of three in mid-reply leaves the others their whole replies`, async (t) => {
    const { tabs, expected } = await siteFor(t);
    const pages = await tabs(3);
    await pages[0].evaluate(() => (window.budget = 150));
    const replies = pages.map(streamIn);
    replies[closed].catch(() => {});
    // The worker does not wait for its messages to be read, so they are let through until each tab has had some.
    for (const page of pages) {
      while (!(await page.evaluate(() => window.text))) await pages[0].evaluate(() => window.release(20));
    }
    await pages[closed].close();
    if (closed > 0) await pages[0].evaluate(() => ((window.budget = Infinity), window.release(Infinity)));

    const others = [0, 1, 2].filter((index) => index !== closed);
    for (const index of others) assert.equal(await replies[index], await expected(index));
    for (const index of others) assert.equal(await streamIn(pages[index], 7), await expected(7));
    assert.deepEqual(workersOf(others.map((index) => pages[index])).sort(), [0, 1]);
  });
}

test("a reply that has begun is neither doubled nor cut when the holder disposes of its model", async (t) => {
  const { tabs, expected } = await siteFor(t);
  const [first, second, last] = await tabs(3);
  await first.evaluate(() => (window.budget = 30));
  const reply = streamIn(last, 1);
  await last.waitForFunction(() => window.text);
  assert.notEqual(await last.evaluate(() => window.text), await expected(1));
  await Promise.all([first.evaluate(() => window.model.dispose()), second.evaluate(() => window.model.dispose())]);
  assert.equal(await reply, await expected(1));
});

test("a worker may hold the model, and a tab takes over when it is ended", async (t) => {
  const { open, load, server, expected } = await siteFor(t);
  const [owner, page] = await Promise.all(times(2, open));
  const script = `import { loadSharedModel } from "${host.url}/weft/browser.js";
    self.model = await loadSharedModel("${server.url}", ${JSON.stringify(OPTIONS)});
    postMessage("loaded");`;
  await owner.evaluate((script) => {
    window.worker = new Worker(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), {
      type: "module",
    });
    return new Promise((resolve) => (window.worker.onmessage = () => resolve()));
  }, script);
  await load(page);
  assert.deepEqual([await streamIn(page, 1), workersOf([page])], [await expected(1), [0]]);
  await owner.evaluate(() => window.worker.terminate());
  assert.deepEqual([await streamIn(page, 2), workersOf([page])], [await expected(2), [1]]);
});

test("a holder that is frozen loses the model, and joins the new one when it wakes", async (t) => {
  const { context, tabs, expected } = await siteFor(t);
  const [frozen, page, idle] = await tabs(3);
  const debug = await context.newCDPSession(frozen);
  await debug.send("Debugger.enable");
  const paused = new Promise((resolve) => debug.once("Debugger.paused", resolve));
  const sleeping = frozen.evaluate("debugger");
  await paused;
  assert.equal(await streamIn(page, 1), await expected(1));
  assert.deepEqual([await streamIn(idle, 3), workersOf([page, idle])], [await expected(3), [1, 0]]);
  await debug.send("Debugger.resume").then(() => sleeping);
  assert.equal(await streamIn(frozen, 2), await expected(2));
  while (frozen.workers().length > 0) await frozen.waitForTimeout(20);
  assert.deepEqual(workersOf([frozen, page]), [0, 1]);
});

test("dispose also ends the work that began under an earlier holder", async (t) => {
  const [holder, page] = await (await siteFor(t)).tabs(2);
  await page.evaluate(() => {
    window.budget = 0;
    window.splitting = window.model.splitText("a ".repeat(1e5), { maxTokens: 9 }).catch(({ code }) => code);
  });
  while (page.workers().length === 0) await page.waitForTimeout(20);
  await page.evaluate(() => (window.budget = Infinity));
  await holder.close();
  await streamIn(page, 1);
  assert.equal(await page.evaluate(() => window.model.dispose().then(() => window.splitting)), "disposed");
});

test("a tab that waits for a download goes on with it if the other closes", async (t) => {
  const { open, load, server, expected } = await siteFor(t, { holdAt: 100_000 });
  const [first, second] = await Promise.all(times(2, open));
  load(first).catch(() => {});
  while (server.starts.length === 0) await first.waitForTimeout(10);
  const loading = second.evaluate(
    ([url, options]) => window.load(url, { ...options, onProgress: ({ stage }) => (window.stage = stage) }),
    [server.url, OPTIONS],
  );
  await first.close();
  server.release();
  await loading;
  assert.deepEqual([await second.evaluate(() => window.stage), await streamIn(second, 1)], ["load", await expected(1)]);
});

test("a context works from any tab, is freed with its tab, and is lost with the holder", async (t) => {
  const { tabs, open, load } = await siteFor(t);
  const [holder, page] = await tabs(2);
  const decode = async () => {
    window.context = await window.model.createContext({ contextSize: 1 << 20 });
    const outputs = await window.context.decode(window.weft.Batch.from([1, 2, 3]));
    return { logits: [...outputs.getLogits()], heap: (await window.context.stats()).heapBytes };
  };
  const { logits } = await holder.evaluate(decode);
  assert.deepEqual((await page.evaluate(decode)).logits, logits);
  const heaps = [];
  for (let round = 0; round < 4; round++) {
    const guest = await load(await open());
    heaps.push((await guest.evaluate(decode)).heap);
    await guest.close();
  }
  assert.equal(heaps[3], heaps[1]);

  await holder.close();
  assert.match(await failureOf(page, () => window.context.stats()), /^device-lost: the tab that held the model/);
  assert.deepEqual((await page.evaluate(decode)).logits, logits);
});

test("failures are typed, and leave no lock behind", async (t) => {
  const { open, load, tabs, server } = await siteFor(t);
  const [holder, page] = await tabs(2);
  assert.match(await failureOf(page, () => window.model.loadAdapter("lora.gguf")), /^unsupported: a shared model/);
  assert.match(
    await failureOf(page, () => window.model.completions.create({ prompt: "A".repeat(2000) })),
    /^context-full/,
  );

  // A model with other weights must not take the place of this one in silence.
  await page.evaluate((url) => window.weft.modelCache.delete(url), server.url);
  server.body = gguf(2);
  await holder.close();
  assert.match(await failureOf(page, () => window.model.tokenize("a")), /^device-lost: .* changed at its source/);
  await page.evaluate(() => window.model.dispose());
  assert.match(await failureOf(page, () => window.model.tokenize("a")), /^disposed/);

  await page.evaluate((url) => window.weft.modelCache.delete(url), server.url);
  server.body = Buffer.from("no model");
  for (const other of await Promise.all(times(2, open))) await assert.rejects(load(other), /not a GGUF/i);
  await page.waitForFunction(async () => (await navigator.locks.query()).held.length === 0);
});

test("a file is loaded for its own tab, with a note", async (t) => {
  const { open, server } = await siteFor(t);
  const notes = await (
    await open()
  ).evaluate(async (url) => {
    await window.load(await (await fetch(url)).blob(), { backend: "cpu" });
    return window.model.runtime.notes;
  }, server.url);
  assert.match(notes.join(), /Other tabs cannot share this model: only a name or a URL/);
});
