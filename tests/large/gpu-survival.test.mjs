// What becomes of a model whose GPU runs out of memory or is lost.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openSite } from "../support/browser/gpu-site.mjs";
import { loraFor } from "../support/models/adapters.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

const site = await openSite();
const source = await site.publish(tinyModel({ layers: 8, tied: false, trainedContext: 4096 }));
/** Keys and values of 32 numbers each, in 8 layers. */
const CELL_BYTES = 8 * 2 * 32 * 2;

test("the KV cache grows without a second copy, and what finds no memory fails alone", async (t) => {
  const page = await site.page(t);
  const { growth, errors, rows, snug } = await page.run(
    async ({ Batch, model, spy, codeOf, CELL_BYTES }) => {
      const context = await model.createContext({ sequences: 2 });
      const next = async () => {
        const row = (await context.decode(Batch.from([7]))).getLogitsIth(0);
        return (await context.memory.remove(0, 100), row);
      };
      await context.decode(Batch.from(Array.from({ length: 100 }, (_, index) => index)));
      const [rows, state] = [[await next()], await context.memory.save(0)];
      // The second sequence fills the cache quickly, since no kernel need run for it.
      const fill = async (count) => {
        await spy({ idle: true });
        return context.decode(Batch.from(Array(count).fill(1), { seq: 1 })).finally(() => spy({ idle: false }));
      };
      await fill(400);
      const before = await spy();
      await fill(100);
      const after = await spy({ memory: 0 });
      const growth = [after.memory, after.peakMemory].map((bytes) => (bytes - before.memory) / CELL_BYTES);
      rows.push(await next());

      await fill(400);
      const errors = [
        await codeOf(fill(100)),
        await codeOf(model.createContext()),
        await codeOf(model.completions.create({ prompt: "a", max_tokens: 2 })),
      ];
      await spy({ memory: after.memory + 400 * CELL_BYTES });
      const snug = await codeOf(fill(100));
      await spy({ memory: Infinity });
      await context.memory.restore(0, state);
      rows.push(await next());
      errors.push(await codeOf(model.completions.create({ prompt: "a", max_tokens: 2 })));
      return { growth, errors, rows, snug };
    },
    { model: await page.load(source, "webgpu"), CELL_BYTES },
  );
  // From 512 cells to 1024. A second copy would add all of those at the peak.
  assert.equal(growth[0], 512);
  assert.ok(growth[1] <= 512 + 512 / 8, `${growth[1]} cells more at the peak`);
  for (const error of errors.slice(0, 3)) assert.match(error, /^out-of-memory: the GPU/);
  assert.deepEqual([errors[3], snug], ["no error", "no error"]);
  assert.deepEqual(rows, [rows[0], rows[0], rows[0]]);
});

/** Runs in the page. Returns the errors of a long decode and of a call behind it, during which the device is lost. */
async function loseDevice({ Batch, model, spy, codeOf }) {
  const context = (globalThis.oldContext = await model.createContext());
  const onProgress = () => void spy({ lose: true });
  const calls = [context.decode(Batch.from(Array(1000).fill(1)), { onProgress }), context.memory.save(0)];
  return Promise.all(calls.map(codeOf));
}

/** Runs in the page. */
async function reply({ model, codeOf }) {
  const [{ choices }, tokens] = await Promise.all([
    model.completions.create({ prompt: "weft", max_tokens: 3, temperature: 0 }),
    model.tokenize("weft"),
  ]);
  const { backend, notes } = model.runtime;
  return {
    text: choices[0].text,
    tokens,
    backend,
    notes,
    old: await codeOf(Promise.resolve(globalThis.oldContext?.stats())),
  };
}

test('after a lost device "auto" loads again: first on the GPU, and then on the CPU', async (t) => {
  const page = await site.page(t, { hardware: "acme" });
  // The address is relative, and the page moves on.
  const model = await page.load(source.slice(1), "auto", { threads: 1 });
  await page.run(() => history.pushState(null, "", "/elsewhere/page"));
  const first = await page.run(reply, { model });
  assert.equal(first.backend, "webgpu");

  for (const error of await page.run(loseDevice, { model })) assert.match(error, /^device-lost: /);
  const second = await page.run(reply, { model });
  assert.deepEqual([second.text, second.tokens, second.backend], [first.text, first.tokens, "webgpu"]);
  assert.match(second.notes.join(), /^Loaded again, since the GPU device was lost/);
  assert.match(second.old, /^device-lost: /);

  await (await site.browser.newBrowserCDPSession()).send("Browser.crashGpuProcess");
  await page.untilWorkers(0);
  const third = await page.run(reply, { model });
  assert.deepEqual([third.text, third.backend], [first.text, "cpu"]);
  assert.match(third.notes.join(), /^Running on the CPU, since again the GPU device was lost/);
});

test("adapters come back with their model", async (t) => {
  const [page, gguf] = [await site.page(t, { hardware: "acme" }), tinyModel({ tied: false })];
  const model = await page.load(await site.publish(gguf), "auto", { threads: 1 });
  await page.run(({ model, lora }) => model.loadAdapter(lora).then(() => {}), {
    model,
    lora: await site.publish(loraFor(gguf, { size: 1 })),
  });
  const write = async ({ model, lora }) =>
    (await model.completions.create({ prompt: "weft", max_tokens: 6, temperature: 0, lora })).choices[0].text;
  const adapted = await page.run(write, { model, lora: [{ id: 0 }] });
  for (const error of await page.run(loseDevice, { model })) assert.match(error, /^device-lost: /);
  assert.equal(await page.run(write, { model, lora: [{ id: 0 }] }), adapted);
  assert.notEqual(await page.run(write, { model }), adapted);
});

test("a model that has changed at its source is not loaded in the place of the old, and one that is disposed not at all", async (t) => {
  const [page, source] = [await site.page(t, { hardware: "acme" }), await site.publish(tinyModel())];
  const model = await page.load(source, "auto", { threads: 1 });
  await page.run(loseDevice, { model });
  await site.publish(tinyModel({ seed: 2 }), source);
  const errors = await page.run(
    async ({ model, codeOf }) => {
      const [changed, interrupted] = [await codeOf(model.tokenize("a")), codeOf(model.tokenize("a"))];
      await model.dispose();
      return [changed, await interrupted, await codeOf(model.tokenize("a"))];
    },
    { model },
  );
  assert.match(errors[0], /^device-lost: .*changed at its source/);
  for (const error of errors.slice(1)) assert.match(error, /^disposed: /);
  await page.untilWorkers(0);
});

test('with "webgpu" a lost device ends the model', async (t) => {
  const page = await site.page(t);
  const model = await page.load(source, "webgpu");
  const errors = await page.run(loseDevice, { model });
  errors.push(await page.run(({ model, codeOf }) => codeOf(model.createContext()), { model }));
  for (const error of errors) assert.match(error, /^device-lost: /);
});
