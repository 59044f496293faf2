// Each family's tiny GGUF files against native llama.cpp.

import { test } from "node:test";
import * as measure from "../support/answers/measures.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { agreesWithLlamaCpp, DECODERS, EMBEDDERS, familyFile, RERANKERS } from "../support/models/tiny-families.mjs";
import { loadFor } from "../support/scoped.mjs";

const { divergenceFrom, MAX_DIVERGENCE } = measure;

for (const name of Object.keys(DECODERS).filter(agreesWithLlamaCpp)) {
  test(`${name} gives llama.cpp's logits`, async (t) => {
    const model = await loadFor(t, familyFile(name));
    assertUnder(t, "mean KL", await divergenceFrom(`llama-cpp/${name}`, model), MAX_DIVERGENCE);
  });
}

for (const name of Object.keys(EMBEDDERS).filter(agreesWithLlamaCpp)) {
  test(`${name} gives llama.cpp's embeddings`, async (t) => {
    const distance = await measure.cosineDistanceFrom(`llama-cpp/${name}`, await loadFor(t, familyFile(name)));
    assertUnder(t, "1 − cosine", distance, measure.MAX_COSINE_DISTANCE);
  });
}

for (const name in RERANKERS) {
  test(`${name} gives llama.cpp's scores`, async (t) => {
    const gap = await measure.scoreGapFrom(`llama-cpp/${name}`, await loadFor(t, familyFile(name)));
    assertUnder(t, "largest gap", gap, measure.MAX_SCORE_GAP);
  });
}
