// How long a heavy call keeps the model's worker from other calls, and from an abort.

import { setTimeout } from "node:timers/promises";
import { loadModel } from "../pkg/dist/node.js";
import { GRAMMARS, TEMPLATES, TEXTS } from "./load/heavy-work.mjs";
import { figure, printTable } from "./report.mjs";

const ABORT_AFTER_MS = 30;

const [path, only = ""] = process.argv.slice(2);
if (!path) {
  console.error("usage: node bench/stalls.mjs FILE.gguf [PATTERN]");
  process.exit(2);
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Makes one small call after another for as long as `work` runs, and returns the longest wait among them. */
async function longestWait(model, work) {
  let [isOver, longest] = [false, 0];
  const start = performance.now();
  const outcome = work.then(
    () => "done",
    (error) => `${error.code}: ${error.message.slice(0, 50)}`,
  );
  void outcome.then(() => (isOver = true));
  while (!isOver) {
    longest = Math.max(longest, await timed(() => model.tokenize("a")));
    await setTimeout(5);
  }
  return { longest, total: performance.now() - start, outcome: await outcome };
}

async function waitAfterAbort(model, start) {
  const controller = new AbortController();
  const work = start(model, controller.signal).catch(() => {});
  await setTimeout(ABORT_AFTER_MS);
  controller.abort();
  return timed(() => model.tokenize("a")).finally(() => work);
}

const model = await loadModel(path, { threads: 1, context: { sequences: 64 } });
await model.completions.create({ prompt: "Go:", max_tokens: 4 });
const rows = [];
for (const [name, start] of Object.entries({ ...GRAMMARS, ...TEMPLATES, ...TEXTS })) {
  if (!new RegExp(only).test(name)) continue;
  const afterAbort = await waitAfterAbort(model, start);
  const { longest, total, outcome } = await longestWait(model, start(model));
  rows.push({
    Call: name,
    "After an abort, ms": figure(afterAbort),
    "Longest wait, ms": figure(longest),
    "Whole call, ms": figure(total),
    Outcome: outcome,
  });
}
await model.dispose();
printTable("Waits beside a heavy call", `${model.info.name}, on one thread.`, rows);
