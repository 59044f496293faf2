// GGUF files that llama.cpp loads, although its converter does not write them so by default.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, weftError } from "../support/assertions.mjs";
import { only } from "../support/chat.mjs";
import { freshRow } from "../support/decoding.mjs";
import { float, writeGguf } from "../support/models/gguf.mjs";
import { familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { someTokens } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const load = (t, model) => loadFor(t, new Blob([writeGguf(model)]));
const rowOf = async (t, model) => freshRow(await load(t, model), someTokens(20));

/** As `--fuse-qkv` does: wherever a layer has all three matrices. */
function fused({ metadata, tensors }) {
  const trioOf = ({ name }) =>
    [..."qkv"].map((part) => tensors.find((other) => other.name === name.replace(/attn_[qkv]\./, `attn_${part}.`)));
  const joined = tensors.flatMap((tensor) => {
    const trio = trioOf(tensor);
    if (!/attn_[qkv]\./.test(tensor.name) || trio.includes(undefined)) return tensor;
    const data = Float32Array.from(trio.flatMap(({ data }) => [...data]));
    const [name, shape] = [tensor.name.replace("attn_q", "attn_qkv"), [tensor.shape[0], data.length / tensor.shape[0]]];
    return tensor === trio[0] ? { ...tensor, name, shape, data } : [];
  });
  assert.ok(joined.length < tensors.length);
  return { metadata, tensors: joined };
}

for (const family of [
  "qwen35",
  "qwen35-predictor",
  "gemma4",
  "gemma4-pruned",
  "gemma4-keys-as-values",
  "gemma3",
  "lfm2",
]) {
  test(`${family} with fused projections is the same model`, async (t) => {
    assertClose(await rowOf(t, fused(MODELS[family]())), await rowOf(t, MODELS[family]()));
  });
}

test("a type that Weft lacks only matters in a tensor that an answer depends on", async (t) => {
  const Q8_K = 15;
  const model = MODELS["qwen35-predictor"]();
  const retyped = (pattern) => ({
    ...model,
    tensors: model.tensors.map((tensor) =>
      pattern.test(tensor.name)
        ? { ...tensor, type: Q8_K, data: new Uint8Array((tensor.data.length / 256) * 292) }
        : tensor,
    ),
  });
  assert.deepEqual(await rowOf(t, retyped(/blk\.4\.ffn/)), await rowOf(t, model));
  await assert.rejects(load(t, retyped(/blk\.3\.ffn/)), weftError("unsupported", /blk\.3\.ffn.*Q8_K/));
});

test("scores may be integers", async (t) => {
  const tokens = ["<unk>", "<s>", "</s>", "▁", "a", "b", "c", "ab", "bc"];
  const metadata = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": tokens,
  };
  for (const [scores, expected] of [
    [
      [-1, -2],
      [1, 3, 7, 6],
    ],
    [
      [-2, -1],
      [1, 3, 4, 8],
    ],
  ]) {
    const model = await load(t, {
      metadata: { ...metadata, "tokenizer.ggml.scores": [0, 0, 0, 0, 0, 0, 0, ...scores] },
      tensors: [],
    });
    assert.deepEqual(await model.tokenize("abc"), expected);
  }
});

test("sampling defaults may be numbers of any type, or texts, and suppressed tokens are never drawn", async (t) => {
  const request = { prompt: "a", seed: 1, max_tokens: 30, logit_bias: only("ABC") };
  const reply = async (metadata, fields) =>
    (await (await loadFor(t, familyFile("llama", { metadata }))).completions.create({ ...request, ...fields }))
      .choices[0].text;
  const own = {
    "general.sampling.temp": "2.5",
    "general.sampling.top_k": float(2),
    "general.sampling.top_p": 1,
    "general.sampling.min_p": "none",
  };
  assert.equal(await reply(own), await reply({}, { temperature: 2.5, top_k: 2, top_p: 1 }));
  assert.notEqual(await reply(own), await reply({}));
  assert.equal(await reply({ "tokenizer.ggml.suppress_tokens": [65, 67] }), "B".repeat(30));
});

test("info counts a model's own layers, and names its tokens", async (t) => {
  const metadata = {
    "tokenizer.ggml.padding_token_id": 1,
    "tokenizer.ggml.fim_pre_token_id": 2,
    "tokenizer.ggml.eot_token_id": 999,
  };
  const { info } = await loadFor(t, familyFile("qwen35-predictor", { metadata }));
  assert.deepEqual([info.layerCount, info.specialTokens], [4, { bos: 256, eos: 257, pad: 1, fimPrefix: 2 }]);
});
