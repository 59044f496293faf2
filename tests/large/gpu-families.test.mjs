// Each family's tiny model gives the CPU's logits on the GPU, in few dispatches, all of which were checked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { isRecorded, TOKENS } from "../support/answers/recorded.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { decodeRows } from "../support/decode-rows.mjs";
import { DEPARTURES, EMBEDDERS, FAMILIES } from "../support/models/tiny-families.mjs";
import { IS_WHOLE } from "../support/whole.mjs";

const site = await openSite();

/** Where each batch ends: one that takes two passes, a short one, and then single tokens. */
const ENDS = [143, 147, 148, 149, 150];
const FLAGS = TOKENS.map((_, position) => isRecorded(position) || position >= ENDS[0]);

/**
 * The real Gemma 3 has activations beyond the range of F16. Here weights are scaled up, and later norms take the factor
 * out again.
 */
function withActivationsBeyondF16() {
  const model = FAMILIES.gemma3();
  const scaled = model.tensors.filter(({ name }) => /ffn_up|post_(attention|ffw)_norm/.test(name));
  assert.ok(scaled.length > 0);
  for (const tensor of scaled) tensor.data = tensor.data.map((weight) => weight * 1e5);
  return model;
}

const MODELS = {
  ...FAMILIES,
  "qwen35-faint-keys": DEPARTURES["qwen35-faint-keys"],
  "gemma3 with activations above 65,504": withActivationsBeyondF16,
};

test("a sequence that grows past LongRoPE's original size is evaluated again, as on the CPU", async (t) => {
  const [page, source] = [await site.page(t), await site.publish(DEPARTURES["phi3-past-original"]())];
  const rowsOn = async (backend) =>
    page.run(decodeRows, {
      model: await page.load(source, backend),
      tokens: TOKENS,
      flags: FLAGS,
      ends: [99, 101, 150],
    });
  assertMeanDivergence(t, await rowsOn("cpu"), await rowsOn("webgpu"), 1e-4);
});

/** Runs in the page: the kernels of a last pass of so many entries, and how many pipelines were compiled since `before`. */
async function kernelsOfPass({ Batch, model, spy, earlier, entries, before }) {
  const context = await model.createContext({
    samplers: model.info.kind === "decoder" ? { 0: [{ type: "greedy" }] } : {},
  });
  if (earlier > 0) await context.decode(Batch.from(Array(earlier).fill(1)));
  await model.tokenEmbeddings([1]);
  await spy();
  const batch = new Batch();
  for (let entry = 0; entry < entries; entry++) batch.add(2, earlier > 0 ? { logits: true } : { embedding: true });
  await context.decode(batch);
  const { kernels, pipelines } = await spy();
  return { kernels, compiled: pipelines - before.pipelines };
}

/** Each layer has one kernel that mixes tokens, so the distances between those are the layers' dispatches. */
function assertFewDispatches(t, { kernels, compiled }, most = 8) {
  const mixers = kernels.flatMap((name, index) => (["attention", "convolve"].includes(name) ? [index] : []));
  const perLayer = mixers.slice(1).map((index, nth) => index - mixers[nth]);
  t.diagnostic(`${perLayer.join(", ")} for the layers, and ${kernels.length} in all`);
  assert.ok(
    perLayer.length > 0 && Math.max(...perLayer) <= most && kernels.length <= most * mixers.length + 8,
    kernels.join(),
  );
  assert.equal(compiled, 0);
}

/** These differ little from another here, and have no operation of their own. */
const ALIKE = ["qwen2", "qwen3", "gemma3", "smollm3", "granite", "gptneox", "lfm2", "lfm3"];

for (const [name, build] of Object.entries(MODELS).filter(([name]) => IS_WHOLE || !ALIKE.includes(name))) {
  // A router, its choice and the sum of the experts each take one, and a shared expert two.
  const most = { lfm2moe: 9, "gpt-oss": 9, "granitehybrid-moe": 11 }[name] ?? 8;
  test(`${name} matches the CPU, and generates in at most ${most} dispatches a layer`, async (t) => {
    const [page, source] = [await site.page(t), await site.publish(build())];
    const [model, before] = [await page.load(source, "webgpu"), await page.run(({ spy }) => spy())];
    const rowsOf = (model) =>
      page.run(decodeRows, { model, tokens: TOKENS, flags: FLAGS, ends: ENDS, options: { microBatchSize: 128 } });
    const rows = await rowsOf(model);
    // So long a context is cut into parts, which takes a dispatch more.
    const pass = await page.run(kernelsOfPass, { model, earlier: 130, entries: 1, before });
    assert.ok(pass.kernels.includes("merge"));
    assertFewDispatches(t, pass, most);
    assertMeanDivergence(t, await rowsOf(await page.load(source, "cpu")), rows, 1e-4);
  });
}

test("bert reads a few tokens in at most 8 dispatches a layer", async (t) => {
  const page = await site.page(t);
  const model = await page.load(await site.publish(EMBEDDERS["bert-mean"]()), "webgpu");
  const before = await page.run(({ spy }) => spy());
  assertFewDispatches(t, await page.run(kernelsOfPass, { model, earlier: 0, entries: 5, before }));
});
