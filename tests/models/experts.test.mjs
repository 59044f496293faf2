// What is particular to mixtures of experts. Their answers are compared with the other families'.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cosineDistance, cosineDistanceFrom, embeddingsOf, MAX_COSINE_DISTANCE } from "../support/answers/measures.mjs";
import { assertUnder, weftError } from "../support/assertions.mjs";
import { rawRows } from "../support/decoding.mjs";
import { asFiles } from "../support/files.mjs";
import { asCheckpoint } from "../support/models/as-checkpoint/index.mjs";
import { weightFiles } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { floats, matrix, weigh } from "../support/models/families/parts.mjs";
import { familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const TOKENS = someTokens(40);
const rowsOf = async (t, source, options) => rawRows(await loadFor(t, source, options), TOKENS);
const fileOf = (model) => new Blob([writeGguf(model)]);

test("an expert that is never chosen is never computed", async (t) => {
  const model = MODELS.lfm2moe();
  for (const { name, data } of model.tensors) if (name.includes("exp_probs_b")) data[0] = -100;
  const expected = await rowsOf(t, fileOf(model));
  // Its products would overflow, and a weight of zero would not undo that.
  for (const { name, data, shape } of model.tensors)
    if (name.includes("_exps")) data.fill(3e38, 0, shape[0] * shape[1]);
  assert.deepEqual(await rowsOf(t, fileOf(model)), expected);
});

/** A file's tensors, as `weightFiles` takes them. */
function tensorsIn(safetensors) {
  const start = 8 + safetensors.readUInt32LE();
  const entries = Object.entries(JSON.parse(safetensors.subarray(8, start))).filter(([, { dtype }]) => dtype);
  return entries.map(([name, { data_offsets, ...rest }]) => ({
    name,
    ...rest,
    bytes: safetensors.subarray(start).subarray(...data_offsets),
  }));
}

/** OpenAI keeps the scales apart, and the codes of neighbouring columns in one byte. `rows` are in GGUF's blocks. */
function asPublished(name, rows) {
  const blocks = rows.flatMap((row) => times(row.length / 17, (nth) => row.subarray(17 * nth, 17 * (nth + 1))));
  const codeOf = (block, column) => (block[1 + (column % 16)] >> (column < 16 ? 0 : 4)) & 15;
  const codes = blocks.flatMap((block) => times(16, (at) => codeOf(block, 2 * at) | (codeOf(block, 2 * at + 1) << 4)));
  const shape = [6, rows.length / 6, rows[0].length / 17];
  return [
    { name: `${name}_blocks`, dtype: "U8", shape: [...shape, 16], bytes: Buffer.from(codes) },
    { name: `${name}_scales`, dtype: "U8", shape, bytes: Buffer.from(blocks.map(([scale]) => scale)) },
  ];
}

test("gpt-oss's checkpoint with MXFP4 is the model that its GGUF file is, whichever half comes first", async (t) => {
  const [model, quantised] = [MODELS["gpt-oss"](), MODELS["gpt-oss"]({ type: "MXFP4" })];
  model.tensors = model.tensors.map((tensor, nth) =>
    /_exps.weight/.test(tensor.name) ? quantised.tensors[nth] : tensor,
  );
  const expected = await rowsOf(t, fileOf(model));
  function storedRows(layer, module) {
    const { data } = model.tensors.find(({ name }) => name === `blk.${layer}.ffn_${module}_exps.weight`);
    return times(data.length / 34, (row) => data.subarray(34 * row, 34 * (row + 1)));
  }
  const files = asCheckpoint("gpt-oss", { quantization_config: { quant_method: "mxfp4" } });
  const tensors = tensorsIn(files["model.safetensors"]).flatMap((tensor) => {
    const [, layer, module] = /(\d)\.mlp\.experts\.(\w+)_proj$/.exec(tensor.name) ?? [];
    if (!module) return tensor;
    const parts = module.split("_").map((part) => storedRows(layer, part));
    return asPublished(
      tensor.name,
      parts[0].flatMap((_, row) => parts.map((rows) => rows[row])),
    );
  });
  for (const ordered of [tensors, tensors.toReversed()]) {
    const checkpoint = asFiles({ ...files, ...weightFiles(ordered, 1) });
    assert.deepEqual(await rowsOf(t, checkpoint, { quantize: "none" }), expected);
  }
});

for (const [key, value, code, message] of [
  ["expert_used_count", 0, "invalid-model", /uses 0 of its 6 experts/],
  ["expert_used_count", 7, "invalid-model", /uses 7 of its 6 experts/],
  ["expert_count", 5, "invalid-model", /ffn_gate_inp/],
  ["expert_count", 2000, "unsupported", /3 of 2000 experts/],
  ["expert_gating_func", 9, "unsupported", /expert_gating_func 9/],
  ["expert_group_count", 2, "unsupported", /expert_group_count/],
]) {
  test(`${key} = ${value} is refused`, (t) =>
    assert.rejects(
      loadFor(t, familyFile("qwen3moe", { metadata: { [`qwen3moe.${key}`]: value } })),
      weftError(code, message),
    ));
}

test("a checkpoint of Nomic's experts gives llama.cpp's embeddings", async (t) => {
  const model = await loadFor(t, asFiles(asCheckpoint("nomic-bert-moe")), { quantize: "none" });
  assertUnder(t, "1 − cosine", await cosineDistanceFrom("llama-cpp/nomic-bert-moe", model), MAX_COSINE_DISTANCE);
});

test("the bias of Nomic's experts is added once to their sum, as that of a plain layer is", async (t) => {
  const embed = async (source) =>
    embeddingsOf(await loadFor(t, source, Array.isArray(source) ? { quantize: "none" } : {}), ["hello", "the weft"]);
  const [withExperts, plain] = [MODELS["nomic-bert-moe"](), MODELS["nomic-bert-moe"]()];
  const bias = weigh(floats("blk.1.ffn_sum_bias.weight", [64], (random) => random.normal()));
  withExperts.tensors.find(({ name }) => name === "blk.1.ffn_down_exps.weight").data.fill(0);
  const unbiased = await embed(asFiles(asCheckpoint("nomic-bert-moe", {}, withExperts)));
  withExperts.tensors.push(bias);

  const zeros = [matrix("blk.1.ffn_up", 64, 128, 0), matrix("blk.1.ffn_down", 128, 64, 0)].map((one) =>
    weigh(one, "F32"),
  );
  plain.tensors = plain.tensors.filter(({ name }) => !name.startsWith("blk.1.ffn_"));
  for (const key of ["expert_count", "expert_used_count"]) delete plain.metadata[`nomic-bert-moe.${key}`];
  plain.tensors.push(...zeros, { ...bias, name: "blk.1.ffn_down.bias" });
  const expected = await embed(fileOf(plain));
  assertUnder(
    t,
    "1 − cosine",
    cosineDistance(expected, await embed(asFiles(asCheckpoint("nomic-bert-moe", {}, withExperts)))),
    1e-6,
  );
  assert.ok(cosineDistance(expected, unbiased) > 0.01);
});

test("what Nomic's code can do besides is refused by name", async (t) => {
  for (const change of [
    { num_shared_experts: 1 },
    { moe_normalize_expert_weights: true },
    { activation_function: "swiglu" },
  ]) {
    const loading = loadFor(t, asFiles(asCheckpoint("nomic-bert-moe", change)));
    await assert.rejects(loading, weftError("unsupported", new RegExp(Object.keys(change)[0])));
  }
  const loading = loadFor(t, asFiles(asCheckpoint("nomic-bert-moe", { num_experts: 3 })));
  await assert.rejects(loading, weftError("invalid-model", /does not hold 3 experts/));
});
