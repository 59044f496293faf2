// A driver that miscompiles one shader, for each shader in turn. The check must notice, and "auto" must answer rightly.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { assertAlike } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { ROOT } from "../support/commands.mjs";
import { loraFor } from "../support/models/adapters.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { someOf } from "../support/whole.mjs";

const SHADERS = `${ROOT}/crates/webgpu/src/shaders`;
const site = await openSite();
const MODELS = {
  llama: await site.publish(tinyModel({ type: "Q4_0", layers: 1, tied: false })),
  qwen35: await site.publish(FAMILIES.qwen35()),
  granite: await site.publish(FAMILIES["granitehybrid-moe"]()),
  gemma2: await site.publish(FAMILIES.gemma2()),
};
const PACKED = { prefers: "packedDot" };

/**
 * For each shader: a text of it, what the driver makes of that, and what else is needed for the shader to run. Most faults
 * are small, or show in only a few places. `stays` says that a plainer variant does without the faulty text.
 */
const FAULTS = {
  pass: ["window_start: u32,\nwindow_end: u32,\nvisible: u32,", "visible: u32,\nwindow_end: u32,\nwindow_start: u32,"],
  values: ["squares += x * x;", "squares += 1.002 * x * x;"],
  activation: ["return x * sigmoid(x);", "return x * sigmoid(1.01 * x);"],
  rope: ["vec4f(-1.0, 1.0, -1.0, 1.0)", "vec4f(-1.0, 1.0, -1.0, 0.95)"],
  reduce: ["own += subgroupShuffleXor(own, distance);", "own += own;", { stays: true }],
  team: ["subgroupShuffleXor(pair, 2u)", "subgroupShuffleXor(pair, 1u)", { stays: true }],
  rows: ["id.x * RUN + thread;", "id.x * RUN + thread + u32(id.y == 69u);"],
  keep_outputs: ["entries[row].row * arguments.length", "max(entries[row].row, 7u) * arguments.length"],
  embed: ["rows[row % 4u]", "rows[row % 4u] * 1.001"],
  squares: ["sums += x * x;", "sums += x * x * f32(row != 3u);"],
  matrix: ["columns[3] * x.w;", "columns[3] * x.w * 1.002;"],
  epilogue: ["var tile: Tile;", "var tile: Tile; if workgroup_y == 18u { return tile; }"],
  mat_vec: ["let quad = tile.quad + thread % QUADS;", "let quad = min(tile.quad + thread % QUADS, 74u);"],
  mat_mul: ["first_token = id.x * TOKENS;", "first_token = id.x * (TOKENS + 1u);"],
  tile_floats: ["thread % 8u < WIDTH / 4u);", "thread % 8u + 1u < WIDTH / 4u);"],
  tile_bytes: [
    "tile_scales[at], tile_scales",
    "tile_scales[at ^ u32(at == 9u)], tile_scales",
    { ...PACKED, stays: true },
  ],
  quantized: ["block.sums *= block.scale;", "block.sums *= 1.05 * block.scale;", { ...PACKED, stays: true }],
  quantize: ["quantize(id.y, id.x);", "quantize(min(id.y, 68u), id.x);", { ...PACKED, stays: true }],
  kv_cache: ["vec4u(0xffffe000u)", "vec4u(0xffff0000u)"],
  store: ["id.x < arguments.heads * OCTETS", "id.x + 1u < arguments.heads * OCTETS"],
  shift: ["values[destination + octet] = values[source + octet];", ""],
  mask: ["return cells[index];", "return cells[index - u32(index == 5u)];"],
  attention: ["totals *= fade;", ""],
  merge: ["exp(softmax", "exp(highest + 0.0 * softmax"],
  convolve: ["newer = older;", "", { model: "qwen35" }],
  delta_rule: ["* softplus(", "* 1.01 * softplus(", { model: "qwen35" }],
  selective_scan: ["let fade = exp(", "let fade = 0.99 * exp(", { model: "granite" }],
  route: ["factor /= sum;", "factor /= 1.001 * sum;", { model: "granite" }],
  gather: ["row < header.rows; row += 64u", "row < header.rows; row += 128u", { model: "granite" }],
  experts: ["let slot = member % USED;", "let slot = 0u;", { model: "granite" }],
  scores: ["hyperbolic_tangent(scores / ", "hyperbolic_tangent(1.05 * scores / ", { model: "gemma2" }],
  candidates: ["return sum(total);", "return 1.001 * sum(total);"],
  noise: ["return -log(2 * z * series);", "return -log(2 * z * series) / 2;"],
  samplers: ["count += u32(results[", "count += 0 * u32(results["],
  sample: ["damage = DAMAGED;", ""],
};

/** These shaders are checked on first use, when the model already runs on the GPU. */
const LATER_FAULTS = {
  low_rank: ["* bitcast<f32>(adapter.y);", "* 1.01 * bitcast<f32>(adapter.y);"],
  attention_weights: ["let total = all.y +", "let total = 1.01 * all.y +"],
};

/** Runs in the page: the logits after a prompt, and after a shift and a step. */
async function answers({ Batch, loadModel, times, source, backend }) {
  const model = await loadModel(source, { backend, cache: false, threads: 1 });
  const context = await model.createContext();
  const rows = [(await context.decode(Batch.from(times(140, (index) => index)))).getLogitsIth(-1)];
  if (model.info.canRewind) await context.memory.shift(0, 0, Infinity, 3);
  rows.push((await context.decode(Batch.from([9]))).getLogitsIth(0));
  await model.dispose();
  return { ...model.runtime, rows };
}

const expected = {};
for (const [name, source] of Object.entries(MODELS)) {
  expected[name] = (await (await site.page()).run(answers, { source, backend: "cpu" })).rows;
}

test("each shader has a fault here", () => {
  const files = readdirSync(SHADERS).filter((file) => file.endsWith(".wgsl"));
  assert.deepEqual(
    Object.keys({ ...FAULTS, ...LATER_FAULTS })
      .map((name) => `${name}.wgsl`)
      .sort(),
    files.sort(),
  );
  for (const [shader, [text]] of Object.entries({ ...FAULTS, ...LATER_FAULTS })) {
    assert.ok(readFileSync(`${SHADERS}/${shader}.wgsl`, "utf8").replace(/^ +/gm, "").includes(text), shader);
  }
});

for (const pose of [{}, PACKED]) {
  test(`without a fault the GPU passes, ${pose.prefers ? "with" : "without"} packed dot products`, async (t) => {
    const { backend, notes, gpu } = await (
      await site.page(t, { hardware: "acme", ...pose })
    ).run(answers, { source: MODELS.llama });
    assert.deepEqual([backend, notes, gpu.kernels.matMul.packedDot], ["webgpu", [], pose === PACKED]);
  });
}

for (const [shader, [text, fault, { model = "llama", stays, ...pose } = {}]] of someOf(Object.entries(FAULTS))) {
  test(`a fault in ${shader} ${stays ? "gives way to a plainer variant" : "leaves the model to the CPU"}`, async (t) => {
    const page = await site.page(t, { hardware: "acme", miscompile: [text, fault], ...pose });
    const { backend, notes, rows } = await page.run(answers, { source: MODELS[model] });
    t.diagnostic(notes.join(" "));
    assert.equal(backend, stays ? "webgpu" : "cpu");
    assert.match(notes[0], /is off by|wrong tokens/);
    // On the GPU the CPU's rounding of activations makes the difference.
    assertAlike(rows, expected[model], stays ? 0.15 : 0);
  });
}

for (const [shader, miscompile] of Object.entries(LATER_FAULTS)) {
  test(`a fault in ${shader} fails the calls that need it, and no others`, async (t) => {
    const page = await site.page(t, { hardware: "acme", miscompile });
    const [refusal, again, plain] = await page.run(
      async ({ Batch, codeOf, model, lora, isAdapted }) => {
        const [context, batch] = [await model.createContext({ sequences: 2 }), new Batch()];
        await context.setAdapters(0, isAdapted ? [await model.loadAdapter(lora)] : null);
        batch.add(1, isAdapted ? { logits: true } : { attention: [0] });
        return Promise.all([batch, batch, Batch.from([1], { seq: 1 })].map((one) => codeOf(context.decode(one))));
      },
      {
        model: await page.load(MODELS.llama, "auto"),
        lora: await site.publish(loraFor(tinyModel({ layers: 1 }))),
        isAdapted: shader === "low_rank",
      },
    );
    assert.match(refusal, /^unsupported: the GPU failed its check.*is off by/);
    assert.deepEqual([again, plain], [refusal, "no error"]);
  });
}
