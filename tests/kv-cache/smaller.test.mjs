// The two ways to a smaller KV cache: `kvType: "q8"`, and `rewindLimit` for layers with a sliding window.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { isRecorded, recorded, TOKENS } from "../support/answers/recorded.mjs";
import { assertClose, weftError } from "../support/assertions.mjs";
import { freshRow } from "../support/decoding.mjs";
import { loadWatched } from "../support/heap.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { someTokens } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { randomScript, SEQUENCES } from "../support/sequences/random-script.mjs";
import { run, soloRows } from "../support/sequences/run-script.mjs";

const nextRow = async (context, seq = 0) => (await context.decode(Batch.from([42], { seq }))).getLogitsIth(-1);

async function holding(model, tokens, options) {
  const context = await model.createContext({ microBatchSize: 16, ...options });
  await context.decode(Batch.from(tokens, { logits: "none" }));
  return context;
}

/** The tokens that a call evaluates, and its result. */
async function counted(context, call) {
  const [before, result] = [await context.stats(), await call()];
  return [(await context.stats()).tokens - before.tokens, result];
}

for (const name of ["llama", "gemma2", "gpt-oss"]) {
  test(`${name} with a quantised cache is close to llama.cpp without one, under any batching`, async (t) => {
    const model = await loadFor(t, familyFile(name), { threads: 2 });
    async function rowsOf(options) {
      const batch = new Batch();
      TOKENS.forEach((token, position) => batch.add(token, { logits: isRecorded(position) }));
      const outputs = await (await model.createContext(options)).decode(batch);
      return outputs.indices.map((index) => outputs.getLogitsIth(index));
    }
    const rows = await rowsOf({ kvType: "q8" });
    assertMeanDivergence(t, recorded(`llama-cpp/${name}`, rows.length), rows, 2e-3);
    assert.notDeepEqual(rows, await rowsOf({}));
    for (const microBatchSize of [1, 7]) assert.deepEqual(await rowsOf({ kvType: "q8", microBatchSize }), rows);
  });
}

test("a quantised state restores to the bit, and into a cache of either type", async (t) => {
  const [model, tokens] = [await loadFor(t, familyFile("llama")), someTokens(70)];
  for (const [from, to] of [
    ["q8", "q8"],
    ["q8", "f16"],
    ["f16", "q8"],
  ]) {
    const [source, target] = [
      await holding(model, tokens, { kvType: from }),
      await model.createContext({ kvType: to }),
    ];
    await target.memory.restore(0, await source.memory.save(0));
    assertClose(await nextRow(target), await nextRow(source), from === to ? 0 : 0.15);
  }
});

for (const [name, options] of [
  ["llama", { kvType: "q8" }],
  ["gemma3", { rewindLimit: 0 }],
  ["gemma4", { rewindLimit: 3, kvType: "q8" }],
  ["gpt-oss", { rewindLimit: 2 }],
  ["phi3", { rewindLimit: 0 }],
  ["lfm3", { rewindLimit: 0 }],
]) {
  test(`random calls leave each sequence of ${name} as it would be alone, with ${JSON.stringify(options)}`, async (t) => {
    const metadata = { [`${name}.attention.sliding_window`]: 4 };
    const model = await loadFor(t, familyFile(name, options.rewindLimit === undefined ? {} : { metadata }));
    const [{ canRewind }, contextSize] = [model.info, 200];
    // Evaluating an edited sequence again would undo what its earlier neighbours left in it.
    const script = randomScript({ seed: 3, length: 300, contextSize, canRewind, edits: name === "llama" });
    const rows = await soloRows(model, script, { kvType: options.kvType });
    await run(
      await model.createContext({ contextSize, sequences: SEQUENCES, microBatchSize: 5, ...options }),
      script,
      rows,
    );
  });
}

test("going back within the limit is free, and going further evaluates the sequence again", async (t) => {
  const [model, tokens] = [await loadFor(t, familyFile("gemma3")), someTokens(400)];
  for (const [length, evaluated] of [
    [390, 1],
    [200, 201],
  ]) {
    const context = await holding(model, tokens, { rewindLimit: 10 });
    await context.memory.remove(0, length);
    const expected = await freshRow(model, [...tokens.slice(0, length), 42]);
    assert.deepEqual(await counted(context, () => nextRow(context)), [evaluated, expected]);
  }
});

test("a shift keeps the windows", async (t) => {
  const [model, rows] = [await loadFor(t, familyFile("gemma3")), []];
  for (const rewindLimit of [undefined, 0]) {
    const context = await holding(model, someTokens(300), { rewindLimit, sequences: 2 });
    await context.memory.copy(0, 1);
    await context.memory.remove(1, 4, 100);
    await context.memory.shift(1, 100, 300, -96);
    rows.push([await counted(context, () => nextRow(context, 1)), await nextRow(context, 0)]);
  }
  assert.deepEqual(rows[1], rows[0]);
});

test("an edited sequence that goes back past its window changes no other, and no other changes it", async (t) => {
  const [model, tokens] = [await loadFor(t, familyFile("gemma3")), someTokens(300)];
  async function rowsOf(options, goesBack) {
    const context = await holding(model, tokens, { sequences: 3, ...options });
    await context.memory.copy(0, 1);
    await context.memory.remove(1, 4, 100);
    await context.memory.copy(1, 2);
    await context.memory.remove(2, 200);
    if (goesBack) await nextRow(context, 2);
    const others = [await nextRow(context, 0), await nextRow(context, 1)];
    if (!goesBack) await nextRow(context, 2);
    return [others, await nextRow(context, 2)];
  }
  const [first, last] = [await rowsOf({ rewindLimit: 8 }, true), await rowsOf({ rewindLimit: 8 }, false)];
  assert.deepEqual(first, last);
  assert.deepEqual(first[0], (await rowsOf({}, true))[0]);
  await assert.rejects(rowsOf({ rewindLimit: 8, contextSize: 310 }, true), weftError("context-full", /rewindLimit/));
});

test("a state without its earlier windows goes on in any context, and can still go back", async (t) => {
  const [model, tokens] = [await loadFor(t, familyFile("gemma3")), someTokens(300)];
  for (const [from, to] of [
    [0, 0],
    [0, undefined],
    [undefined, 0],
  ]) {
    const context = await model.createContext({ rewindLimit: to });
    await context.memory.restore(0, await (await holding(model, tokens, { rewindLimit: from })).memory.save(0));
    assert.deepEqual(await counted(context, () => nextRow(context)), [1, await freshRow(model, [...tokens, 42])]);
    await context.memory.remove(0, 100);
    assert.deepEqual(await nextRow(context), await freshRow(model, [...tokens.slice(0, 100), 42]));
  }
});

test("completions with a limit give the same text, and reuse a prefix only while its window is there", async (t) => {
  const tokens = someTokens(600);
  async function replies(context) {
    const [model, all] = [await loadFor(t, familyFile("gemma3"), { context }), []];
    for (const length of [500, 600, 100]) {
      const { choices, usage } = await model.completions.create({
        prompt: tokens.slice(0, length),
        max_tokens: 4,
        seed: 1,
      });
      all.push([choices[0].text, usage.prompt_tokens_details.cached_tokens]);
    }
    return all;
  }
  const plain = await replies({});
  assert.deepEqual(
    plain.map(([, cached]) => cached),
    [0, 500, 99],
  );
  assert.deepEqual(await replies({ rewindLimit: 0 }), plain.with(2, [plain[2][0], 0]));
});

test("each takes less memory", async (t) => {
  async function growth(options) {
    const { model, liveBytes } = await loadWatched(t, familyFile("gemma3", { type: "Q8_0", width: 256 }));
    const context = await holding(model, someTokens(100), { contextSize: 1000, ...options });
    const before = await liveBytes();
    await context.decode(Batch.from(someTokens(900), { logits: "none" }));
    return (await liveBytes()) - before;
  }
  const [plain, quantised, windowed] = await Promise.all([{}, { kvType: "q8" }, { rewindLimit: 0 }].map(growth));
  t.diagnostic(`${plain}, ${quantised} and ${windowed} bytes`);
  assert.ok(quantised < 0.65 * plain && windowed < 0.4 * plain);
});

test("bad values are refused", async (t) => {
  const model = await loadFor(t, familyFile("llama"));
  for (const options of [{ kvType: "q4" }, { rewindLimit: -1 }, { rewindLimit: Infinity }]) {
    const refusal = weftError("invalid-argument", new RegExp(Object.keys(options)[0]));
    await assert.rejects(model.createContext(options), refusal);
    await assert.rejects(loadFor(t, familyFile("llama"), { context: options }), refusal);
  }
});
