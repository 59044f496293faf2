// Shows that the comparisons with recorded answers are sensitive enough: with any one peculiarity of its family taken
// out of its file, a tiny model is no longer within the bound.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  cosineDistanceFrom,
  divergenceFrom,
  MAX_COSINE_DISTANCE,
  MAX_DIVERGENCE,
} from "../support/answers/measures.mjs";
import { float, writeGguf } from "../support/models/gguf.mjs";
import { agreesWithLlamaCpp, EMBEDDERS, MODELS } from "../support/models/tiny-families.mjs";
import { loadFor } from "../support/scoped.mjs";

/** A description, and a change that sets one key of a model. Without a value, the key is removed. */
const setting = (key, value) => [
  `${key} ${value === undefined ? "removed" : `= ${value.float ?? value}`}`,
  ({ metadata, tensors }) => ({
    metadata: { ...metadata, [`${metadata["general.architecture"]}.${key}`]: value },
    tensors,
  }),
];

const filled = (ending, value) => [
  `${ending} = ${value}`,
  ({ metadata, tensors }) => ({
    metadata,
    tensors: tensors.map((tensor) =>
      tensor.name.endsWith(ending) ? { ...tensor, data: tensor.data.fill(value) } : tensor,
    ),
  }),
];

const noBias = (module) => filled(`${module}.bias`, 0);
const noGains = (module) => filled(`${module}.weight`, 1);
const zeroed = (module) => filled(`${module}.weight`, 0);

/** The same tensors under another family's name. That tells apart what no key or tensor states. */
const runAs = (other) => [
  `the forward pass of ${other}`,
  ({ metadata, tensors }) => {
    const own = metadata["general.architecture"];
    const renamed = Object.entries(metadata).map(([key, value]) => [key.replace(`${own}.`, `${other}.`), value]);
    return { metadata: { ...Object.fromEntries(renamed), "general.architecture": other }, tensors };
  },
];

const ROUTING = [setting("expert_used_count", 1), zeroed("ffn_gate_inp")];
const POST_NORMS = ["post_attention_norm", "post_ffw_norm"].map(noGains);
const HEAD_NORMS = ["attn_q_norm", "attn_k_norm"].map(noGains);

const PECULIARITIES = {
  llama: [setting("rope.freq_base")],
  "llama-rope-factors": [noGains("rope_freqs")],
  "llama-linear": [setting("rope.scaling.type", "none")],
  "llama-yarn": [setting("rope.scaling.type", "linear"), setting("rope.scaling.original_context_length")],
  "llama-biases": ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"].map(noBias),
  "llama-fused": [noBias("attn_qkv")],
  qwen2: [noBias("attn_k"), noBias("output")],
  qwen3: HEAD_NORMS,
  gemma3: [
    setting("attention.sliding_window", 25),
    setting("attention.sliding_window_pattern", 7),
    setting("rope.freq_base_swa"),
    setting("rope.scaling.factor"),
    setting("final_logit_softcapping"),
    ...POST_NORMS,
  ],
  gpt2: [zeroed("position_embd"), ...["attn_norm", "attn_qkv", "ffn_up", "output_norm"].map(noBias)],
  granite: [
    ...["embedding_scale", "residual_scale", "logit_scale"].map((key) => setting(key, float(1))),
    setting("attention.scale"),
  ],
  "granite-without-rope": [setting("rope.scaling.finetuned")],
  phi3: [setting("rope.dimension_count"), setting("attention.sliding_window", 17)],
  "phi3-short": [noGains("rope_factors_short"), setting("rope.scaling.attn_factor")],
  "phi3-past-original": [noGains("rope_factors_long")],
  lfm2: [noGains("shortconv.conv"), noGains("attn_q_norm")],
  qwen35: [
    setting("rope.dimension_count"),
    filled("ssm_a", 0),
    noBias("ssm_dt"),
    ...["ssm_alpha", "ssm_beta"].map(zeroed),
    noGains("ssm_norm"),
  ],
  gemma4: [
    setting("attention.sliding_window", 25),
    setting("attention.shared_kv_layers", 0),
    setting("rope.freq_base_swa"),
    setting("final_logit_softcapping"),
    ...["rope_freqs", "layer_output_scale", "per_layer_proj_norm"].map(noGains),
    ...["per_layer_token_embd", "per_layer_model_proj"].map(zeroed),
  ],
  gemma: [runAs("llama")],
  gemma2: [
    setting("attention.sliding_window", 25),
    setting("attention.sliding_window_pattern", 3),
    ...["attn", "final"].map((where) => setting(`${where}_logit_softcapping`, float(1000))),
    ...POST_NORMS,
  ],
  mistral3: [setting("attention.temperature_scale"), setting("rope.scaling.yarn_log_multiplier")],
  ernie4_5: [runAs("qwen2")],
  "hunyuan-dense": [runAs("qwen3"), ...HEAD_NORMS],
  olmo2: [...HEAD_NORMS, ...POST_NORMS],
  exaone4: [...HEAD_NORMS, ...POST_NORMS],
  gptneox: [setting("use_parallel_residual", false), setting("rope.dimension_count"), noBias("attn_qkv")],
  phi2: [setting("rope.dimension_count"), ...["attn_norm", "ffn_up", "output"].map(noBias)],
  stablelm: [setting("rope.dimension_count"), noBias("attn_k"), noBias("ffn_norm")],
  starcoder2: [setting("rope.freq_base"), noBias("attn_norm"), noBias("ffn_down")],
  lfm3: [
    setting("attention.sliding_window", 21),
    setting("rope.freq_base_swa"),
    zeroed("attn_gate"),
    ...["rope_freqs", "shortconv.conv"].map(noGains),
    ...POST_NORMS,
  ],
  granitehybrid: [
    setting("rope.scaling.finetuned", true),
    ...["ssm_a", "ssm_d"].map((name) => filled(name, 0)),
    ...["ssm_dt", "ssm_conv1d"].map(noBias),
    noGains("ssm_norm"),
  ],
  "granitehybrid-moe": [...ROUTING, zeroed("ffn_down_shexp")],
  granitemoe: [...ROUTING, setting("expert_weights_norm", false)],
  mixtral: [...ROUTING, setting("expert_weights_norm", false)],
  qwen3moe: [...ROUTING, setting("expert_weights_norm", false)],
  olmoe: [...ROUTING, setting("expert_weights_norm", true), ...HEAD_NORMS],
  lfm2moe: [...ROUTING, setting("expert_gating_func", 1), setting("expert_weights_norm", false), noBias("exp_probs_b")],
  "gpt-oss": [
    ...ROUTING,
    setting("attention.sliding_window", 21),
    filled("attn_sinks.weight", -100),
    ...["ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"].map(noBias),
  ],
  "gpt-oss-yarn": [setting("rope.scaling.yarn_truncate", true)],
  roberta: [zeroed("token_types"), zeroed("position_embd")],
  distilbert: [zeroed("position_embd")],
  mpnet: [zeroed("attn_rel_b")],
  "nomic-bert": [setting("rope.freq_base"), zeroed("token_types")],
  "nomic-bert-moe": [...ROUTING, setting("expert_weights_norm", true)],
  "modern-bert": [
    setting("attention.sliding_window", 18),
    setting("attention.sliding_window_pattern", 2),
    setting("rope.freq_base", float(500)),
    setting("rope.freq_base_swa", float(160000)),
  ],
  "gemma-embedding": [setting("attention.sliding_window", 26), noGains("dense_2"), noGains("dense_3")],
  "gemma-embedding2": [setting("attention.sliding_window", 26), zeroed("per_layer_model_proj"), noGains("post_norm")],
  "bert-mean": [setting("pooling_type", 2), zeroed("token_types"), zeroed("position_embd"), noBias("token_embd_norm")],
  "qwen3-last": [setting("pooling_type", 1)],
};

for (const [name, changes] of Object.entries(PECULIARITIES)) {
  const [distanceFrom, bound] =
    name in EMBEDDERS ? [cosineDistanceFrom, MAX_COSINE_DISTANCE] : [divergenceFrom, MAX_DIVERGENCE];
  for (const [description, change] of changes) {
    test(`${name} with ${description} is out of bounds`, async (t) => {
      const model = await loadFor(t, new Blob([writeGguf(change(MODELS[name]()))]));
      const distance = await distanceFrom(`${agreesWithLlamaCpp(name) ? "llama-cpp" : "publishers"}/${name}`, model);
      t.diagnostic(distance.toExponential(1));
      assert.ok(distance > bound, `it is only ${distance} away`);
    });
  }
}
