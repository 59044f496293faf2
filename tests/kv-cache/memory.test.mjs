// `context.memory`: sharing, shifting, saving and restoring the sequences of the KV cache.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { Batch } from "weft-llm";
import { assertClose, weftError } from "../support/assertions.mjs";
import { freshRow, loadTiny } from "../support/decoding.mjs";
import { someTokens } from "../support/numbers.mjs";

const model = await loadTiny();
after(() => model.dispose());

/** Keys are stored as F16, so rotating them again rounds them again. */
const F16_NOISE = 1e-2;
const nextRow = async (context, seq = 0) => (await context.decode(Batch.from([42], { seq }))).getLogitsIth(-1);

async function holding(tokens, options, owner = model) {
  const context = await owner.createContext(options);
  await context.decode(Batch.from(tokens, { logits: "none" }));
  return context;
}

test("shared tokens take one cell each, until a shift needs copies of them", async () => {
  const context = await holding(someTokens(8), { contextSize: 10, sequences: 3 });
  await context.memory.copy(0, 1);
  await context.decode(Batch.from([1, 2], { seq: [0, 1] }));
  await context.memory.copy(1, 2);
  await assert.rejects(context.memory.shift(2, 0, 10, 5), weftError("context-full", /share/));
  await context.memory.keep(2);
  await context.memory.shift(2, 0, 10, 5);
  assert.deepEqual(await context.memory.range(2), { min: 5, max: 14 });
});

test("a shifted sequence continues as if decoded there, and the sequence that shared its cells as if nothing had happened", async () => {
  const tokens = someTokens(12);
  const context = await holding(tokens, { sequences: 2 });
  await context.memory.copy(0, 1);
  await context.memory.shift(1, 0, 12, 100);
  assertClose(await nextRow(context, 1), await freshRow(model, [...tokens, 42], 100), F16_NOISE);
  assert.deepEqual(await nextRow(context, 0), await freshRow(model, [...tokens, 42]));
});

test("in one layer, where keys depend on no other token, closing a gap is as if it had never been", async (t) => {
  const shallow = await loadTiny({ layers: 1 });
  t.after(() => shallow.dispose());
  const tokens = someTokens(20);
  const context = await holding(tokens, {}, shallow);
  await context.memory.remove(0, 4, 11);
  await context.memory.shift(0, 11, 20, -7);
  assertClose(await nextRow(context), await freshRow(shallow, [...tokens.toSpliced(4, 7), 42]), F16_NOISE);
});

test("bad ranges and sequences are refused, and change nothing", async () => {
  const context = await holding([1, 2, 3]);
  const { memory } = context;
  for (const [call, pattern] of [
    [() => memory.remove(0, -1), /from/],
    [() => memory.remove(0, 0, -1), /to/],
    [() => memory.remove(0, 2, 1), /to must be an integer from 2/],
    [() => memory.remove(-1), /seq/],
    [() => memory.copy(0, 1), /no sequence 1/],
    [() => memory.keep(1), /no sequence 1/],
    [() => memory.range(1), /no sequence 1/],
    [() => memory.save(1), /no sequence 1/],
    [() => memory.shift(0, 2, 3, -1), /neighbours/],
    [() => memory.shift(0, 0, 3, 2 ** 31 - 1), /positions/],
    [() => memory.shift(0, 0, 3), /delta/],
    [() => memory.restore(0, [1, 2]), /Uint8Array/],
  ]) {
    await assert.rejects(call, weftError("invalid-argument", pattern));
  }
  assert.deepEqual(await nextRow(context), await freshRow(model, [1, 2, 3, 42]));
});

test("a state restores into another load of the model, with the tokens that samplers read", async (t) => {
  const state = await (await holding([1, 2, 3])).memory.save(0);
  const reloaded = await loadTiny();
  t.after(() => reloaded.dispose());
  const context = await reloaded.createContext({ contextSize: 4, sequences: 2 });
  await context.memory.restore(1, state);
  assert.deepEqual(await context.memory.save(1), state);
  const favourSeen = [{ type: "penalties", presence: -1 }, { type: "greedy" }];
  assert.equal(await context.sample(new Float32Array(model.info.vocabSize), favourSeen, 1), 1);
  assert.deepEqual(await nextRow(context, 1), await freshRow(model, [1, 2, 3, 42]));
});

test("a state holds each key and value, and the scale of each head, in two bytes", async () => {
  const size = async (tokens) => (await (await holding(tokens)).memory.save(0)).length;
  const [layers, keyWidth, heads, recordBytes] = [2, 32, 2, 28];
  assert.equal((await size([1, 2])) - (await size([1])), recordBytes + 2 * (2 * layers * (keyWidth + heads)));
});

test("a state with any byte changed, missing or added is refused", async () => {
  const state = await (await holding([7, 8])).memory.save(0);
  const context = await holding([1, 2, 3]);
  const refused = (bytes, ...why) =>
    assert.rejects(context.memory.restore(0, bytes), weftError("invalid-state", ...why));
  await Promise.all([
    ...Array.from(state, (byte, at) => refused(state.with(at, byte ^ (1 << (at % 8))))),
    ...Array.from(state, (_, length) => refused(state.subarray(0, length))),
    refused(Uint8Array.of(...state, 0), /damaged/),
    refused(state.with(4, 6), /format version 6/),
  ]);
  assert.deepEqual(await nextRow(context), await freshRow(model, [1, 2, 3, 42]));
});

for (const [difference, options] of Object.entries({
  weights: { seed: 2 },
  quantisation: { type: "F16" },
  shape: { layers: 3 },
  rotation: { metadata: { "llama.rope.freq_base": 500.5 } },
})) {
  test(`a state from a model with other ${difference} is refused`, async (t) => {
    const foreign = await loadTiny(options);
    t.after(() => foreign.dispose());
    const state = await (await holding([7, 8], {}, foreign)).memory.save(0);
    const { memory } = await holding([1, 2, 3]);
    await assert.rejects(memory.restore(0, state), weftError("invalid-state", /another model/));
    assert.deepEqual(await memory.range(0), { min: 0, max: 2 });
  });
}

test("a state that was saved in format version 1 still continues as a fresh decode does", async () => {
  // The sample is `memory.save(0)` after these tokens, on this file's model. Users have such states: never write it
  // anew.
  const tokens = [...Buffer.from("warp and weft")];
  const context = await model.createContext();
  await context.memory.restore(0, await readFile(new URL("../samples/state-v1.bin", import.meta.url)));
  assert.deepEqual(await context.memory.range(0), { min: 0, max: tokens.length - 1 });
  assertClose(await nextRow(context), await freshRow(model, [...tokens, 42]), F16_NOISE);
});
