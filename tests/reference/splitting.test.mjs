// `splitText` on published vocabularies of each kind.

import { test } from "node:test";
import { loadFor } from "../support/scoped.mjs";
import { assertSplits, seededText, TEN_SCRIPTS } from "../support/scripts.mjs";
import { vocabularyPath } from "./support/texts.mjs";

for (const name of ["llama-spm", "gpt-neox", "bert-bge"]) {
  test(`${name}: seeded texts in ten scripts lose nothing but white space`, async (t) => {
    const model = await loadFor(t, vocabularyPath(name));
    for (const script of TEN_SCRIPTS.keys()) {
      for (const [maxTokens, overlap] of [
        [8, 0],
        [9, 4],
        [40, 0],
        [128, 32],
      ]) {
        await assertSplits(model, seededText(script, maxTokens, 60), { maxTokens, overlap });
      }
    }
  });
}
