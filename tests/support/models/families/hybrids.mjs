// Families with recurrent layers among those that attend.

import { float } from "../gguf.mjs";
import { granite } from "./llama.mjs";
import * as part from "./parts.mjs";

const { blocks, floats, HEADS, KEY_HEADS, matrix, norm, omit, variant } = part;

const kernel = (name, length, channels) =>
  floats(`${name}.weight`, [length, channels], (random) => 0.6 * random.normal());

export function lfm2({ width, vocabSize }) {
  const keyHeads = [0, 0, KEY_HEADS, 0, KEY_HEADS, 0];
  const attention = [
    ...part.queriesKeysValues(width, width / HEADS),
    ...part.headNorms(width / HEADS),
    matrix("attn_output", width, width),
  ];
  const convolution = [
    matrix("shortconv.in_proj", width, 3 * width),
    kernel("shortconv.conv", 3, width),
    matrix("shortconv.out_proj", width, width, 0.5),
  ];
  return {
    architecture: "lfm2",
    settings: {
      ...part.decoderSettings(width, keyHeads.length),
      "attention.head_count_kv": keyHeads,
      "rope.freq_base": float(1e6),
      "shortconv.l_cache": 3,
      vocab_size: vocabSize,
    },
    tensors: [
      matrix("token_embd", width, vocabSize, 2),
      part.finalNorm("token_embd_norm", width),
      ...blocks(keyHeads.length, (layer) => [
        norm("attn_norm", width),
        ...(keyHeads[layer] > 0 ? attention : convolution),
        norm("ffn_norm", width),
        ...part.gatedFeedForward(width),
      ]),
    ],
  };
}

/** Its third layer is global, and its fifth has a window. */
export const lfm3 = variant(lfm2, ({ width }) => ({
  architecture: "lfm3",
  settings: {
    "attention.sliding_window": 20,
    "attention.sliding_window_pattern": [false, false, false, false, true, false],
    "rope.freq_base_swa": float(2000),
    "shortconv.l_cache": 7,
  },
  without: /token_embd_norm|shortconv\.conv/,
  tensors: [
    part.finalNorm("output_norm", width),
    floats("rope_freqs.weight", [width / HEADS / 2], (_, pair) => (pair < width / HEADS / 4 ? 1 : 1e30)),
    ...blocks(6, (layer) => [
      ...["post_attention_norm", "post_ffw_norm"].map((name) => norm(name, width, 0.5)),
      [2, 4].includes(layer) ? matrix("attn_gate", width, HEADS, 2) : kernel("shortconv.conv", 7, width),
    ]),
  ],
}));

/** Like Granite 4.0-H: no RoPE, and Mamba 2 in all layers but one. */
export const graniteHybrid = variant(granite, ({ width }) => {
  const [heads, inner, stateSize] = [8, 2 * width, 16];
  const mamba = [
    matrix("ssm_in", width, 2 * inner + 2 * stateSize + heads),
    ...part.biased(kernel("ssm_conv1d", 4, inner + 2 * stateSize)),
    floats("ssm_dt.bias", [heads], (random) => random.normal() - 1),
    floats("ssm_a", [1, heads], (random, head) => -(0.5 + random.float()) / 2 ** head),
    floats("ssm_d", [1, heads], (random) => 1 + random.normal()),
    floats("ssm_norm.weight", [inner, 1], (random) => 1 + 0.3 * random.normal()),
    matrix("ssm_out", inner, width),
  ];
  const third = [norm("attn_norm", width), norm("ffn_norm", width), ...part.gatedFeedForward(width)];
  return {
    architecture: "granitehybrid",
    settings: {
      block_count: 3,
      "attention.head_count_kv": [0, KEY_HEADS, 0],
      "rope.scaling.finetuned": false,
      "ssm.conv_kernel": 4,
      "ssm.inner_size": inner,
      "ssm.state_size": stateSize,
      "ssm.time_step_rank": heads,
      "ssm.group_count": 1,
    },
    without: /^blk\.0\.attn_(q|k|v|output)\./,
    tensors: blocks(3, (layer) => [mamba, [], [...mamba, ...third]][layer]),
  };
});

/** `predictors` is the number of trailing blocks that only predict further tokens. */
function qwen35Of({ width, vocabSize }, { layers, interval, valueHeads, predictors }) {
  const [headSize, stateSize] = [width / 2, width / 4];
  const [keys, values] = [KEY_HEADS * stateSize, valueHeads * stateSize];
  const attention = [
    matrix("attn_q", width, 2 * HEADS * headSize, 1.5),
    ...omit(part.queriesKeysValues(width, headSize), /attn_q/),
    ...part.headNorms(headSize),
    matrix("attn_output", HEADS * headSize, width, 2),
  ];
  const deltaNet = [
    matrix("attn_qkv", width, 2 * keys + values),
    matrix("attn_gate", width, values),
    kernel("ssm_conv1d", 4, 2 * keys + values),
    matrix("ssm_alpha", width, valueHeads),
    matrix("ssm_beta", width, valueHeads),
    floats("ssm_dt.bias", [valueHeads], (random) => random.normal() - 1),
    // Some heads forget within a few tokens, and others remember for hundreds.
    floats("ssm_a", [valueHeads], (random, head) => -(0.5 + random.float()) / 4 ** head),
    norm("ssm_norm", stateSize),
    matrix("ssm_out", values, width, 0.5),
  ];
  const predictor = [
    matrix("nextn.eh_proj", 2 * width, width),
    ...["enorm", "hnorm", "shared_head_norm"].map((name) => norm(`nextn.${name}`, width)),
  ];
  const pairs = headSize / 4;
  return {
    architecture: "qwen35",
    settings: {
      ...part.decoderSettings(width, layers + predictors),
      ...part.headSizes(headSize),
      "rope.freq_base": float(1e4),
      "rope.dimension_count": 2 * pairs,
      "rope.dimension_sections": [Math.ceil(pairs / 3), Math.round(pairs / 3), Math.floor(pairs / 3), 0],
      "ssm.conv_kernel": 4,
      "ssm.state_size": stateSize,
      "ssm.group_count": KEY_HEADS,
      "ssm.time_step_rank": valueHeads,
      "ssm.inner_size": values,
      full_attention_interval: interval,
      nextn_predict_layers: predictors || undefined,
    },
    tensors: [
      matrix("token_embd", width, vocabSize, 2),
      ...blocks(layers + predictors, (layer) => [
        norm("attn_norm", width),
        ...(layer >= layers || (layer + 1) % interval === 0 ? attention : deltaNet),
        norm("post_attention_norm", width),
        ...part.gatedFeedForward(width),
        ...(layer >= layers ? predictor : []),
      ]),
      part.finalNorm("output_norm", width),
    ],
  };
}

export const qwen35 = (sizes) => qwen35Of(sizes, { layers: 4, interval: 4, valueHeads: 2 * KEY_HEADS, predictors: 0 });

export const qwen35WithPredictor = (sizes) =>
  qwen35Of(sizes, { layers: 4, interval: 2, valueHeads: KEY_HEADS, predictors: 1 });
