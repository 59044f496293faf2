// Runs every block of JavaScript in the manual as a module. docs/contributing.md says what a snippet may assume.

import assert from "node:assert/strict";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { folderFor } from "../support/scoped.mjs";
import { soundSample } from "../support/sound.mjs";
import { blocksOf, PAGES } from "./manual.mjs";
import { Batch, loadModel } from "./stand-in.mjs";

/**
 * Blocks in these languages are not run. Any other language fails the test, so that no script escapes as "ts" or
 * "javascript".
 */
const OTHER_LANGUAGES = ["sh", "text", "json", "html", "http", "rust"];

const model = await loadModel("hf:HuggingFaceTB/SmolLM2-135M-Instruct");
Object.assign(globalThis, { assert, weftError, Batch, loadModel, model, text: "WARP AND WEFT ".repeat(150) });

const resolve = (name) => import.meta.resolve(name.startsWith("weft-llm") ? "./stand-in.mjs" : name);

/** Turns a block's comments into assertions. The padding makes a failure's stack name the page and its line. */
function asModule(page, { code, line }) {
  const checked = code
    .replace(/^(import .+ from) "(.+)";$/gm, (_, clause, name) => `${clause} "${resolve(name)}";`)
    .replace(/^await (.+); \/\/ throws (.+)$/gm, "await assert.rejects($1, weftError($2));")
    .replace(/^(.+); \/\/ throws (.+)$/gm, "assert.throws(() => $1, weftError($2));")
    .replace(/^(.+); \/\/ (.+)$/gm, "assert.deepEqual($1, $2);");
  return `data:text/javascript,${encodeURIComponent(`${"\n".repeat(line)}${checked}//# sourceURL=${page}`)}`;
}

for (const page of PAGES) {
  const scripts = blocksOf(page).filter(({ language }) => !OTHER_LANGUAGES.includes(language));
  // guides.test.mjs runs a guide's first, on real models.
  for (const block of scripts.slice(page.startsWith("docs/guides/") ? 1 : 0)) {
    test(`the snippet at ${page}:${block.line} does what it says`, async (t) => {
      assert.equal(block.language, "js");
      process.chdir(await folderFor(t, { "speech.wav": soundSample("speech.wav") }));
      const log = t.mock.method(console, "log", () => {});
      await import(asModule(page, block));

      const printed = log.mock.calls.flatMap((call) => call.arguments);
      assert.equal(printed.length > 0, block.code.includes("console.log"), "it prints, or has no console.log");
      assert.ok(!printed.includes(undefined) && !printed.includes(NaN), "it prints values that exist");
    });
  }
}
