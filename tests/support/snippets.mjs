import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { weftError } from "../api/support.mjs";

const AsyncFunction = (async () => {}).constructor;

const withAssertions = (snippet) =>
  snippet
    .replace(/^(.+); \/\/ throws (.+)$/gm, "assert.throws(() => $1, weftError($2));")
    .replace(/^(.+); \/\/ (.+)$/gm, "assert.deepEqual($1, $2);");

/** Runs a guide's snippets with `names` in scope. A comment after a statement gives its value, or the code that it throws. */
export async function runSnippets(page, names) {
  const scope = { assert, weftError, ...names };
  const text = await readFile(new URL(`../../docs/${page}`, import.meta.url), "utf8");
  const snippets = text.match(/(?<=^```js\n).*?(?=^```)/gms);
  assert.ok(snippets);
  for (const snippet of snippets) {
    await new AsyncFunction(...Object.keys(scope), withAssertions(snippet))(...Object.values(scope));
  }
}
