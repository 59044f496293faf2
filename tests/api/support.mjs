import assert from "node:assert/strict";
import { Batch, loadModel, WeftError } from "weft-llm";
import { seeded } from "../support/random.mjs";
import { tinyFile } from "../support/tiny-model.mjs";

/** With tied embeddings, a random model would mostly repeat its last token. */
export const untiedFile = (options) => tinyFile({ tied: false, ...options });

export const loadTiny = (options) => loadModel(untiedFile(options), { threads: 1 });

export const times = (length, make) => Array.from({ length }, (_, index) => make(index));

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function someTokens(length, seed = 0) {
  const random = seeded(seed);
  return times(length, () => random.int(256));
}

export function logSoftmax(logits) {
  const highest = logits.reduce((a, b) => Math.max(a, b));
  const offset = highest + Math.log(sum(Array.from(logits, (logit) => Math.exp(logit - highest))));
  return Array.from(logits, (logit) => logit - offset);
}

/** A row's tokens, likeliest first. */
export const ranked = (row) => [...row.keys()].sort((a, b) => row[b] - row[a] || a - b);

export function assertClose(actual, expected, tolerance = 1e-5) {
  assert.equal(actual.length, expected.length);
  expected.forEach((value, index) => {
    const close = Math.abs(actual[index] - value) <= tolerance * Math.max(1, Math.abs(value));
    assert.ok(close, `number ${index} is ${actual[index]}, and should be ${value}`);
  });
}

/** For `assert.throws` and `assert.rejects`. */
export function weftError(code, ...patterns) {
  return (error) => {
    assert.ok(error instanceof WeftError, `${error} is not a WeftError`);
    assert.equal(error.code, code, error.message);
    for (const pattern of patterns) assert.match(error.message, pattern);
    return true;
  };
}

/** The row that follows `tokens` in a context of their own. */
export async function freshRow(model, tokens, pos = 0) {
  const context = await model.createContext();
  const outputs = await context.decode(Batch.from(tokens, { pos }));
  await context.dispose();
  return outputs.getLogitsIth(-1);
}

/** Plain decoding: one sequence, one token at a time, up to and including an end token. */
export async function generate(model, prompt, chain, maxTokens) {
  const context = await model.createContext({ samplers: { 0: chain } });
  const tokens = [];
  while (tokens.length < maxTokens && !model.info.endTokens.includes(tokens.at(-1))) {
    const outputs = await context.decode(Batch.from(tokens.length > 0 ? tokens.slice(-1) : prompt));
    tokens.push(outputs.getSampledTokenIth(-1));
  }
  await context.dispose();
  return tokens;
}
