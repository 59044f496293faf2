// Gemma 1 to 4, and their embedders.

import { times } from "../../numbers.mjs";
import { float } from "../gguf.mjs";
import * as part from "./parts.mjs";

const { blocks, floats, HEADS, KEY_HEADS, matrix, norm, omit, variant } = part;

const WINDOW = 24;

const layerNorms = (width) =>
  ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"].map((name) => norm(name, width));

const gemma3Of =
  (layers, headNormGain) =>
  ({ width, vocabSize }) => {
    const headSize = width / 2;
    return {
      architecture: "gemma3",
      settings: {
        ...part.decoderSettings(width, layers),
        ...part.headSizes(headSize),
        "rope.freq_base": float(1e6),
        "attention.sliding_window": WINDOW,
      },
      tensors: [
        matrix("token_embd", width, vocabSize, 2),
        ...blocks(layers, () => [
          ...layerNorms(width),
          ...part.queriesKeysValues(width, headSize),
          ...part.headNorms(headSize, headNormGain),
          matrix("attn_output", HEADS * headSize, width),
          ...part.gatedFeedForward(width),
        ]),
        part.finalNorm("output_norm", width),
      ],
    };
  };

export const gemma3 = variant(gemma3Of(7), () => ({
  settings: {
    "rope.scaling.type": "linear",
    "rope.scaling.factor": float(8),
    "rope.freq_base_swa": float(2000),
    final_logit_softcapping: float(6),
  },
}));

/** Like Gemma 3 270M and 1B: no scaling, no cap, and the default base in windowed layers. */
export const gemma3Plain = gemma3Of(6);

/** Gemma 3 27B scales its attention scores differently, and llama.cpp recognises it by its 62 layers. */
export const gemma3Deep = gemma3Of(62, 0.7);

/** Each of `layers` is { windowed, keyHeads, feedForward }. */
function gemma4Of({ width, vocabSize }, layers) {
  const [windowedSize, globalSize] = [width / 4, width / 2];
  return {
    architecture: "gemma4",
    settings: {
      ...part.decoderSettings(width, layers.length),
      ...part.headSizes(globalSize),
      ...part.headSizes(windowedSize, "_swa"),
      "rope.freq_base": float(1e6),
      "rope.freq_base_swa": float(2000),
      "rope.dimension_count": globalSize,
      "rope.dimension_count_swa": windowedSize,
      "attention.sliding_window": WINDOW,
      "attention.sliding_window_pattern": layers.map(({ windowed }) => windowed),
      "attention.shared_kv_layers": 0,
      embedding_length_per_layer_input: 0,
      final_logit_softcapping: float(6),
    },
    tensors: [
      matrix("token_embd", width, vocabSize, 2),
      floats("rope_freqs.weight", [globalSize / 2], (_, pair) => (pair < globalSize / 8 ? 1 : 1e30)),
      ...blocks(layers.length, (layer) => {
        const { windowed, keyHeads, feedForward } = layers[layer];
        const headSize = windowed ? windowedSize : globalSize;
        return [
          ...layerNorms(width),
          ...part.queriesKeysValues(width, headSize, keyHeads),
          ...part.headNorms(headSize, 0.6),
          matrix("attn_output", HEADS * headSize, width),
          ...part.gatedFeedForward(width, feedForward),
          floats("layer_output_scale.weight", [1], (random) => 0.6 + 0.3 * random.float()),
        ];
      }),
      part.finalNorm("output_norm", width),
    ],
  };
}

/**
 * Like Gemma 4 E2B: the last layers share keys and values and have wider networks, and each layer has its own
 * embeddings.
 */
export function gemma4(sizes) {
  const { width, vocabSize } = sizes;
  const layers = times(9, (layer) => ({ windowed: layer % 3 < 2, feedForward: (layer < 6 ? 1 : 2) * width }));
  const { settings, tensors, ...model } = gemma4Of(sizes, layers);
  const own = 32;
  return {
    ...model,
    settings: {
      ...settings,
      feed_forward_length: layers.map(({ feedForward }) => feedForward),
      "attention.shared_kv_layers": 3,
      embedding_length_per_layer_input: own,
    },
    tensors: [
      ...tensors,
      matrix("per_layer_token_embd", own * layers.length, vocabSize, 3),
      matrix("per_layer_model_proj", width, own * layers.length),
      norm("per_layer_proj_norm", own),
      ...blocks(layers.length, () => [
        matrix("inp_gate", width, own),
        matrix("proj", own, width),
        norm("post_norm", width),
      ]),
    ],
  };
}

/** Some files leave out the tensors that the sharing layers never read. */
export function gemma4Pruned(sizes) {
  const model = gemma4(sizes);
  return { ...model, tensors: omit(model.tensors, /^blk\.[678]\.attn_(k|v|k_norm)\./) };
}

/** Like Gemma 4 31B: global layers have fewer key heads, and their keys serve as values. */
export function gemma4KeysAsValues(sizes) {
  const layers = times(4, (layer) => ({ windowed: layer % 2 === 0, keyHeads: layer % 2 === 0 ? KEY_HEADS : 1 }));
  const model = gemma4Of(sizes, layers);
  return {
    ...model,
    settings: { ...model.settings, "attention.head_count_kv": layers.map(({ keyHeads }) => keyHeads) },
    tensors: omit(model.tensors, /^blk\.[13]\.attn_v\./),
  };
}

export const gemma = variant(gemma3Of(2), () => ({
  architecture: "gemma",
  settings: { "rope.freq_base": undefined, "attention.sliding_window": undefined },
  without: /post_|_[qk]_norm/,
}));

export const gemma2 = variant(gemma3Of(4), () => ({
  architecture: "gemma2",
  settings: { "rope.freq_base": undefined, attn_logit_softcapping: 3.5, final_logit_softcapping: 6.5 },
  without: /_[qk]_norm/,
}));

/** EmbeddingGemma, with its two Dense modules. */
export const gemmaEmbedding = variant(gemma3Of(6), ({ width }) => ({
  architecture: "gemma-embedding",
  settings: {
    pooling_type: 1,
    ...{ dense_2_feat_in: width, dense_2_feat_out: 2 * width, dense_3_feat_in: 2 * width, dense_3_feat_out: width },
  },
  tensors: [matrix("dense_2", width, 2 * width), matrix("dense_3", 2 * width, width)],
}));

export const gemmaEmbedding2 = variant(
  (sizes) =>
    gemma4Of(
      sizes,
      times(4, (layer) => ({ windowed: layer % 2 === 0, keyHeads: layer % 2 === 0 ? KEY_HEADS : 1 })),
    ),
  ({ width }) => ({
    architecture: "gemma-embedding2",
    settings: {
      "attention.head_count_kv": [KEY_HEADS, 1, KEY_HEADS, 1],
      "attention.causal": false,
      "attention.shared_kv_layers": undefined,
      final_logit_softcapping: undefined,
      embedding_length_per_layer_input: 32,
      embedding_length_out: 96,
      pooling_type: 1,
    },
    without: /rope_freqs/,
    tensors: [
      matrix("per_layer_model_proj", width, 4 * 32),
      norm("per_layer_proj_norm", 32),
      ...blocks(4, () => [matrix("inp_gate", width, 32), matrix("proj", 32, width), norm("post_norm", width)]),
      matrix("output", width, 96),
    ],
  }),
);
