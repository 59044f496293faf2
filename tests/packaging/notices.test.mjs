// THIRD-PARTY.txt is up to date wherever it ships.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { notices } from "../../scripts/notices.mjs";
import { ROOT } from "../support/commands.mjs";

test("the package and the pages carry the licences of what they include today", async () => {
  const current = await notices();
  // These are a crate, a library that the package bundles, one that the pages bundle, and a dependency of such a
  // library.
  for (const line of [/^ {2}minijinja: Apache-2.0$/m, /Paul Miller/, /^highlight\.js$/m, /^linkify-it$/m]) {
    assert.match(current, line);
  }
  for (const folder of [".", "pkg/dist", "www/dist"]) {
    const file = join(folder, "THIRD-PARTY.txt");
    assert.ok((await readFile(join(ROOT, file), "utf8")) === current, `${file} is stale: run ./build.sh notices`);
  }
});
