// Llama, and the families that differ from it only a little.

import { times } from "../../numbers.mjs";
import { float } from "../gguf.mjs";
import * as part from "./parts.mjs";

const { biased, biasOf, blocks, floats, HEADS, KEY_HEADS, matrix, norm, omit, variant } = part;

/** `attention` replaces each layer's query, key and value matrices. */
export function llamaTensors({ width, vocabSize, layers, heads = HEADS, headSize = width / heads, ...layer }) {
  return [
    matrix("token_embd", width, vocabSize, 2),
    ...blocks(layers, () => [
      norm("attn_norm", width),
      ...(layer.attention ?? part.queriesKeysValues(width, headSize, layer.keyHeads, heads)),
      matrix("attn_output", heads * headSize, width),
      norm("ffn_norm", width),
      ...part.gatedFeedForward(width, layer.feedForward),
    ]),
    part.finalNorm("output_norm", width),
  ];
}

function llamaLike(architecture, sizes, { layers = 2, headSize, attention } = {}) {
  return {
    architecture,
    settings: { ...part.decoderSettings(sizes.width, layers), "rope.freq_base": float(5000) },
    tensors: llamaTensors({ ...sizes, layers, headSize, attention }),
  };
}

const fusedAttention = (width) => matrix("attn_qkv", width, (width / HEADS) * (HEADS + 2 * KEY_HEADS), 1.5);

export const llama = (sizes) => llamaLike("llama", sizes);

/** As in Llama 3.1, RoPE's high frequencies are left alone, and the low ones are lowered further. */
export const llamaRopeFactors = variant(llama, ({ width }) => ({
  tensors: [floats("rope_freqs.weight", [width / HEADS / 2], (_, pair) => Math.min(Math.max(1.5 * pair - 1, 1), 8))],
}));

export const llamaLinear = variant(llama, () => ({
  settings: { "rope.scaling.type": "linear", "rope.scaling.factor": float(4) },
}));

export const llamaYarn = variant(llama, () => ({
  settings: {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": float(4),
    "rope.scaling.original_context_length": 640,
    context_length: 2560,
  },
}));

export const llamaBiases = variant(llama, ({ width, vocabSize }, { tensors }) => ({
  tensors: [
    ...tensors.filter(({ name, gain }) => gain && name.startsWith("blk.")).map(biasOf),
    matrix("output", width, vocabSize, 2),
  ],
}));

export const llamaFused = (sizes) => llamaLike("llama", sizes, { attention: biased(fusedAttention(sizes.width)) });

export function qwen2(sizes) {
  const { width, vocabSize } = sizes;
  const model = llamaLike("qwen2", sizes, { attention: biased(...part.queriesKeysValues(width, width / HEADS)) });
  return { ...model, tensors: [...model.tensors, ...biased(matrix("output", width, vocabSize, 2))] };
}

export function qwen3(sizes, layers) {
  const headSize = sizes.width / 2;
  const attention = [...part.queriesKeysValues(sizes.width, headSize), ...part.headNorms(headSize)];
  const model = llamaLike("qwen3", sizes, { headSize, attention, layers });
  return { ...model, settings: { ...model.settings, ...part.headSizes(headSize) } };
}

/** Its first two layers take in further parts of a picture's vectors. llama.cpp needs a layer after those. */
export const qwen3vl = variant(
  (sizes) => qwen3(sizes, 3),
  () => ({ architecture: "qwen3vl", settings: { "rope.dimension_sections": [6, 5, 5, 0], n_deepstack_layers: 2 } }),
);

export const smollm3 = (sizes) => llamaLike("smollm3", sizes, { layers: 5 });

export const granite = variant(
  (sizes) => llamaLike("granite", sizes),
  ({ width }) => ({
    settings: {
      embedding_scale: float(3),
      residual_scale: 0.6,
      logit_scale: 1.25,
      "attention.scale": 0.6 / Math.sqrt(width / HEADS),
    },
  }),
);

/** Granite 4's dense models are converted as hybrids that have no recurrent layer and no expert. */
export const graniteWithoutRope = variant(granite, () => ({
  settings: {
    "rope.scaling.finetuned": false,
    "attention.head_count_kv": times(2, () => KEY_HEADS),
    expert_count: 0,
    expert_used_count: 0,
  },
}));

export function phi3(sizes) {
  const { width, vocabSize } = sizes;
  const model = llamaLike("phi3", sizes, { attention: [fusedAttention(width)] });
  return {
    ...model,
    settings: {
      ...model.settings,
      "rope.dimension_count": width / HEADS / 2,
      "rope.scaling.original_context_length": 1024,
      "attention.sliding_window": 16,
    },
    tensors: [
      ...omit(model.tensors, /ffn_(gate|up)/),
      ...blocks(2, () => [matrix("ffn_up", width, 4 * width)]),
      matrix("output", width, vocabSize, 2),
    ],
  };
}

/** The long factors apply to sequences longer than `originalContext`. */
export const phi3LongRope = (originalContext) =>
  variant(phi3, ({ width }) => ({
    settings: {
      context_length: 8192,
      "rope.scaling.original_context_length": originalContext,
      "rope.scaling.attn_factor": 1.19,
    },
    tensors: [
      floats("rope_factors_long.weight", [width / HEADS / 4], (_, pair) => 1.1 + 3 * pair),
      floats("rope_factors_short.weight", [width / HEADS / 4], (_, pair) => 1 + 0.3 * pair),
    ],
  }));

/** As in Ministral 3, YaRN leaves the magnitudes alone, and queries grow past the original context. */
export const mistral3 = variant(llama, () => ({
  architecture: "mistral3",
  settings: {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": float(16),
    "rope.scaling.original_context_length": 64,
    "rope.scaling.yarn_log_multiplier": float(1),
    "attention.temperature_scale": 0.3,
  },
}));

export const ernie = (sizes) => llamaLike("ernie4_5", sizes);

export const hunyuan = variant(qwen3, () => ({ architecture: "hunyuan-dense" }));

const POST_NORMS = ["post_attention_norm", "post_ffw_norm"];

export const exaone4 = variant(llama, ({ width, vocabSize }) => ({
  architecture: "exaone4",
  without: /\.(attn|ffn)_norm|token_embd/,
  tensors: [
    // Nothing normalises these before the first layer.
    matrix("token_embd", width, vocabSize, 4),
    ...blocks(2, () => [...part.headNorms(width / HEADS), ...POST_NORMS.map((name) => norm(name, width, 0.6))]),
  ],
}));

/** One norm over the queries of all heads, and one over their keys. */
export const wholeNorms = (width, keyHeads = KEY_HEADS) => [
  norm("attn_q_norm", width, 1.3),
  norm("attn_k_norm", (width / HEADS) * keyHeads, 1.3),
];

export const olmo2 = variant(llama, ({ width, vocabSize }) => ({
  architecture: "olmo2",
  without: /\.(attn|ffn)_norm/,
  tensors: [
    ...blocks(2, () => [...wholeNorms(width), ...POST_NORMS.map((name) => norm(name, width, 0.6))]),
    matrix("output", width, vocabSize, 2),
  ],
}));
