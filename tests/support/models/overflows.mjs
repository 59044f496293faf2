// Models with finite weights that overflow after the tokens 7 and 8, each in another place.

import { FAMILIES } from "./tiny-families.mjs";

const WIDTH = 64;
const HUGE = 3e38;

/** A builder for a family's model in which a part of each named tensor is filled with one value. */
export const filled = (family, changes) => () => {
  const model = FAMILIES[family]();
  for (const [name, change] of Object.entries(changes)) {
    model.tensors.find((tensor) => tensor.name === `${name}.weight`).data.fill(...change);
  }
  return model;
};
export const row = (token) => [HUGE, token * WIDTH, (token + 1) * WIDTH];

export const OVERFLOWS = {
  "one logit": filled("qwen2", { output: row(150) }),
  "the last logit": filled("qwen2", { output: row(300) }),
  "a logit under a cap": filled("gemma3", { token_embd: row(150) }),
  "the final norm": filled("llama", { output_norm: [HUGE, WIDTH / 2] }),
  "the values": filled("llama", { "blk.1.attn_v": [HUGE, 0, WIDTH] }),
};
