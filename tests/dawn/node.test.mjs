// The GPU in Node, through npm's webgpu on lavapipe.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { Batch, loadModel } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertAlike } from "../support/assertions.mjs";
import { decodeRows } from "../support/browser/gpu-site.mjs";
import { run } from "../support/commands.mjs";
import { IS_WHOLE, ON_LAVAPIPE, packageWithDawn } from "../support/dawn.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { FAMILIES, familyFile } from "../support/models/tiny-families.mjs";
import { loadFor } from "../support/scoped.mjs";

Object.assign(process.env, ON_LAVAPIPE);

/** A prompt of two passes, a short batch, and single tokens. */
const ENDS = [143, 147, 148, 149];
const FLAGS = TOKENS.map((_, position) => position % 20 === 0 || position >= ENDS[0]);

test(`${IS_WHOLE ? "each family matches" : "two families match"} the CPU`, { concurrency: 2 }, async (t) => {
  const assetsUrl = await packageWithDawn(t);
  const compare = (name, assertSame) =>
    t.test(name, async (t) => {
      const [gpu, cpu] = await Promise.all(
        ["webgpu", "cpu"].map((backend) => loadFor(t, familyFile(name), { backend, assetsUrl })),
      );
      assert.match(gpu.runtime.gpu.adapter.description, /llvmpipe/);
      assert.deepEqual(gpu.runtime.notes, []);
      await assertSame(t, gpu, cpu);
    });
  const rowsOf = (model) => decodeRows({ Batch, model, tokens: TOKENS, flags: FLAGS, ends: ENDS });
  const embed = async (model) => (await model.embeddings.create({ input: ["hello", "the weft and the warp"] })).data;
  await Promise.all([
    ...(IS_WHOLE ? Object.keys(FAMILIES) : ["llama", "qwen35"]).map((name) =>
      compare(name, async (t, gpu, cpu) => assertMeanDivergence(t, await rowsOf(cpu), await rowsOf(gpu), 1e-4)),
    ),
    IS_WHOLE && compare("bert-mean", async (_, gpu, cpu) => assertAlike(await embed(gpu), await embed(cpu), 5e-3)),
  ]);
});

test('"auto" asks Dawn, and leaves a software adapter alone', async (t) => {
  const model = await loadModel(familyFile("llama"), { assetsUrl: await packageWithDawn(t) });
  await model.dispose();
  assert.match(model.runtime.notes.join(), /only a software adapter/);
});

test("a program ends by itself, whether its model is disposed in the middle of a call or not at all", async (t) => {
  const folder = await packageWithDawn(t);
  await writeFile(join(folder, "model.gguf"), writeGguf(FAMILIES.llama()));
  const program = `
    import { Batch, loadModel } from "./node.js";
    const [kept, ended] = await Promise.all([1, 2].map(() => loadModel("model.gguf", { backend: "webgpu" })));
    const context = await ended.createContext();
    const error = await context.decode(Batch.from(Array(1000).fill(1)), { onProgress: () => ended.dispose() }).catch((e) => e);
    const { usage } = await kept.completions.create({ prompt: "a", max_tokens: 7, ignore_eos: true });
    console.log(error.code, usage.completion_tokens);`;
  await writeFile(join(folder, "program.js"), program);
  const settings = Object.entries(ON_LAVAPIPE).map((pair) => pair.join("="));
  assert.equal((await run(folder, "env", ...settings, process.execPath, "program.js")).stdout, "disposed 7\n");
});
