// Runs the guides' snippets. A comment after a statement gives its value, or the code that it throws.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { loadTiny, weftError } from "./support.mjs";

const AsyncFunction = (async () => {}).constructor;

const withAssertions = (snippet) =>
  snippet
    .replace(/^(.+); \/\/ throws (.+)$/gm, "assert.throws(() => $1, weftError($2));")
    .replace(/^(.+); \/\/ (.+)$/gm, "assert.deepEqual($1, $2);");

for (const page of ["batches.md", "sampling.md"]) {
  test(`the snippets of ${page} do what they say`, async (t) => {
    const scope = { assert, weftError, Batch, model: await loadTiny() };
    t.after(() => scope.model.dispose());
    const text = await readFile(new URL(`../../docs/${page}`, import.meta.url), "utf8");
    const snippets = text.match(/(?<=^```js\n).*?(?=^```)/gms);
    assert.ok(snippets);
    for (const snippet of snippets) {
      await new AsyncFunction(...Object.keys(scope), withAssertions(snippet))(...Object.values(scope));
    }
  });
}
