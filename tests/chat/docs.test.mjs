import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { loadFor } from "../support/scoped.mjs";
import { FILES } from "./support.mjs";

const AsyncFunction = (async () => {}).constructor;

const withDynamicImports = (snippet) =>
  snippet
    .replace(/^import (\w+) from/gm, "import { default: $1 } from")
    .replace(/^import (.+) from (.+);$/gm, "const $1 = await load($2);");

test("the snippets of chat.md run, and print their replies", async (t) => {
  const model = await loadFor(t, FILES.llama());
  const text = await readFile(new URL("../../docs/chat.md", import.meta.url), "utf8");
  for (const snippet of text.match(/(?<=^```js\n).*?(?=^```)/gms)) {
    const printed = [];
    const scope = { model, load: (name) => import(name), console: { log: (value) => printed.push(value) } };
    await new AsyncFunction(...Object.keys(scope), withDynamicImports(snippet))(...Object.values(scope));
    assert.equal(typeof printed.at(-1), "string", snippet);
  }
});
