// Which back end a load takes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadModel } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { weftError } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { decodeRows } from "../support/decode-rows.mjs";
import { MODELS } from "../support/models/tiny-families.mjs";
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
const ON_GPU = { backend: "webgpu", simd: "relaxed", threads: 1, contextSize: 1024, notes: [], token };
const ON_CPU = { backend: "cpu", simd: "relaxed", threads: 2, contextSize: 1024, token };

test("by default, hardware that wins its race is taken, and its threads are ended", async (t) => {
  const page = await site.page(t, { hardware: "acme" });
  const model = await page.load(source, undefined, { threads: 2 });
  const { gpu, ...runtime } = await page.run(({ model }) => model.runtime, { model });
  assert.deepEqual({ ...runtime, token }, ON_GPU);
  assert.deepEqual([gpu.adapter.vendor, gpu.tuning, gpu.rejected], ["acme", "measured", []]);
  assert.ok(gpu.checks > 30);
  for (const { cpu, webgpu } of [gpu.race.prompt, gpu.race.generation]) assert.ok(webgpu > cpu && cpu > 0);
  await page.untilWorkers(1);
});

test("with the limits and the features of Chrome 113, the GPU is taken", async (t) => {
  const { gpu, ...rest } = await load(await site.page(t, { hardware: "acme", isOld: true }), "auto");
  assert.deepEqual(rest, ON_GPU);
  assert.ok(Object.values(gpu.kernels).every(({ subgroups, packedDot }) => !subgroups && !packedDot));
});

for (const [adapter, pose, reason] of [
  ["a software adapter", {}, /only a software adapter/],
  ["Chrome 113's software adapter", { isOld: true }, /only a software adapter/],
  ["no adapter", { noAdapter: true }, /no adapter/],
  ["hardware that refuses the shaders", { hardware: "acme", miscompile: ["fn main", "fn ?"] }, /refused its work/],
  ["hardware whose reads are slow", { hardware: "acme", readMs: 5000 }, /only \S+ times as fast/],
  ["hardware that is as slow as software", { hardware: "acme", hasRealClock: true }, /only \S+ times as fast/],
  ["hardware that has no room to race", { hardware: "acme", isFullIn: "raceGpu" }, /GPU is out of memory/],
  ["an incomplete WebGPU", { hardware: "acme", lacks: "createPipelineLayout" }, /createPipelineLayout/],
]) {
  test(`with ${adapter}, "auto" takes the CPU and says why`, async (t) => {
    const { notes, gpu, ...rest } = await load(await site.page(t, pose), "auto");
    assert.deepEqual(rest, ON_CPU);
    assert.equal(notes.length, 1);
    assert.match(notes[0], reason);
    assert.equal(gpu?.race.generation.cpu > gpu?.race.generation.webgpu, /as fast/.test(reason.source));
  });
}

for (const [failure, shape, pose, reason] of [
  ["the heads are too large", { width: 520, heads: 1, keyHeads: 1, layers: 1 }, {}, /heads of size 520/],
  ["the weights do not fit", { vocabSize: 100_000, layers: 1 }, { memory: 24e6 }, /GPU is out of memory/],
]) {
  test(`when ${failure}, "auto" takes the CPU`, async (t) => {
    const [page, source] = [await site.page(t, { hardware: "acme", ...pose }), await site.publish(tinyModel(shape))];
    const { notes, ...rest } = await page.run(loadAndDecode, { source, options: { threads: 2, cache: true } });
    const expected = await page.run(loadAndDecode, { source, options: { threads: 2, backend: "cpu" } });
    assert.deepEqual({ ...rest, notes: [] }, expected);
    assert.equal(notes.length, 1);
    assert.match(notes[0], reason);
  });
}

test("a draft whose kernels are wrong takes its model to the CPU", async (t) => {
  const page = await site.page(t, { hardware: "acme", miscompile: ["WIDTH = 96u", "WIDTH = 92u"] });
  const draft = await site.publish(tinyModel({ width: 96, layers: 1 }));
  const { notes, ...rest } = await page.run(loadAndDecode, { source, options: { threads: 2, draft } });
  assert.deepEqual(rest, ON_CPU);
  assert.match(notes.join(), /the draft: the GPU failed its check/);
});

test("a variant that gives way for the multi-token head is checked for the model too", async (t) => {
  // Only the head has a mat-vec that joins two inputs.
  const page = await site.page(t, { miscompile: ["subgroupShuffleXor(", "fail("], onlyIn: "if at < ?\\d+u" });
  const model = await page.load(await site.publish(MODELS["qwen35-predictor"]()), "webgpu");
  const state = () => page.run(async ({ model, spy }) => [model.runtime.gpu, (await spy()).pipelines], { model });
  const checked = await state();
  assert.equal(checked[0].kernels.matVec.subgroups, false);
  await page.run(decodeRows, { model, tokens: [1, 2, 3, 4], ends: [3, 4] });
  assert.deepEqual(await state(), checked);
});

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

test('"cpu" never asks for an adapter', async (t) => {
  const page = await site.page(t, { hardware: "acme" });
  await page.load(source, "cpu");
  assert.equal((await page.run(({ spy }) => spy())).adapters, 0);
});

const failureOfLoad = ({ loadModel, codeOf, source }) => codeOf(loadModel(source, { backend: "webgpu", cache: false }));

test('"webgpu" fails without an adapter, and Node has none of its own', async (t) => {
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
  assert.equal((await load(page, "webgpu")).token, token);
  assert.equal(await page.run(firstToken, { model }), token);
});
