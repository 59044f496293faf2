// Every kind of call, with every amount of free heap from none to enough.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import {
  classify,
  classifyTokens,
  CONTEXT_CALLS,
  DECODER_CALLS,
  PICTURE_CALLS,
  rerank,
  transcribe,
} from "../support/every-call.mjs";
import { loadCramped } from "../support/heap.mjs";
import { familyFile, RERANKERS } from "../support/models/tiny-families.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { seerFiles } from "../support/models/vision/index.mjs";
import { scriptedFiles } from "../support/models/whisper.mjs";
import { someTokens } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { MIB } from "../support/workers.mjs";

const MEMORY_BYTES = 256 * MIB;
const SIZE = 100;
/** Each amount of free heap is this much more than the one before. */
const STEP = 1.15;

/** Resolves to the `result` or the `error` of a call. `prepare` runs just before it. */
async function outcomeOf(model, call, prepare) {
  const context = call.length === 4 ? await model.createContext({ sequences: 4 }) : undefined;
  await context?.decode(Batch.from(someTokens(300)));
  await prepare?.();
  try {
    return { result: await call(model, 1, SIZE, context) };
  } catch (error) {
    return { error };
  } finally {
    await context?.dispose();
  }
}

/**
 * The heap first grows until the call fits, so that what a first call sets up fails at each stage. Then it shrinks to
 * nothing, beside all that the model has kept.
 */
async function sweep(t, [file, options], call, expected) {
  const { model, leave } = await loadCramped(t, file, MEMORY_BYTES, options);
  async function fitsIn(bytes) {
    const { result, error } = await outcomeOf(model, call, () => leave(bytes));
    assert.doesNotMatch(error?.message ?? "", /worker failed/, `it trapped with ${bytes} bytes`);
    if (error) weftError("out-of-memory")(error);
    else assert.deepEqual({ result }, expected, `the result with ${bytes} bytes`);
    await leave(Infinity);
    return !error;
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

const CALLS = { ...CONTEXT_CALLS, ...DECODER_CALLS };
const pick = (...names) => Object.fromEntries(names.map((name) => [name, CALLS[name]]));
const [reranker] = Object.keys(RERANKERS);
const MODELS = {
  "a decoder": [toolModelFile({ width: 32 }), CALLS],
  "a recurrent decoder": [familyFile("qwen35"), pick("chat", "save and restore", "score")],
  "a model that sees": [seerFiles("qwen3vl"), PICTURE_CALLS, { images: true }],
  "a transcriber": [scriptedFiles(), { transcribe }],
  "an encoder": [familyFile("bert-mean"), pick("embeddings")],
  "a reranker": [familyFile(reranker), { rerank }],
  "a classifier": [familyFile("roberta-labels"), { classify }],
  "a tagger": [familyFile("bert-tags"), { classifyTokens }],
};

for (const [kind, [file, calls, options]] of Object.entries(MODELS)) {
  test(`with any free heap, ${kind} gives the right result or "out-of-memory", and goes on, in`, async (t) => {
    const roomy = await loadFor(t, file, options);
    for (const [name, call] of Object.entries(calls)) {
      await t.test(name, async (t) => sweep(t, [file, options], call, await outcomeOf(roomy, call)));
    }
  });
}
