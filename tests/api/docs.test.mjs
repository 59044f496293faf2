import { test } from "node:test";
import { Batch } from "weft-llm";
import { runSnippets } from "../support/snippets.mjs";
import { loadTiny } from "./support.mjs";

for (const page of ["batches.md", "sampling.md"]) {
  test(`the snippets of ${page} do what they say`, async (t) => {
    const model = await loadTiny();
    t.after(() => model.dispose());
    await runSnippets(page, { Batch, model });
  });
}
