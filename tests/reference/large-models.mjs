// As hub-models.test.mjs, but 2.7 GB to download, so CI leaves it out. Run it with `node --test`.

import { test } from "node:test";
import { logitsOf, meanDivergence } from "../support/answers/measures.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { EXPERTS, EXPERTS_STRIDE, EXPERTS_TEXT, recorded } from "./support/hub-models.mjs";

test("Granite's experts give transformers' logits", async (t) => {
  const model = await loadFor(t, `hf:${EXPERTS}`, { cache: false, quantize: "none", threads: 2 });
  const actual = await logitsOf(
    model,
    await model.tokenize(EXPERTS_TEXT),
    (position) => position % EXPERTS_STRIDE === 0,
  );
  // The last hidden states are recorded. Granite multiplies its tied embeddings by 12, and divides its logits by 6.
  const [{ vocabSize, embeddingSize }, states] = [model.info, recorded(EXPERTS, actual.length)];
  const expected = states.map(() => new Float32Array(vocabSize));
  for (let token = 0; token < vocabSize; token++) {
    const row = await model.tokenEmbeddings([token]);
    states.forEach(
      (state, nth) => (expected[nth][token] = sum(times(embeddingSize, (at) => row[at] * state[at])) / 72),
    );
  }
  assertUnder(t, `over ${actual.length} rows, mean KL`, meanDivergence(expected, actual), 1e-4);
});
