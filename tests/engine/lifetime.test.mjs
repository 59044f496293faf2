// A model's workers end with it, and never keep a process alive.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { Batch, loadModel } from "weft-llm";
import { all } from "../support/chat.mjs";
import { loadWatched } from "../support/heap.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { times } from "../support/numbers.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { liveJavaScriptBytes, watchWorkers } from "../support/workers.mjs";

const gguf = writeGguf(tinyModel());
const blob = new Blob([gguf]);

test("dispose ends every thread, and rejects pending and later calls", async (t) => {
  const running = watchWorkers(t);
  const model = await loadModel(blob, { threads: 3 });
  const context = await model.createContext();
  assert.equal(running(), 3);
  const pending = assert.rejects(context.decode(Batch.from(new Int32Array(1000))), { code: "disposed" });
  await Promise.all([model.dispose(), model[Symbol.asyncDispose](), pending]);
  assert.equal(running(), 0);
  await assert.rejects(model.tokenize("a"), { code: "disposed" });
  await assert.rejects(context.memory.clear(), { code: "disposed" });
});

test("a failed load leaves no worker", async (t) => {
  const running = watchWorkers(t);
  await assert.rejects(loadModel(blob.slice(0, -1), { threads: 3 }), { code: "invalid-model" });
  assert.equal(running(), 0);
});

test("an aborted load leaves no worker", async (t) => {
  const running = watchWorkers(t);
  const controller = new AbortController();
  const options = { threads: 3, signal: controller.signal, onProgress: () => controller.abort() };
  await assert.rejects(loadModel(blob, options), { name: "AbortError" });
  assert.equal(running(), 0);
});

test("a folder without the package's files is reported, and leaves no worker", async (t) => {
  const running = watchWorkers(t);
  await assert.rejects(loadModel(blob, { assetsUrl: await folderFor(t) }), { name: "WeftError", message: /assetsUrl/ });
  assert.equal(running(), 0);
});

/** Collects garbage until `isDone` holds. Finalizers run at their own pace. */
async function collectUntil(isDone) {
  for (let rounds = 0; !(await isDone()); rounds++) {
    assert.ok(rounds < 200, "it was not freed");
    await liveJavaScriptBytes();
    await setTimeout(10);
  }
}

test("dropped models end their threads when they are collected, but not while anything of them is in use", async (t) => {
  const running = watchWorkers(t);
  const load = () => loadModel(blob, { threads: 2 });
  const dropAll = async () => void (await Promise.all(times(5, load)));
  const request = { prompt: "A", max_tokens: 900, ignore_eos: true, stream: true };
  const kept = {
    memory: await load().then(async (model) => (await model.createContext()).memory),
    create: await load().then((model) => model.completions.create),
    stream: await load().then((model) => model.completions.create(request)),
  };
  await dropAll();
  await collectUntil(() => running() <= 6);
  assert.equal(await kept.memory.range(0), null);
  assert.equal((await all(kept.stream)).at(-1).choices[0].finish_reason, "length");
  assert.equal((await kept.create({ prompt: "A", max_tokens: 1 })).choices.length, 1);
  for (const name in kept) delete kept[name];
  await collectUntil(() => running() === 0);
});

test("a dropped context is freed when it is collected", async (t) => {
  const { model, liveBytes } = await loadWatched(t, blob);
  const useContext = async () => void (await (await model.createContext()).decode(Batch.from(new Int32Array(900))));
  const before = await liveBytes();
  await Promise.all(times(10, useContext));
  await collectUntil(async () => (await liveBytes()) < before + 400_000);
});

test("one signal serves any number of calls without a warning, and aborts them all", async (t) => {
  const [model, controller, warn] = [
    await loadFor(t, blob),
    new AbortController(),
    t.mock.method(process, "emitWarning"),
  ];
  const { signal } = controller;
  const calls = times(20, () => [
    model.completions.create({ prompt: "A", max_tokens: 900, ignore_eos: true }, { signal }),
    model.perplexity(new Int32Array(100_000), { window: 512, signal }),
    model.tokenize("").then(() => loadModel(new Blob([gguf]), { threads: 1, signal })),
  ]).flat();
  await model.tokenize("");
  controller.abort();
  await Promise.all(calls.map((call) => assert.rejects(call, { name: "AbortError" })));
  assert.equal(warn.mock.callCount(), 0);
});

const ENDINGS = {
  "a failed load": `await loadModel(path + ".none", { threads: 2 }).catch(() => {});`,
  dispose: `await (await loadModel(path, { threads: 2 })).dispose();`,
  "a decode, without dispose": `
    const context = await (await loadModel(path, { threads: 2 })).createContext();
    await context.decode(Batch.from([1, 2, 3]));`,
};

for (const [ending, code] of Object.entries(ENDINGS)) {
  test(`the process exits by itself after ${ending}`, async (t) => {
    const path = join(await folderFor(t, { "tiny.gguf": gguf }), "tiny.gguf");
    const script = `import { Batch, loadModel } from "weft-llm"; const path = process.argv[1]; ${code} console.log("done");`;
    // The limit only turns a hang into a failure.
    const options = { cwd: import.meta.dirname, timeout: 120_000 };
    const output = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, path], options);
    assert.deepEqual(output, { stdout: "done\n", stderr: "" });
  });
}
