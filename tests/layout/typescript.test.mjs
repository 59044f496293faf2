// ESLint keeps imports pointing down the layers, but it sees one file at a time, and so no cycle within a folder.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path/posix";
import { test } from "node:test";
import ts from "typescript";
import { cyclesIn } from "./cycles.mjs";

/** Takes pairs of a path and its text, and returns for each path the files that it imports, if only for their types. */
function importsOf(sources) {
  return new Map(
    sources.map(([file, text]) => {
      const names = ts.preProcessFile(text).importedFiles.map(({ fileName }) => fileName);
      const relative = names.filter((name) => name.startsWith("."));
      return [file, relative.map((name) => join(dirname(file), name).replace(/\.js$/, ".ts"))];
    }),
  );
}

for (const folder of ["pkg/src/", "www/src/"]) {
  test(`imports point one way in ${folder}`, () => {
    const root = new URL(`../../${folder}`, import.meta.url);
    const files = readdirSync(root, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
    assert.notEqual(files.length, 0);
    const sources = files.map((file) => [file.replace(/x$/, ""), readFileSync(new URL(file, root), "utf8")]);
    assert.deepEqual(cyclesIn(importsOf(sources)), []);
  });
}

test("a cycle is found through a type, a re-export, a dynamic import, and between folders", () => {
  const found = (files) => cyclesIn(importsOf(Object.entries({ "a.ts": 'import { b } from "./b.js";', ...files })));
  assert.deepEqual(found({ "b.ts": '// import "./a.js"\nimport a from "a.js";' }), []);
  for (const code of ['import type { A } from "./a.js";', 'export * from "./a.js";', 'await import("./a.js");']) {
    assert.deepEqual(found({ "b.ts": code }), ["b.ts → a.ts → b.ts"]);
  }
  assert.deepEqual(found({ "a.ts": 'import "./b/c.js";', "b/d.ts": 'import "../a.js";' }), ["b → a.ts → b"]);
});
