// A key that Weft does not apply is refused by name, and the labels that real files carry are not.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, weftError } from "../support/assertions.mjs";
import { freshRow } from "../support/decoding.mjs";
import { asFiles } from "../support/files.mjs";
import { DECODERS, EMBEDDERS, filesOf } from "../support/models/checkpoints/index.mjs";
import { float } from "../support/models/gguf.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { logSoftmax, ranked } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

for (const [family, key, value] of [
  ["qwen35", "prism.hadamard.version", 1],
  ["llama", "prism.hadamard.weight_names", ["output.weight"]],
  ["llama", "somebody.rope.twist", 2],
  ["llama", "llama.attention.max_alibi_bias", float(8)],
  ["llama", "llama.attention.clamp_kqv", float(8)],
  ["llama", "llama.embedding_scale", float(12)],
  ["llama", "llama.not_invented_yet", true],
  ["llama-yarn", "llama.rope.scaling.yarn_ext_factor", 0.5],
  ["qwen2", "qwen2.attention.sliding_window", 16],
  ["qwen3", "qwen3.attention.rope_pattern", [true, false]],
  ["qwen3-rank", "qwen3.attention.causal", false],
  ["gemma3", "gemma3.attn_logit_softcapping", float(50)],
  ["gemma3", "gemma3.attention.causal", false],
  ["lfm2", "lfm2.attention.causal", false],
  ["bert-mean", "bert.attention.causal", true],
  ["bert-mean", "bert.hidden_activation", "relu"],
  ["bert-rank", "bert.classifier.pooling_type", 1],
]) {
  test(`${family} with ${key} is refused`, async (t) => {
    const name = new RegExp(key.replace(/^\w+\.(?=attention.causal)/, ""));
    await assert.rejects(
      loadFor(t, familyFile(family, { metadata: { [key]: value } })),
      weftError("unsupported", name),
    );
  });
}

const EVERYWHERE = {
  "general.base_model.0.name": "Rotary Base",
  "quantize.imatrix.entries_count": 196,
  "mradermacher.quantize_version": "2",
  "mradermacher.convert_type": "hf",
};

for (const [family, architecture, settings] of [
  ["llama", "llama", { vocab_size: 301, expert_count: 0, tensor_data_layout: "Meta AI original pth" }],
  ["qwen2", "qwen2", { "attention.sliding_window": 131_072, "rope.scaling.finetuned": true }],
  // DeepSeek's value of a setting that neither llama.cpp nor transformers reads.
  ["llama-yarn", "llama", { "rope.scaling.yarn_attn_factor": 0.8782488562869419 }],
  ["granite-without-rope", "granite", { "rope.dimension_count": 16, "ssm.inner_size": 128, "ssm.group_count": 1 }],
  ["gemma4", "gemma4", { expert_feed_forward_length: 704 }],
]) {
  test(`labels, and settings that have no effect, change nothing in ${family}`, async (t) => {
    const own = Object.entries(settings).map(([key, value]) => [`${architecture}.${key}`, value]);
    const labelled = await loadFor(t, familyFile(family, { metadata: { ...EVERYWHERE, ...Object.fromEntries(own) } }));
    const plain = await loadFor(t, familyFile(family));
    assert.deepEqual(await freshRow(labelled, [1, 2, 3]), await freshRow(plain, [1, 2, 3]));
  });
}

const loadWith = (t, checkpoint, settings, documents) =>
  loadFor(t, asFiles(filesOf({ ...checkpoint, config: { ...checkpoint.config, ...settings }, documents })));

test("a config.json loads with the notes that tools leave in it", async (t) => {
  const notes = {
    ...{ _attn_implementation_autoset: true, attn_implementation: "flash_attention_2", use_flash_attention_2: true },
    ...{ attention_dropout: 0.1, initializer_range: 0.02, pretraining_tp: 1, router_aux_loss_coef: 0.001 },
    ...{ unsloth_fixed: true, is_llama_config: true, rope_interleaved: false, use_mrope: false, is_causal: true },
    ...{ cache_implementation: "hybrid", num_beams: 1, length_penalty: 1, repetition_penalty: 1, min_length: 0 },
    auto_map: { AutoTokenizer: "tokenization.Own" },
  };
  const generation = {
    max_new_tokens: 2048,
    presence_penalty: 1.5,
    typical_p: 1,
    no_repeat_ngram_size: 0,
    max_window_size: 6144,
  };
  for (const name of ["llama-linear", "qwen2", "gemma3-layer-types", "gemma3-multimodal", "gpt2"]) {
    for (const documents of [{}, { "generation_config.json": generation }]) {
      await (await loadWith(t, DECODERS[name], notes, documents)).completions.create({ prompt: [1], max_tokens: 1 });
    }
  }
  const synonyms = { hidden_activation: "silu", layer_norm_eps: 1e-5, position_embedding_type: "rope" };
  await loadWith(t, DECODERS["llama-linear"], { ...synonyms, num_local_experts: 1, scale_emb: 1 });
  await loadWith(t, EMBEDDERS["bert-pretrained"], { directionality: "bidi", pooler_num_attention_heads: 12 });
});

test("a checkpoint's generation settings are the defaults of its requests", async (t) => {
  const firstToken = async (model) =>
    (await model.completions.create({ prompt: [1, 2], max_tokens: 1, logprobs: 1 })).choices[0].logprobs
      .token_logprobs[0];
  const logprobs = logSoftmax(await freshRow(await loadWith(t, DECODERS.qwen3), [1, 2]));
  const [best, second] = ranked(logprobs);
  for (const greedy of [{ do_sample: false }, { do_sample: true, top_k: 1 }]) {
    const model = await loadWith(
      t,
      DECODERS.qwen3,
      {},
      { "generation_config.json": { ...greedy, suppress_tokens: [best] } },
    );
    assertClose([await firstToken(model)], [logprobs[second]]);
  }
});

test("a checkpoint's typical_p and max_new_tokens hold where a request has none", async (t) => {
  const documents = { "generation_config.json": { typical_p: 0.2, max_new_tokens: 9 } };
  const [own, plain] = [await loadWith(t, DECODERS.qwen3, {}, documents), await loadWith(t, DECODERS.qwen3)];
  const request = { messages: [{ role: "user", content: "a" }], chat_template: "{{ messages[0].content }}" };
  const reply = async (model, fields) =>
    (await model.chat.completions.create({ ...request, seed: 1, ignore_eos: true, ...fields })).choices[0];
  assert.deepEqual(await reply(own), await reply(plain, { typical_p: 0.2, max_tokens: 9 }));
  assert.notDeepEqual(await reply(own), await reply(plain, { max_tokens: 9 }));
});

test("a generation setting that Weft lacks refuses replies by name, and nothing else", async (t) => {
  for (const [settings, generation, message] of [
    [{ no_repeat_ngram_size: 3, penalty_alpha: 0.6 }, undefined, /config\.json sets no_repeat_ngram_size/],
    [{}, { num_beams: 4 }, /generation_config\.json sets num_beams/],
    [{}, { bad_words_ids: [[5]] }, /bad_words_ids/],
    [{}, { novelty_penalty: 2 }, /novelty_penalty/],
  ]) {
    const model = await loadWith(t, DECODERS.gpt2, settings, generation && { "generation_config.json": generation });
    const request = { prompt: [1, 2], max_tokens: 1 };
    await assert.rejects(model.completions.create(request), weftError("unsupported", message));
    await model.completions.create({ ...request, samplers: ["temperature"] });
    await model.score([1], [[2]]);
  }
});

test("Gemma 3 has the form of GELU that its checkpoint states", async (t) => {
  const rowWith = async (hidden_activation) => freshRow(await loadWith(t, DECODERS.gemma3, { hidden_activation }), [1]);
  assert.notDeepEqual(await rowWith("gelu"), await rowWith("gelu_pytorch_tanh"));
});
