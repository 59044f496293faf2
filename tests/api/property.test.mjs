// Whatever else happens in a context, a sequence's rows are those that it would have had alone, bit for bit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { randomScript, SEQUENCES } from "./random-script.mjs";
import { isPristine } from "./sequence-model.mjs";
import { loadTiny, times, weftError } from "./support.mjs";

const MICRO_BATCH_SIZES = [1, 2, 3, 7, 64];
/** Small contexts are often full. Large ones span several pages of memory. */
const CASES = [
  { seed: 1, type: "F32", contextSize: 24 },
  { seed: 2, type: "F16", contextSize: 160 },
  { seed: 3, type: "Q4_0", contextSize: 160 },
  { seed: 4, type: "Q8_0", contextSize: 24 },
].map((settings) => ({ ...settings, script: randomScript({ ...settings, length: 400 }) }));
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
async function soloRows(model, script) {
  const context = await model.createContext();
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

async function run(context, script, rows) {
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

for (const { seed, type, contextSize, script } of CASES) {
  test(`random calls leave each sequence as it would be alone (${type}, seed ${seed})`, async (t) => {
    const model = await loadTiny({ seed, type });
    t.after(() => model.dispose());
    const rows = await soloRows(model, script);
    for (const microBatchSize of MICRO_BATCH_SIZES) {
      await t.test(`microBatchSize ${microBatchSize}`, async () => {
        const context = await model.createContext({ contextSize, sequences: SEQUENCES, microBatchSize });
        await run(context, script, rows);
      });
    }
  });
}

test("the scripts reach every outcome that matters", () => {
  const steps = CASES.flatMap(({ script }) => script);
  const outcomes = new Set(steps.map(({ call, refused, abort }) => `${call}: ${refused ?? abort ?? "done"}`));
  const wanted = [
    ...["decode", "remove", "copy", "keep", "clear", "shift", "save", "restore"].map((call) => `${call}: done`),
    ...["decode", "shift", "restore"].map((call) => `${call}: context-full`),
    ...["at once", "on first progress", "on last progress", "invalid-batch"].map((end) => `decode: ${end}`),
    "shift: invalid-argument",
    "restore: invalid-state",
  ];
  for (const outcome of wanted) assert.ok(outcomes.has(outcome), outcome);

  const rows = steps.flatMap((step) => step.rows ?? []);
  const kinds = {
    shared: (sharers) => sharers.length > 1,
    shifted: ([{ history }]) => history.some(({ shift }) => shift),
    "with a hole": ([{ cells }]) => cells.at(-1).pos - cells[0].pos >= cells.length,
    rewound: ([sequence]) => isPristine(sequence) && sequence.history.length > sequence.cells.length,
  };
  for (const [name, isOfKind] of Object.entries(kinds)) assert.ok(rows.filter(isOfKind).length >= 50, name);
});
