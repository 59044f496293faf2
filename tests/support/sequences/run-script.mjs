// Runs a random script on a context, and holds each row to the one that its sequence has alone.

import assert from "node:assert/strict";
import { Batch } from "weft-llm";
import { weftError } from "../assertions.mjs";
import { times } from "../numbers.mjs";
import { isPristine } from "./expected-state.mjs";
import { SEQUENCES } from "./random-script.mjs";

const ABORTED = new Error("aborted by the script");

/** Takes the steps in an emptied context, and returns the row of the last, which is a token. */
async function replay(context, steps) {
  const calls = [context.memory.clear()];
  const batch = new Batch();
  steps.forEach(({ token, pos, remove, shift }, index) => {
    if (remove) return calls.push(context.memory.remove(0, ...remove));
    if (shift) return calls.push(context.memory.shift(0, ...shift));
    batch.add(token, { pos, logits: index === steps.length - 1 });
    if (steps[index + 1]?.token !== undefined) return;
    calls.push(context.decode(batch));
    batch.clear();
  });
  return (await Promise.all(calls)).at(-1).getLogitsIth(-1);
}

/** The row of each sequence that the script reads, from a context that holds nothing else. */
export async function soloRows(model, script, options) {
  const context = await model.createContext(options);
  const rows = new Map();
  for (const sequence of script.flatMap((step) => step.rows?.flat() ?? [])) {
    rows.set(sequence, await replay(context, sequence.history));
    if (isPristine(sequence) && sequence.history.length > sequence.cells.length) {
      assert.deepEqual(await replay(context, sequence.cells), rows.get(sequence), "a fresh decode differs");
    }
  }
  return rows;
}

function decode(context, { args: entries, abort }) {
  const batch = new Batch();
  for (const { token, ...options } of entries) batch.add(token, options);
  if (!abort) return context.decode(batch);

  const controller = new AbortController();
  const onProgress = ({ done, total }) =>
    (abort === "on first progress" || done === total) && controller.abort(ABORTED);
  const outputs = context.decode(batch, { signal: controller.signal, onProgress });
  if (abort === "at once") controller.abort(ABORTED);
  return outputs;
}

async function check(step, result, rows) {
  if (step.refused) return assert.rejects(result, weftError(step.refused));
  if (step.abort) return assert.rejects(result, (reason) => reason === ABORTED);
  const outputs = await result;
  if (step.call !== "decode") return;
  const flagged = [...step.args.keys()].filter((index) => step.args[index].logits);
  assert.deepEqual(outputs.logitsIndices, flagged);
  step.rows.forEach((sharers, row) => {
    for (const sequence of sharers) assert.deepEqual(outputs.getLogitsIth(flagged[row]), rows.get(sequence));
  });
}

export async function run(context, script, rows) {
  const [states, checks, failures] = [[], [], []];
  for (const [index, step] of script.entries()) {
    const { call, args, slot, ranges, awaited } = step;
    const state = call === "restore" && slot !== undefined ? [await states[slot]] : [];
    const result = call === "decode" ? decode(context, step) : context.memory[call](...args, ...state);
    if (call === "save") states[slot] = result;
    const held = Promise.all(times(SEQUENCES, (seq) => context.memory.range(seq)));
    const checked = Promise.all([check(step, result, rows), held.then((held) => assert.deepEqual(held, ranges))]);
    checks.push(checked.catch((cause) => failures.push(new Error(`step ${index}, a ${call}, went wrong`, { cause }))));
    if (awaited) await checks.at(-1);
  }
  await Promise.all(checks);
  assert.ifError(failures[0]);
}
