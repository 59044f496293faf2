// The relaxed build on Arm, where its instructions round and saturate in other ways than on x86. An emulator runs V8's
// real Arm code.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { rowsOf } from "../support/answers/recorded.mjs";
import { isRecorded, MAX_DIVERGENCE, recordedLogits, TOKENS } from "../support/answers/tensor-types.mjs";
import { ROOT, run } from "../support/commands.mjs";
import { TYPES, writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor } from "../support/scoped.mjs";

/** Runs on Arm. Gives each type's flagged rows, from one batch and token by token, and a sampled reply. */
async function decodeAll(paths, tokens, flags) {
  const { Batch, loadModel } = await import("weft-llm");
  const results = [];
  for (const path of paths) {
    const model = await loadModel(path, { threads: 2 });
    const rows = [];
    for (const piece of [tokens.length, 1]) {
      const [context, logits] = [await model.createContext(), []];
      for (let first = 0; first < tokens.length; first += piece) {
        const batch = new Batch();
        tokens.slice(first, first + piece).forEach((token, i) => batch.add(token, { logits: flags[first + i] }));
        const outputs = await context.decode(batch);
        if (outputs.indices.length > 0) logits.push(...outputs.getLogits());
      }
      rows.push(logits);
    }
    // Without log-probabilities, the output matrix is screened.
    const complete = (logprobs) => model.completions.create({ prompt: "A", seed: 1, max_tokens: 8, logprobs });
    const replies = [(await complete()).choices[0].text, (await complete(0)).choices[0].text];
    results.push({ runtime: model.runtime, rows, replies });
    await model.dispose();
  }
  console.log(JSON.stringify({ arch: process.arch, results }));
}

test("on Arm and two threads, the relaxed build matches llama.cpp under any batching, with", async (t) => {
  const [types, flags] = [Object.keys(TYPES), TOKENS.map((_, position) => isRecorded(position))];
  const folder = await folderFor(t, Object.fromEntries(types.map((type) => [type, writeGguf(tinyModel({ type }))])));
  const script = `await (${decodeAll})(...${JSON.stringify([types.map((type) => join(folder, type)), TOKENS, flags])})`;
  const emulator = ["qemu-aarch64", "-cpu", "max,pauth=off", "-L", "/usr/aarch64-linux-gnu"];
  const { stdout } = await run(ROOT, ...emulator, process.env.ARM_NODE, "--input-type=module", "-e", script);
  const { arch, results } = JSON.parse(stdout);
  assert.equal(arch, "arm64");

  const asRows = (values) => rowsOf(Float32Array.from(values), flags.filter(Boolean).length);
  for (const [index, type] of types.entries()) {
    await t.test(type, (t) => {
      const { runtime, rows, replies } = results[index];
      assert.deepEqual(runtime, { ...runtime, backend: "cpu", simd: "relaxed", threads: 2 });
      assertMeanDivergence(t, asRows(recordedLogits(type)), asRows(rows[0]), MAX_DIVERGENCE[type] ?? 1e-2);
      assert.deepEqual([rows[1], replies[1]], [rows[0], replies[0]]);
    });
  }
});
