// Real models whose weights make their replies easy to check.

import { asUpload } from "../support/browser/site.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

const WIDTH = 128;
const [NEWLINE, END_OF_TURN, FIRST_FREE] = [10, 257, 271];
const TAGS = ["<think>", "</think>"];
const USER_DEFINED = 4;

/**
 * Each of `pieces` is one token. The layers add nothing, so a token's embedding alone picks the next: the prompt's last
 * line break leads to the first piece, and the last piece ends the turn or, with `endless`, leads to the first again.
 * `doubts` maps the index of a piece to its probability, and the rest goes to a token "!".
 */
export function parrot(pieces, { endless = false, doubts = {}, name = "parrot.gguf", ...options } = {}) {
  const vocabSize = FIRST_FREE + pieces.length;
  const { metadata, tensors } = tinyModel({ width: WIDTH, layers: 1, vocabSize, tied: false, ...options });
  const tokens = metadata["tokenizer.ggml.tokens"];
  pieces.forEach((piece, index) => {
    tokens[FIRST_FREE + index] = Array.from(Buffer.from(piece), (byte) => tokens[byte]).join("");
    if (TAGS.includes(piece)) metadata["tokenizer.ggml.token_type"][FIRST_FREE + index] = USER_DEFINED;
  });
  if (pieces.includes(TAGS[0])) metadata["tokenizer.chat_template"] += `{# ${TAGS.join("")} #}`;

  const data = (name) => tensors.find((tensor) => tensor.name === `${name}.weight`).data;
  for (const name of ["blk.0.attn_output", "blk.0.ffn_down", "output"]) data(name).fill(0);
  data("output_norm").fill(1);

  // Each token of the chain has an axis to itself, which the final norm stretches to the square root of the width.
  const chain = [NEWLINE, ...pieces.map((_, index) => FIRST_FREE + index)];
  chain.forEach((token, axis) => {
    data("token_embd").fill(0, token * WIDTH, (token + 1) * WIDTH)[token * WIDTH + axis] = 100;
    const favour = (next, share) => (data("output")[next * WIDTH + axis] = (40 + Math.log(share)) / Math.sqrt(WIDTH));
    favour(chain[axis + 1] ?? (endless ? chain[1] : END_OF_TURN), doubts[axis] ?? 1);
    if (axis in doubts) favour("!".charCodeAt(0), 1 - doubts[axis]);
  });
  return asUpload({ metadata, tensors }, name);
}

/** Makes a model choose among the letters a to z, which Markdown and UTF-8 leave as they are. */
export function lettersOnly(model = tinyModel({ tied: false })) {
  const find = (name) => model.tensors.find((tensor) => tensor.name === `${name}.weight`);
  if (!find("output")) model.tensors.push({ ...structuredClone(find("token_embd")), name: "output.weight" });
  const { data, shape } = find("output");
  data.fill(0, 0, 97 * shape[0]).fill(0, 123 * shape[0]);
  return asUpload(model);
}

/** Serves a model under its name to all tabs, so that it is stored and comes back after a reload. */
export const serve = (page, { name, buffer }) =>
  page.context().route(`**/${name}*`, (route) => route.fulfill({ body: buffer }));
