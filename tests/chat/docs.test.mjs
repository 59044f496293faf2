import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { loadFor } from "../support/scoped.mjs";
import { FILES } from "./support.mjs";
import { toolModelFile } from "./tool-model.mjs";

const AsyncFunction = (async () => {}).constructor;

const withDynamicImports = (snippet) =>
  snippet
    .replace(/^import (\w+) from/gm, "import { default: $1 } from")
    .replace(/^import (.+) from (.+);$/gm, "const $1 = await load($2);");

for (const [page, file] of Object.entries({ "chat.md": FILES.llama, "structured-output.md": toolModelFile })) {
  test(`the snippets of ${page} run, and print their replies`, async (t) => {
    const model = await loadFor(t, file());
    const text = await readFile(new URL(`../../docs/${page}`, import.meta.url), "utf8");
    for (const snippet of text.match(/(?<=^```js\n).*?(?=^```)/gms)) {
      const printed = [];
      const scope = { model, load: (name) => import(name), console: { log: (value) => printed.push(value) } };
      await new AsyncFunction(...Object.keys(scope), withDynamicImports(snippet))(...Object.values(scope));
      assert.equal(typeof printed.at(-1), "string", snippet);
    }
  });
}
