// Tiny GGUF files, and the checkpoints that they would have been converted from, against `transformers`, which ran those.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import {
  cosineDistanceFrom,
  divergenceFrom,
  labelDivergenceFrom,
  logitsOf,
  MAX_DIVERGENCE,
  tagDivergenceFrom,
} from "../support/answers/measures.mjs";
import { assertUnder, weftError } from "../support/assertions.mjs";
import { freshRow } from "../support/decoding.mjs";
import { asFiles } from "../support/files.mjs";
import { asCheckpoint } from "../support/models/as-checkpoint/index.mjs";
import { CLASSIFIERS, familyFile, PUBLISHED, PUBLISHED_EMBEDDERS, TAGGERS } from "../support/models/tiny-families.mjs";
import { someTokens } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

for (const [names, what, distanceFrom] of [
  [PUBLISHED, "mean KL", divergenceFrom],
  [PUBLISHED_EMBEDDERS, "1 − cosine", cosineDistanceFrom],
  [Object.keys(CLASSIFIERS), "mean KL", labelDivergenceFrom],
  [Object.keys(TAGGERS), "mean KL", tagDivergenceFrom],
]) {
  for (const name of names) {
    test(`${name} gives transformers' answers, from GGUF and from its checkpoint`, async (t) => {
      for (const source of [familyFile(name), asFiles(asCheckpoint(name))]) {
        const model = await loadFor(t, source, Array.isArray(source) ? { quantize: "none" } : {});
        assertUnder(t, what, await distanceFrom(`publishers/${name}`, model), MAX_DIVERGENCE);
      }
    });
  }
}

test("BERT has the exact GELU, which its GGUF files do not say", async (t) => {
  const model = await loadFor(t, familyFile("bert-gelu-tail"));
  assertUnder(t, "1 − cosine", await cosineDistanceFrom("publishers/bert-gelu-tail", model), 1e-5);
});

test("a Phi-3 of 4,096 tokens that states no window has the published one", async (t) => {
  const tokens = someTokens(2050);
  async function lastRow(window) {
    const metadata = { "phi3.context_length": 4096, "phi3.attention.sliding_window": window };
    return logitsOf(await loadFor(t, familyFile("phi3", { metadata })), tokens, (position) => position === 2049);
  }
  const [unstated, published, none] = await Promise.all([undefined, 2047, 0].map(lastRow));
  assert.deepEqual(unstated, published);
  assert.notDeepEqual(unstated, none);
});

test("learned positions cannot be shifted, and the sequence stays as it was", async (t) => {
  const model = await loadFor(t, familyFile("gpt2"));
  const context = await model.createContext();
  await context.decode(Batch.from([1, 2, 3]));
  await assert.rejects(context.memory.shift(0, 0, 3, 5), weftError("unsupported", /learned positions/));
  assert.deepEqual((await context.decode(Batch.from([4]))).getLogitsIth(-1), await freshRow(model, [1, 2, 3, 4]));
});
