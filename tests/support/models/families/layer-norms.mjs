// Decoders with LayerNorm and RoPE: GPT-NeoX and its kin.

import { float } from "../gguf.mjs";
import { table } from "./learned-positions.mjs";
import * as part from "./parts.mjs";

const { biased, blocks, HEADS, KEY_HEADS, matrix, norm, variant } = part;

/** `layer` gives a layer's tensors, but for its first norm. */
const family =
  (architecture, layer, settings) =>
  ({ width, vocabSize }) => ({
    architecture,
    settings: { ...part.commonSettings(width, 2), "attention.layer_norm_epsilon": 1e-5, ...settings(width / HEADS) },
    tensors: [
      table("token_embd", width, vocabSize),
      ...blocks(2, () => [...biased(norm("attn_norm", width)), ...layer(width)]),
      ...biased(part.finalNorm("output_norm", width)),
      matrix("output", width, vocabSize, 2),
    ],
  });

const rest = (width) =>
  biased(matrix("attn_output", width, width), matrix("ffn_up", width, 2 * width), matrix("ffn_down", 2 * width, width));
const projections = (width, keyHeads) => biased(...part.queriesKeysValues(width, width / HEADS, keyHeads));
const secondNorm = (width) => biased(norm("ffn_norm", width));

export const gptNeoX = family(
  "gptneox",
  (width) => [...biased(matrix("attn_qkv", width, 3 * width, 1.4)), ...secondNorm(width), ...rest(width)],
  (headSize) => ({ "rope.dimension_count": headSize / 4, use_parallel_residual: true }),
);

export const gptNeoXSequential = variant(gptNeoX, () => ({ settings: { use_parallel_residual: false } }));

export const phi2 = variant(
  family(
    "phi2",
    (width) => [...projections(width, HEADS), ...rest(width)],
    (headSize) => ({ "rope.dimension_count": headSize / 2 }),
  ),
  ({ vocabSize }) => ({ tensors: [part.bias("output", vocabSize)] }),
);

export const stableLm = family(
  "stablelm",
  (width) => [
    ...projections(width, HEADS),
    matrix("attn_output", width, width),
    ...secondNorm(width),
    ...part.gatedFeedForward(width),
  ],
  (headSize) => ({ "rope.dimension_count": headSize / 4, use_parallel_residual: true }),
);

export const stableLmParallel = variant(stableLm, () => ({ without: /ffn_norm/ }));

export const starCoder2 = family(
  "starcoder2",
  (width) => [...projections(width, KEY_HEADS), ...secondNorm(width), ...rest(width)],
  () => ({ "attention.head_count_kv": KEY_HEADS, "rope.freq_base": float(5000) }),
);
