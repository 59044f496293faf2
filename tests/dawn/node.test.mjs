// The GPU in Node, through npm's webgpu on lavapipe.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { Batch, loadModel } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertAlike } from "../support/assertions.mjs";
import { run } from "../support/commands.mjs";
import { ON_LAVAPIPE, packageWithDawn } from "../support/dawn.mjs";
import { decodeRows } from "../support/decode-rows.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { FAMILIES, familyFile } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";
import { IS_WHOLE } from "../support/whole.mjs";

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
  const rowsOf = (model) =>
    decodeRows({ Batch, model, tokens: TOKENS, flags: FLAGS, ends: ENDS, options: { microBatchSize: 128 } });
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

test('"auto" keeps a GPU that wins its race, and ends the threads that the CPU had for it', async (t) => {
  const assetsUrl = await packageWithDawn(t, { posesAsFast: true });
  const model = await loadFor(t, new Blob([writeGguf(tinyModel({ layers: 1 }))]), {
    assetsUrl,
    threads: 2,
    cache: false,
  });
  assert.deepEqual([model.runtime.backend, model.runtime.threads, model.runtime.notes], ["webgpu", 1, []]);
  const reply = await model.completions.create({ prompt: "a", max_tokens: 3, ignore_eos: true });
  assert.deepEqual([reply.usage.completion_tokens, model.runtime.backend], [3, "webgpu"]);
});

/** Runs a program in a process of its own, since Dawn aborts the one that ends its thread at the wrong moment. */
async function outputOf(t, program) {
  const folder = await packageWithDawn(t);
  await writeFile(join(folder, "model.gguf"), writeGguf(tinyModel({ layers: 1, trainedContext: 4096 })));
  const start = `
    import { setTimeout as sleep } from "node:timers/promises";
    import { loadModel } from "./node.js";
    const load = (options) => loadModel("model.gguf", { backend: "webgpu", ...options });
    const generate = (model, max_tokens) => model.completions.create({ prompt: "a", max_tokens, ignore_eos: true });`;
  await writeFile(join(folder, "program.js"), start + program);
  const settings = Object.entries(ON_LAVAPIPE).map((pair) => pair.join("="));
  return (await run(folder, "env", ...settings, process.execPath, "program.js")).stdout;
}

test("a process survives an abort at any moment of a load", async (t) => {
  const program = `
    for (let ms = 20; ms < 500; ms = Math.ceil(ms * 1.15)) {
      await load({ signal: AbortSignal.timeout(ms) }).then((model) => model.dispose(), ({ name }) => console.log(name));
    }`;
  assert.match(await outputOf(t, program), /^(TimeoutError\n){5,}$/);
});

test("a model can be disposed in the middle of a reply, and one that is kept lets the program end", async (t) => {
  const program = `
    const [kept, ended] = await Promise.all([load(), load()]);
    const [error] = await Promise.all([generate(ended, 4000).catch((e) => e), sleep(200).then(() => ended.dispose())]);
    console.log(error.code, (await generate(kept, 7)).usage.completion_tokens);`;
  assert.equal(await outputOf(t, program), "disposed 7\n");
});

test("a process can exit in the middle of a reply", async (t) => {
  const program = `
    generate(await load(), 4000).then(() => console.log("too late"));
    await sleep(200);
    process.exit(0);`;
  assert.equal(await outputOf(t, program), "");
});
