// As hub-models.test.mjs, but 4.3 GB to download, so CI leaves it out. Run it with `node --test`.

import { test } from "node:test";
import {
  cosineDistance,
  embeddingsOf,
  labelsOf,
  logitsOf,
  meanDivergence,
  scoreGap,
  scoresOf,
} from "../support/answers/measures.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { freshRow } from "../support/decoding.mjs";
import { sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import * as hub from "./support/hub-models.mjs";

const { EXPERTS, EXPERTS_STRIDE, EXPERTS_TEXT, recorded } = hub;
const load = (t, repo) => loadFor(t, `hf:${repo}`, { cache: false, quantize: "none", threads: 2 });
const lastRow = async (model) => [await freshRow(model, hub.PYTHIA_TOKENS)];

for (const [repo, ask, distance, limit] of [
  // Its attention scores reach 170,000, so keys in F16 cost it more than any other model.
  [hub.PYTHIA, lastRow, meanDivergence, 1e-3],
  [hub.MODERN_BERT, (model) => embeddingsOf(model, hub.TEXTS), cosineDistance, 1e-4],
  [hub.MULTILINGUAL_RERANKER, (model) => scoresOf(model, hub.TEN_SCRIPTS), scoreGap, 0.01],
  [hub.ENTAILMENT, (model) => labelsOf(model, hub.REVIEWS), meanDivergence, 1e-4],
]) {
  test(`${repo} gives transformers' answers`, async (t) => {
    const actual = await ask(await load(t, repo));
    assertUnder(t, distance.name, distance(recorded(repo, actual.length), actual), limit);
  });
}

test("Granite's experts give transformers' logits", async (t) => {
  const model = await load(t, EXPERTS);
  const actual = await logitsOf(
    model,
    await model.tokenize(EXPERTS_TEXT),
    (position) => position % EXPERTS_STRIDE === 0,
  );
  // The last hidden states are recorded. Granite ties its embeddings, and divides its logits by 6.
  const [{ vocabSize, embeddingSize }, states] = [model.info, recorded(EXPERTS, actual.length)];
  const expected = states.map(() => new Float32Array(vocabSize));
  for (let token = 0; token < vocabSize; token++) {
    const row = await model.tokenEmbeddings([token]);
    states.forEach((state, nth) => (expected[nth][token] = sum(times(embeddingSize, (at) => row[at] * state[at])) / 6));
  }
  assertUnder(t, `over ${actual.length} rows, mean KL`, meanDivergence(expected, actual), 1e-4);
});
