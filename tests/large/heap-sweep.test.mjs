// Every kind of call, with every amount of free heap from none to enough.

import assert from "node:assert/strict";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { DECODER_CALLS, rerank } from "../support/every-call.mjs";
import { loadCramped } from "../support/heap.mjs";
import { familyFile, RERANKERS } from "../support/models/tiny-families.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { loadFor } from "../support/scoped.mjs";
import { MIB } from "../support/workers.mjs";

const MEMORY_BYTES = 256 * MIB;
const SIZE = 100;
/** Each amount of free heap is this much more than the one before. */
const STEP = +process.env.STEP || 1.15;

/**
 * The heap first grows until the call fits, so that what a first call sets up fails at each stage. Then it shrinks to
 * nothing, beside all that the model has kept.
 */
async function sweep(t, file, call, expected) {
  const { model, leave } = await loadCramped(t, file, MEMORY_BYTES);
  async function fitsIn(bytes) {
    await leave(bytes);
    const outcome = await call(model, 1, SIZE).then(
      (result) => ({ result }),
      (error) => ({ error }),
    );
    if (!outcome.error) assert.deepEqual(outcome.result, expected, `the result with ${bytes} bytes`);
    // `fetch` answers as a server does.
    else if (outcome.error.code !== 503) weftError("out-of-memory")(outcome.error);
    return !outcome.error;
  }

  const amounts = [0, 100, 10_000];
  for (const bytes of amounts) await fitsIn(bytes);
  do {
    amounts.push(Math.ceil(Math.max(MIB / 2, STEP * amounts.at(-1))));
    assert.ok(amounts.at(-1) < MEMORY_BYTES, "the call never fits");
  } while (!(await fitsIn(amounts.at(-1))));
  t.diagnostic(`it fits in ${(amounts.at(-1) / MIB).toFixed(1)} MiB`);
  for (const bytes of amounts.reverse()) await fitsIn(bytes);
  assert.ok(await fitsIn(Infinity));
}

const pick = (...names) => Object.fromEntries(names.map((name) => [name, DECODER_CALLS[name]]));
const [reranker] = Object.keys(RERANKERS);
const MODELS = {
  "a decoder": [toolModelFile({ width: 32 }), DECODER_CALLS],
  "a recurrent decoder": [familyFile("qwen35"), pick("chat", "save and restore", "score")],
  "an encoder": [familyFile("bert-mean"), pick("embeddings")],
  "a reranker": [familyFile(reranker), { rerank }],
};

for (const [kind, [file, calls]] of Object.entries(MODELS)) {
  test(`with any free heap, ${kind} gives the right result or "out-of-memory", and goes on, in`, async (t) => {
    const roomy = await loadFor(t, file);
    for (const [name, call] of Object.entries(calls)) {
      await t.test(name, async (t) => sweep(t, file, call, await call(roomy, 1, SIZE)));
    }
  });
}
