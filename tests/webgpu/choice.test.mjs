// Which back end a load takes, and what becomes of a model whose GPU fails.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadModel } from "weft-llm";
import { weftError } from "../api/support.mjs";
import { openSite } from "../support/gpu-site.mjs";
import { loadFor } from "../support/scoped.mjs";
import { tinyFile, tinyModel } from "../support/tiny-model.mjs";

const site = await openSite();
const source = await site.publish(tinyModel());

/** Runs in the page. */
async function loadAndDecode({ Batch, loadModel, source, options }) {
  const model = await loadModel(source, { cache: false, ...options });
  const context = await model.createContext({ samplers: { 0: [{ type: "greedy" }] } });
  const token = (await context.decode(Batch.from([1, 2, 3]))).getSampledTokenIth(-1);
  await model.dispose();
  return { ...model.runtime, token };
}

const load = (page, backend) => page.run(loadAndDecode, { source, options: { backend, threads: 2 } });
const { token } = await load(await site.page(), "cpu");
const ON_GPU = { backend: "webgpu", simd: "relaxed", threads: 1, notes: [], token };

test("by default, hardware is taken and no threads are started; Apple's is spared packed dot products", async (t) => {
  const page = await site.page(t, { hardware: "apple", miscompile: ["dot4I8Packed", "?"] });
  assert.deepEqual(await load(page, undefined), ON_GPU);
});

for (const [adapter, pose, reason] of [
  ["a software adapter", {}, /only a software adapter/],
  ["no adapter", { noAdapter: true }, /no adapter/],
  ["hardware that computes wrongly", { hardware: "nvidia", miscompile: ["exp(", "sin("] }, /self-check: its logits/],
  ["hardware that draws wrongly", { hardware: "nvidia", miscompile: ["+ gumbel", "- 9 * gumbel"] }, /wrong token/],
  ["hardware that refuses the shaders", { hardware: "nvidia", miscompile: ["fn main", "fn ?"] }, /refused its work/],
  [
    "an incomplete WebGPU",
    { hardware: "nvidia", lacks: "createPipelineLayout" },
    /WebGPU failed: .*createPipelineLayout/,
  ],
]) {
  test(`with ${adapter}, "auto" takes the CPU and says why`, async (t) => {
    const { notes, ...rest } = await load(await site.page(t, pose), "auto");
    assert.deepEqual(rest, { backend: "cpu", simd: "relaxed", threads: 2, token });
    assert.equal(notes.length, 1);
    assert.match(notes[0], reason);
  });
}

test('"cpu" never asks for an adapter', async (t) => {
  const page = await site.page(t, { hardware: "nvidia" });
  await page.load(source, "cpu");
  assert.equal((await page.run(({ spy }) => spy())).adapters, 0);
});

const failureOfLoad = ({ loadModel, codeOf, source }) => codeOf(loadModel(source, { backend: "webgpu", cache: false }));

test('"webgpu" fails without an adapter, and Node has none', async (t) => {
  assert.match(
    await (await site.page(t, { noAdapter: true })).run(failureOfLoad, { source }),
    /^unsupported: .*adapter/,
  );
  await assert.rejects(loadModel(tinyFile(), { backend: "webgpu" }), weftError("unsupported", /no WebGPU/));
  assert.match((await loadFor(t, tinyFile())).runtime.notes.join(), /on the CPU: there is no WebGPU/);
});

test("a model that the GPU has no room for is refused before its weights are read", async (t) => {
  const page = await site.page(t, { memory: 100_000 });
  const { error, reports } = await page.run(
    async ({ loadModel, codeOf, source }) => {
      let reports = 0;
      const error = await codeOf(loadModel(source, { backend: "webgpu", cache: false, onProgress: () => reports++ }));
      return { error, reports };
    },
    { source },
  );
  assert.match(error, /^out-of-memory: the GPU/);
  assert.equal(reports, 0);
});

/** Runs in the page. */
async function firstToken({ Batch, model }) {
  const row = (await (await model.createContext()).decode(Batch.from([1, 2, 3]))).getLogitsIth(-1);
  return row.indexOf(Math.max(...row));
}

test("one model is disposed and another loaded, while a third stays open", async (t) => {
  const page = await site.page(t);
  const [model, gone] = [await page.load(source, "webgpu"), await page.load(source, "webgpu")];
  await page.run(({ gone }) => gone.dispose(), { gone });
  assert.deepEqual(await load(page, "webgpu"), ON_GPU);
  assert.equal(await page.run(firstToken, { model }), token);
});

/** Runs in the page. Returns the errors of a long decode, of a call behind it and of a later one. */
async function errorsOf({ Batch, model, spy, codeOf, before, during }) {
  const context = await model.createContext();
  if (before) await spy(before);
  const onProgress = () => during && void spy(during);
  const calls = [context.decode(Batch.from(Array(1000).fill(1)), { onProgress }), context.memory.save(0)];
  return [...(await Promise.all(calls.map(codeOf))), await codeOf(model.createContext())];
}

async function crash(page, model) {
  await (await site.browser.newBrowserCDPSession()).send("Browser.crashGpuProcess");
  const useUntilItFails = async ({ model, codeOf }) => {
    for (let round = 0; round < 1000; round++) {
      const error = await codeOf(model.createContext().then((context) => context.dispose()));
      if (error !== "no error") return error;
    }
  };
  return [await page.run(useUntilItFails, { model })];
}

const posing = (poses) => (page, model) => page.run(errorsOf, { model, ...poses });

test("a GPU that fails ends its model, and a new load works", async (t) => {
  const page = await site.page(t);
  let model = await page.load(source, "webgpu");
  for (const [failure, code, fail] of [
    ["the device is lost during a decode", "device-lost", posing({ during: { lose: true } })],
    ["memory runs out as the context fills", "out-of-memory", posing({ before: { memory: 0 } })],
    ["the browser's GPU process crashes while the model is idle", "device-lost", crash],
  ]) {
    await t.test(failure, async () => {
      for (const error of await fail(page, model)) assert.match(error, new RegExp(`^${code}: `));
      model = await page.load(source, "webgpu");
      assert.equal(await page.run(firstToken, { model }), token);
    });
  }
});
