// Mixtures of experts.

import { float } from "../gguf.mjs";
import { graniteHybrid, lfm2 } from "./hybrids.mjs";
import { granite, llama, qwen3, wholeNorms } from "./llama.mjs";
import * as part from "./parts.mjs";

const { biased, blocks, experts, expertSettings, floats, HEADS, matrix, norm, variant } = part;

const DENSE = /ffn_(gate|up|down)\./;

/** A family with experts in place of its feed-forward networks, and with whatever `more` gives for each layer. */
const withExperts = (family, architecture, count, used, more = () => []) =>
  variant(family, ({ width }, { settings }) => ({
    architecture,
    settings: { ...expertSettings(width, count, used), feed_forward_length: width },
    without: DENSE,
    tensors: blocks(settings.block_count, () => [...experts(width, count), ...more(width)]),
  }));

const untied = (family) =>
  variant(family, ({ width, vocabSize }) => ({ tensors: [matrix("output", width, vocabSize, 2)] }));

export const mixtral = withExperts(llama, "llama", 4, 2);
export const qwen3Moe = withExperts(qwen3, "qwen3moe", 6, 3);
export const graniteMoe = withExperts(granite, "granitemoe", 8, 3);

const sharedExpert = (width) =>
  part.gatedFeedForward(width).map((tensor) => ({ ...tensor, name: tensor.name.replace(".", "_shexp.") }));

export const graniteHybridMoe = variant(
  withExperts(graniteHybrid, "granitehybrid", 4, 2, sharedExpert),
  ({ width }) => ({
    settings: { expert_shared_feed_forward_length: 2 * width },
  }),
);

/** llama.cpp runs it only with as many key heads as query heads. */
export const olmoe = variant(
  untied(withExperts(llama, "olmoe", 6, 3, (width) => wholeNorms(width, HEADS))),
  ({ width }) => ({
    settings: { "attention.head_count_kv": HEADS },
    without: /attn_[qkv]\./,
    tensors: blocks(2, () => part.queriesKeysValues(width, width / HEADS, HEADS)),
  }),
);

/** Its first two layers are dense. */
export const lfm2Moe = variant(lfm2, ({ width }) => ({
  architecture: "lfm2moe",
  settings: { ...expertSettings(width, 5, 2), leading_dense_block_count: 2, expert_gating_func: 2 },
  without: /^blk\.[2-5]\.ffn_(gate|up|down)/,
  tensors: blocks(6, (layer) => (layer < 2 ? [] : [...experts(width, 5), part.bias("exp_probs_b", 5)])),
}));

/** The experts' inputs are large enough for the clamps to matter. */
export const gptOss = variant(untied(llama), ({ width }) => {
  const matrices = [
    matrix("ffn_gate", width, width, 4),
    matrix("ffn_up", width, width, 4),
    matrix("ffn_down", width, width, 0.1),
  ];
  const [router, ...stacks] = experts(width, 6, matrices);
  const biasOf = ({ name, shape }) =>
    floats(name.replace("weight", "bias"), shape.slice(1), (random) => 0.3 * random.normal());
  return {
    architecture: "gpt-oss",
    settings: {
      ...expertSettings(width, 6, 2),
      ...part.headSizes(width / HEADS),
      feed_forward_length: width,
      "attention.sliding_window": 20,
    },
    without: /blk\./,
    tensors: blocks(2, () => [
      ...["attn_norm", "post_attention_norm"].map((name) => norm(name, width)),
      ...biased(...part.queriesKeysValues(width, width / HEADS), matrix("attn_output", width, width), router),
      floats("attn_sinks.weight", [HEADS], (random) => 3 + random.normal()),
      ...stacks.flatMap((stack) => [stack, biasOf(stack)]),
    ]),
  };
});

/** The publisher does not round the ends of YaRN's ramp, and llama.cpp does. */
export const gptOssYarn = variant(gptOss, () => ({
  settings: {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": float(4),
    "rope.scaling.original_context_length": 256,
  },
}));
