// Outputs cost only what was asked for.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Batch } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { loadTiny } from "../support/decoding.mjs";
import { loadWatched } from "../support/heap.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { applyChain } from "../support/sampler-definitions.mjs";

const LARGE = { vocabSize: 262_144, type: "Q8_0", width: 32 };
const [small, large] = await Promise.all([loadTiny(), loadTiny(LARGE)]);
after(() => Promise.all([small.dispose(), large.dispose()]));

const FILTERS = [
  { type: "top-k", k: 40 },
  { type: "top-p", p: 0.95 },
  { type: "temperature", value: 0.8 },
];

function batchOf(length, optionsOf) {
  const batch = new Batch();
  someTokens(length).forEach((token, index) => batch.add(token, optionsOf(index)));
  return batch;
}

/** Sequences 0 and 1 have samplers, and this one gives raw rows. */
const RAW = 2;

/** A context, and 200 batches for it of 1 to 50 entries each: for sampled sequences, for the raw one, and mixed. */
async function mixedWork(model) {
  const samplers = { 0: [...FILTERS, { type: "dist" }], 1: [{ type: "dry", multiplier: 1 }, ...FILTERS] };
  const context = await model.createContext({ sequences: 3, microBatchSize: 16, samplers });
  const batches = times(200, (index) => {
    const sequences = [[0, 1], [RAW], [0, RAW, 1]][index % 3];
    return times(1 + (index % 50), (i) => ({ seq: sequences[i % sequences.length], logits: i % 5 !== 4 }));
  });
  async function decode(entries, index) {
    await context.decode(batchOf(entries.length, (at) => entries[at]));
    if (index % 10 === 9) await context.memory.clear();
  }
  return { context, batches, decode };
}

test("stats count the tokens and rows of each decode, and only raw rows are copied", async () => {
  const { context, batches, decode } = await mixedWork(small);
  const { outputAllocations } = await context.stats();
  const expected = { tokens: 0, outputRows: 0, logitsBytesCopied: 0, outputAllocations };
  for (const [index, entries] of batches.entries()) {
    await decode(entries, index);
    const flagged = entries.filter(({ logits }) => logits);
    expected.tokens += entries.length;
    expected.outputRows += flagged.length;
    expected.logitsBytesCopied += 4 * small.info.vocabSize * flagged.filter(({ seq }) => seq === RAW).length;
    const stats = await context.stats();
    assert.deepEqual(stats, { ...expected, heapBytes: stats.heapBytes });
  }
});

// tests/native/allocations.rs counts the allocations of the engine alone. Here the bindings are included, which
// allocate a task for each call.
test("once its KV cache has grown, a context decodes without allocating a row of logits, and keeps nothing", async (t) => {
  const { model, costOf } = await loadWatched(t, untiedFile({ vocabSize: 3000 }));
  const { batches, decode } = await mixedWork(model);
  async function decodeAll() {
    for (const [index, entries] of batches.entries()) await decode(entries, index);
  }
  await decodeAll();
  const { written, kept } = await costOf(decodeAll);
  t.diagnostic(`${batches.length} decodes wrote to ${written} bytes, and kept ${kept}`);
  assert.ok(written < 4 * model.info.vocabSize, `the decodes wrote to ${written} bytes of free memory`);
  assert.ok(kept < 4 * batches.length, `the decodes kept ${kept} bytes`);
});

test("targets and top copy no row, and embeddings and unflagged entries are not even projected", async () => {
  const context = await small.createContext();
  const requests = [{}, { embedding: true }, { top: 5 }, { targets: [1, 2] }, { top: 1, targets: [3] }, {}];
  await context.decode(batchOf(requests.length, (index) => requests[index]));
  const { tokens, outputRows, logitsBytesCopied } = await context.stats();
  assert.deepEqual({ tokens, outputRows, logitsBytesCopied }, { tokens: 6, outputRows: 3, logitsBytesCopied: 0 });
});

for (const shape of [{ vocabSize: 301 }, LARGE]) {
  test(`512 outputs of top: 10 need no more heap than one, with ${shape.vocabSize} tokens`, async (t) => {
    const { model, costOf } = await loadWatched(t, untiedFile(shape));
    const context = await model.createContext();
    // Its one output has as many requests as the next batch has in all, so that the batch itself needs no more memory.
    const one = await context.decode(
      batchOf(512, (index) => (index === 511 ? { top: 10, targets: someTokens(511) } : {})),
    );
    await context.memory.clear();
    let all;
    const { written } = await costOf(async () => (all = await context.decode(batchOf(512, () => ({ top: 10 })))));
    // The encoded batch takes 16 kB on its way in. The ten tokens and log-probabilities of every entry would add 40 kB.
    assert.ok(written < 24_000, `the decode wrote to ${written} bytes of free memory`);
    const { outputRows, logitsBytesCopied } = await context.stats();
    assert.deepEqual([outputRows, logitsBytesCopied, all.indices.length], [513, 0, 512]);
    assert.deepEqual(all.getTopIth(511), one.getTopIth(511));
  });
}

test("top and a chain pick the right few of 262,144 tokens", async () => {
  const context = await large.createContext({ sequences: 2, samplers: { 1: FILTERS } });
  const outputs = await context.decode(batchOf(1, () => ({ seq: [0, 1], logits: true, top: 10 })));
  const row = outputs.getLogitsIth(0);
  // The definitions are slow, and tokens outside the best hundred could never pass the top-k.
  const hundredth = row.toSorted().at(-100);
  const contenders = row.map((logit) => (logit >= hundredth ? logit : -Infinity));
  const tokensLeftBy = (chain) => applyChain(chain, contenders).map(({ token }) => token);
  assert.deepEqual([...outputs.getTopIth(0).tokens], tokensLeftBy([{ type: "top-k", k: 10 }]));
  assert.deepEqual([...outputs.getCandidatesIth(0, 1).tokens], tokensLeftBy(FILTERS));
});

test("over 1 GiB of rows is refused before any work, also where the size would wrap around", async () => {
  const context = await large.createContext({ contextSize: 16_384 });
  const tooMuch = weftError("invalid-batch", /1 GiB/, /`targets`/, /`top`/);
  for (const rows of [1025, 4096, 8193, 16_384]) {
    await assert.rejects(context.decode(Batch.from(someTokens(rows), { logits: "all" })), tooMuch);
  }
  await assert.rejects(context.decode(batchOf(513, () => ({ top: 2 ** 31 - 1 }))), tooMuch);
  assert.equal((await context.stats()).tokens, 0);
  assert.equal(await context.memory.range(0), null);
});

test("a disposed context gives all of its memory back", async (t) => {
  const { model, costOf } = await loadWatched(t, untiedFile());
  async function useContexts(count) {
    for (let round = 0; round < count; round++) {
      const context = await model.createContext({ samplers: { 0: FILTERS } });
      await context.decode(Batch.from(someTokens(100)));
      await context.dispose();
    }
  }
  await useContexts(1);
  const { kept } = await costOf(() => useContexts(50));
  // The smallest allocation takes 16 bytes.
  assert.ok(kept < 50 * 16, `50 contexts left ${kept} bytes behind`);
});
