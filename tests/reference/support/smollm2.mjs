// What the real SmolLM2-135M is asked about its insides, and a seeded adapter for it.

import { ALPHA, inCheckpointOrder, loraGguf, peftFiles, seededPair } from "../../support/models/adapters.mjs";

export const SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const [WIDTH, LAYERS] = [576, 30];

/** "The weft runs across the warp, and the shuttle carries it from side to" */
export const SMOL_TOKENS = [504, 392, 926, 7313, 1699, 260, 32199, 28, 284, 260, 23245, 11046, 357, 429, 2103, 288];
export const SMOL_POSITIONS = [0, SMOL_TOKENS.length - 1];
/** The logits after the last token are recorded, of which KL takes all. */
export const [INSIDES, ADAPTED] = ["insides", "adapted"].map((kind) => `${SMOLLM2}-${kind}`);

const SHAPES = {
  ...{ attn_q: [WIDTH, WIDTH], attn_k: [WIDTH, 192], attn_v: [WIDTH, 192], attn_output: [WIDTH, WIDTH] },
  ...{ ffn_gate: [WIDTH, 1536], ffn_up: [WIDTH, 1536], ffn_down: [1536, WIDTH] },
};

/** An adapter of rank 16 on all matrices, in both formats. */
export function smolAdapter() {
  const pairs = [...Array(LAYERS).keys()].flatMap((layer) =>
    Object.entries(SHAPES).map(([module, shape]) =>
      seededPair(`blk.${layer}.${module}`, shape, { rank: 16, size: 8 / ALPHA }),
    ),
  );
  const metadata = {
    "general.architecture": "llama",
    "llama.embedding_length": WIDTH,
    "llama.attention.head_count": 9,
    "tokenizer.ggml.tokens": [],
  };
  return {
    lora: loraGguf("llama", pairs),
    peft: peftFiles(inCheckpointOrder("llama", { metadata, tensors: [] }, pairs)),
  };
}
