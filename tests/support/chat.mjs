// Requests, models and expected replies for the tests of chat.

import { Batch } from "weft-llm";
import { familyFile } from "./models/tiny-families.mjs";
import { untiedFile } from "./models/tiny-model.mjs";
import { seeded } from "./random.mjs";

export const END = 257;

/** A model that can rewind, and one of each recurrent kind, which cannot. */
export const FILES = { llama: untiedFile, lfm2: () => familyFile("lfm2"), qwen35: () => familyFile("qwen35") };

/** The chain that llama.cpp's server runs when a request says nothing. */
export const defaultChain = (seed) => [
  { type: "top-k", k: 40 },
  { type: "top-p", p: 0.95 },
  { type: "min-p", p: 0.05 },
  { type: "temperature", value: 0.8 },
  { type: "dist", seed },
];

export const NO_END = { type: "logit-bias", bias: { [END]: -Infinity } };

/** A `logit_bias` that leaves only these characters' bytes. */
export const only = (characters) => Object.fromEntries(Array.from(Buffer.from(characters), (byte) => [byte, 100]));

/** Capitals, which the tiny vocabulary never merges: one token each. */
export function capitals(length, seed = 0) {
  const random = seeded(seed);
  return Array.from({ length }, () => String.fromCharCode(65 + random.int(26))).join("");
}

export const user = (content) => ({ role: "user", content });

export const idsOf = (choice) => choice.logprobs.content.map(({ id }) => id);

export async function all(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

/**
 * The token that plain decoding draws after each prefix of `reply`. If those tokens are the reply, plain decoding would
 * have generated it too.
 */
export async function drawsAlong(model, prompt, chain, reply) {
  const context = await model.createContext({ samplers: { 0: chain } });
  const outputs = await context.decode(Batch.from([...prompt, ...reply], { logits: "all" }));
  await context.dispose();
  return reply.map((_, index) => outputs.getSampledTokenIth(prompt.length - 1 + index));
}

/** The raw rows that predict each token of `reply`. */
export async function rowsBefore(model, prompt, reply) {
  const context = await model.createContext();
  const outputs = await context.decode(Batch.from([...prompt, ...reply], { logits: "all" }));
  await context.dispose();
  return reply.map((_, index) => outputs.getLogitsIth(prompt.length - 1 + index));
}

/** Makes requests while the worker is busy with something else, so that it finds them all waiting. */
export function atOnce(model, requests) {
  // A longer text would go to the text worker, and leave the model's idle.
  const busy = Promise.all(Array.from({ length: 8 }, () => model.tokenize("the".repeat(21_000))));
  return Promise.all([busy, ...requests.map((request) => model.chat.completions.create(request))]).then(
    ([, ...replies]) => replies,
  );
}
