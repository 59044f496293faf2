// Checkpoints that Weft would run wrongly are refused by name, from their headers alone.

import assert from "node:assert/strict";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { asFiles } from "../support/files.mjs";
import {
  bertClassifier,
  DECODERS,
  EMBEDDERS,
  filesOf,
  sentenceTransformers,
} from "../support/models/checkpoints/index.mjs";
import { buffer } from "../support/models/checkpoints/layouts.mjs";
import { loadFor } from "../support/scoped.mjs";

const { "llama-linear": llama, "llama-llama3": llama3, qwen3, gemma3, gpt2 } = DECODERS;
const bert = EMBEDDERS["bert-cls"];
const MEAN = { pooling_mode_mean_tokens: true };

const set = (checkpoint, settings) => ({ ...checkpoint, config: { ...checkpoint.config, ...settings } });
const scaled = (checkpoint, settings) =>
  set(checkpoint, { rope_scaling: { ...checkpoint.config.rope_scaling, ...settings } });
const adding = (checkpoint, tensor) => ({ ...checkpoint, tensors: [...checkpoint.tensors, tensor] });
const beside = (checkpoint, file, content) => ({
  ...checkpoint,
  documents: { ...checkpoint.documents, [file]: content },
});
const modules = (...settings) => ({ ...bert, documents: sentenceTransformers(...settings) });

const REFUSALS = {
  unsupported: [
    [set(qwen3, { model_type: "qwen3_next" }), /architecture "qwen3_next"/],
    [set(qwen3, { quantization_config: { quant_method: "awq" } }), /quantization_config.*awq/],
    [set(qwen3, { hidden_act: "relu" }), /activation "relu"/],
    [set(qwen3, { use_sliding_window: true, layer_types: null, max_window_layers: 1 }), /use_sliding_window/],
    [set(llama, { partial_rotary_factor: 0.5 }), /partial_rotary_factor to 0\.5/],
    [scaled(llama, { type: "dynamic" }), /"dynamic"/],
    [adding(llama, buffer("lm_head.bias", "I64", [301])), /lm_head\.bias has type I64/],
    [set(gemma3, { attn_logit_softcapping: 50 }), /attn_logit_softcapping/],
    [set(qwen3, { use_bidirectional_attention: true }), /use_bidirectional_attention/],
    [set(gemma3, { layer_types: ["chunked_attention"] }), /"chunked_attention"/],
    [set(gpt2, { activation_function: "relu" }), /activation "relu"/],
    [set(gpt2, { scale_attn_by_inverse_layer_idx: true }), /scale_attn_by_inverse_layer_idx/],
    [set(bert, { position_embedding_type: "relative_key" }), /position_embedding_type to "relative_key"/],
    [set(bert, { is_decoder: true }), /is_decoder/],
    [modules(MEAN, "LSTM"), /sentence_transformers\.models\.LSTM/],
    [modules(MEAN, "Normalize", "Pooling"), /Pooling in a place/],
    [modules({ ...MEAN, pooling_mode_median_tokens: true }), /pooling_mode_median_tokens/],
    [beside(bert, "modules.json", [{ type: "sentence_transformers.models.Transformer", path: "0_Own" }]), /path 0_Own/],
    [beside(bert, "config_sentence_transformers.json", { similarity_fn_name: "maxsim" }), /"maxsim"/],
    [beside(bert, "config_sentence_transformers.json", { query_prefix: "[Q] " }), /query_prefix/],
    [beside(bert, "sentence_bert_config.json", { modality_config: { message: {} } }), /modality_config/],
    [beside(bert, "sentence_bert_config.json", { config_args: { is_decoder: true } }), /config_args/],
    [set(bertClassifier(["a"]), { sbert_ce_default_activation_function: "torch.nn.Tanh" }), /torch\.nn\.Tanh/],
    [set(bert, { is_causal: true }), /is_causal to true/],
    [set(gemma3, { is_causal: false }), /is_causal.*sliding window/],
    [set(qwen3, { auto_map: { AutoModel: "modeling.Own" } }), /AutoModel in auto_map/],
    [set(qwen3, { per_layer_config: { 0: { rms_norm_eps: 1 } } }), /per_layer_config/],
    [set(llama, { sliding_window: 16 }), /sliding_window to 16/],
    [set(llama, { rope_interleaved: true }), /rope_interleaved/],
    [set(llama, { embedding_multiplier: 12, residual_multiplier: 0.2 }), /embedding_multiplier/],
    [scaled(llama, { type: "yarn", long_mscale: 1.2 }), /long_mscale/],
    [set(gpt2, { num_attention_heads: 2 }), /num_attention_heads to 2/],
    [modules({ pooling_mode_max_tokens: true }), /pooling "max"/],
    [modules({ ...MEAN, pooling_mode_cls_token: true }), /pooling "mean and cls"/],
  ],
  "invalid-model": [
    [beside(bert, "config_sentence_transformers.json", { default_prompt_name: "title" }), /"title" names no prompt/],
    [set(llama, { hidden_size: "64" }), /hidden_size in config\.json/],
    [set(llama, { num_hidden_layers: null }), /does not state num_hidden_layers/],
    [set(llama, { num_attention_heads: 0 }), /0 heads/],
    [set(llama, { notes: " ".repeat(4 << 20) }), /config\.json is over the limit of 4 MiB/],
    [scaled(llama, { factor: 0 }), /factor is 0/],
    [set(llama3, { head_dim: 2 ** 31 }), /head size/],
    [set(gemma3, { layer_types: ["full_attention"] }), /sliding_window_pattern/],
    [{ ...bert, documents: { "modules.json": bert.documents["modules.json"] } }, /1_Pooling\/config\.json/],
  ],
};

function withoutWeights(checkpoint) {
  const { "model.safetensors": weights, ...documents } = filesOf(checkpoint);
  return asFiles({ ...documents, "model.safetensors": weights.subarray(0, 8 + weights.readUInt32LE()) });
}

for (const [code, cases] of Object.entries(REFUSALS)) {
  for (const [checkpoint, message] of cases) {
    test(`${code}: ${message.source}`, (t) =>
      assert.rejects(loadFor(t, withoutWeights(checkpoint)), weftError(code, message)));
  }
}
