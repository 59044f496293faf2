// Which back end a load takes, and what becomes of a model whose GPU fails.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadModel } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { weftError } from "../support/assertions.mjs";
import { decodeRows, openSite } from "../support/browser/gpu-site.mjs";
import { tinyFile, tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";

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

test("a browser that knows fewer limits than wgpu, as Chrome before 146 does, gets the GPU", async (t) => {
  assert.deepEqual(await load(await site.page(t, { hardware: "nvidia", isOld: true }), "auto"), ON_GPU);
});

for (const [adapter, pose, reason] of [
  ["a software adapter", {}, /only a software adapter/],
  ["no adapter", { noAdapter: true }, /no adapter/],
  ["hardware that computes wrongly", { hardware: "nvidia", miscompile: ["exp(", "sin("] }, /self-check: its logits/],
  ["hardware that draws wrongly", { hardware: "nvidia", miscompile: ["+ gumbel", "- 9 * gumbel"] }, /wrong token/],
  ["hardware that refuses the shaders", { hardware: "nvidia", miscompile: ["fn main", "fn ?"] }, /refused its work/],
  // This shows that the test above would notice packed dot products.
  [
    "hardware that refuses packed dot products",
    { hardware: "nvidia", miscompile: ["dot4I8Packed", "?"] },
    /refused its work/,
  ],
  ["hardware whose reads are slow", { hardware: "nvidia", readMs: 100 }, /reading from the GPU takes over/],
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

// The self-check passes in each case: only these models have a width of 96, such heads, or so many weights.
for (const [failure, shape, pose, reason] of [
  ["a kernel is refused", { width: 96 }, { miscompile: ["WIDTH = 96u", "?"] }, /refused its work/],
  ["the heads are too large", { width: 520, heads: 1, keyHeads: 1, layers: 1 }, {}, /heads of size 520/],
  ["the weights do not fit", { vocabSize: 100_000, layers: 1 }, { memory: 24e6 }, /GPU is out of memory/],
]) {
  test(`when ${failure} after the self-check, "auto" loads again on the CPU`, async (t) => {
    const [page, source] = [await site.page(t, { hardware: "nvidia", ...pose }), await site.publish(tinyModel(shape))];
    const { notes, ...rest } = await page.run(loadAndDecode, { source, options: { threads: 2, cache: true } });
    const expected = await page.run(loadAndDecode, { source, options: { threads: 2, backend: "cpu" } });
    assert.deepEqual({ ...rest, notes: [] }, expected);
    assert.equal(notes.length, 1);
    assert.match(notes[0], reason);
  });
}

/** Put into each shader, this hides the built-in function with one that flushes subnormals to zero. */
const FLUSHING_UNPACK = `fn unpack2x16float(word: u32) -> vec2f {
  let bits = vec2u(word, word >> 16u);
  let normal = ((bits & vec2u(0x7fffu)) << vec2u(13u)) + (112u << 23u);
  let size = select(normal, vec2u(), (bits & vec2u(0x7c00u)) == vec2u());
  return bitcast<vec2f>(size | ((bits & vec2u(0x8000u)) << vec2u(16u)));
}`;

test("a GPU that flushes F16 subnormals matches the CPU", async (t) => {
  const page = await site.page(t, { miscompile: ["@compute", `${FLUSHING_UNPACK} @compute`] });
  // Most of this model's block scales are subnormal.
  const source = await site.publish(tinyModel({ type: "Q6_K", layers: 1 }));
  const tokens = Array.from({ length: 12 }, (_, index) => 7 * index);
  const rowsOn = async (backend) =>
    page.run(decodeRows, { model: await page.load(source, backend), tokens, ends: [11, 12] });
  assertMeanDivergence(t, await rowsOn("cpu"), await rowsOn("webgpu"), 1e-2);
});

test("for the driver's watchdog, a long pass of a prompt takes several submits", async (t) => {
  const page = await site.page(t, { idle: true });
  const shape = { type: "Q4_0", width: 512, feedForward: 2048, layers: 10 };
  const model = await page.load(await site.publish(tinyModel(shape)), "webgpu");
  const submitsOfPasses = async ({ Batch, model, spy }) => {
    const [context, submits] = [await model.createContext({ microBatchSize: 512 }), []];
    for (const length of [16, 496]) {
      const before = await spy();
      await context.decode(Batch.from(Array(length).fill(1)));
      submits.push((await spy()).submits - before.submits);
    }
    return submits;
  };
  // The second pass has about 20 billion multiply-adds.
  assert.deepEqual(await page.run(submitsOfPasses, { model }), [1, 2]);
});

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

test("a model that does not fit the GPU's memory is refused before its weights are read", async (t) => {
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
