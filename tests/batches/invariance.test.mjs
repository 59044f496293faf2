// Whatever else happens in a context, a sequence's rows are those that it would have had alone, bit for bit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadTiny } from "../support/decoding.mjs";
import { isPristine } from "../support/sequences/expected-state.mjs";
import { randomScript, SEQUENCES } from "../support/sequences/random-script.mjs";
import { run, soloRows } from "../support/sequences/run-script.mjs";

const MICRO_BATCH_SIZES = [1, 2, 3, 7, 64];
/** Small contexts are often full. Large ones span several segments of attention. */
const CASES = [
  { seed: 1, type: "F32", contextSize: 24 },
  { seed: 2, type: "F16", contextSize: 160 },
  { seed: 3, type: "Q4_0", contextSize: 160 },
  { seed: 4, type: "Q8_0", contextSize: 24 },
].map((settings) => ({ ...settings, script: randomScript({ ...settings, length: 400 }) }));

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
