// Hidden states, attention and the lens as outputs: how they are batched, what they cost, and what is refused.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Batch } from "weft-llm";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertClose, weftError } from "../support/assertions.mjs";
import { freshRow, loadTiny } from "../support/decoding.mjs";
import { asFile } from "../support/models/adapters.mjs";
import { familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { logSoftmax, sum, times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadTiny({ layers: 3 });
after(() => model.dispose());
const SIZE = model.info.embeddingSize;

function batchOf(tokens, optionsOf) {
  const batch = new Batch();
  tokens.forEach((token, index) => batch.add(token, optionsOf(index)));
  return batch;
}

for (const name of ["llama", "gemma4", "qwen35", "gpt-oss"]) {
  test(`${name} gives an entry the same bits, whatever its neighbours ask for and however they are batched`, async (t) => {
    const [whole, cut] = await Promise.all([1, 2].map((threads) => loadFor(t, familyFile(name), { threads })));
    const { layerCount, attentionLayers: attention } = whole.info;
    const [tokens, hiddenStates, random] = [TOKENS.slice(0, 80), times(layerCount, (layer) => layer), seeded(1)];
    const all = await (
      await whole.createContext()
    ).decode(batchOf(tokens, () => ({ hiddenStates, attention, logits: true })));

    const context = await cut.createContext({ sequences: 2, microBatchSize: 7 });
    const some = (layers) => layers.filter(() => random.float() < 0.2);
    for (let first = 0, end; first < tokens.length; first = end) {
      end = Math.min(tokens.length, first + 1 + random.int(random.int(2) * 16 + 1));
      const asked = times(end - first, () => ({
        hiddenStates: some(hiddenStates),
        attention: some(attention),
        logits: random.float() < 0.1,
      }));
      const batch = batchOf(tokens.slice(first, end), (index) => asked[index]);
      batch.add(5, { seq: 1 });
      const outputs = await context.decode(batch);
      for (const [index, { hiddenStates, attention, logits }] of asked.entries()) {
        const compare = (getter, ...layer) =>
          assert.deepEqual(outputs[getter](index, ...layer), all[getter](first + index, ...layer));
        hiddenStates.forEach((layer) => compare("getHiddenStateIth", layer));
        attention.forEach((layer) => compare("getAttentionIth", layer));
        if (logits) compare("getLogitsIth");
      }
    }
  });
}

test("an entry that asks for a hidden state takes no row of logits, and runs nothing past the last layer's keys", async (t) => {
  const gguf = MODELS.llama();
  const last = gguf.metadata["llama.block_count"] - 1;
  // Whatever goes through the last layer's network overflows.
  const blown = (tensor) =>
    tensor.name.startsWith(`blk.${last}.ffn_`) ? { ...tensor, data: tensor.data.map((x) => 1e15 * x) } : tensor;
  const context = await (await loadFor(t, asFile({ ...gguf, tensors: gguf.tensors.map(blown) }))).createContext();
  await context.decode(batchOf([1, 2], () => ({ hiddenStates: [last - 1], attention: [last] })));
  assert.equal((await context.stats()).outputRows, 0);
  await assert.rejects(context.decode(batchOf([3], () => ({ hiddenStates: [last] }))), weftError("invalid-model"));
});

test("attention has a weight for each entry that the sequence still holds, and none outside a window", async (t) => {
  const context = await (await loadFor(t, familyFile("gemma3"))).createContext();
  await context.decode(Batch.from(TOKENS.slice(0, 60)));
  await context.memory.remove(0, 2, 12);
  const outputs = await context.decode(batchOf([9], () => ({ attention: [0] })));
  for (const head of outputs.getAttentionIth(-1, 0)) {
    assert.equal(head.length, 51);
    assertClose([sum(head)], [1]);
    assert.deepEqual([head[0], head.at(-1) > 0], [0, true]);
  }
});

test("the lens gives the likeliest tokens and chosen ones, row by row, and touches no sequence", async () => {
  const context = await model.createContext({ contextSize: 4, samplers: { 0: [{ type: "greedy" }] } });
  await context.decode(Batch.from([1, 2, 3]));
  const rows = new Float32Array(300 * SIZE).map(seeded(2).normal);
  const [raw, few] = [await context.logitLens(rows), await context.logitLens(rows, { top: 2, targets: [7] })];
  for (const row of [0, 1, 299]) {
    const [logprobs, top] = [logSoftmax(raw.getLogitsIth(row)), few.getTopIth(row)];
    assert.equal(top.tokens[0], logprobs.indexOf(Math.max(...logprobs)));
    assertClose(few.getLogprobsIth(row), [logprobs[7]]);
    assert.deepEqual(
      (await context.logitLens(rows.subarray(row * SIZE, (row + 1) * SIZE))).getLogitsIth(0),
      raw.getLogitsIth(row),
    );
  }
  assert.deepEqual(await context.memory.range(0), { min: 0, max: 2 });
});

test("each mistake is a typed error that leaves the context as it was", async () => {
  const [context, vector] = [
    await model.createContext({ contextSize: 40_000, sequences: 2 }),
    new Float32Array(SIZE).fill(1),
  ];
  await context.decode(Batch.from([1, 2, 3]));
  const decode = (length, options) => async () => context.decode(batchOf(Array(length).fill(4), () => options));
  const steer =
    (...vectors) =>
    () =>
      context.setSteering(0, [{ layer: 0, vector }, ...vectors]);
  const stopped = (controller = new AbortController()) => ({
    signal: controller.signal,
    onProgress: () => controller.abort(new RangeError("stop")),
  });
  const mistakes = [
    [decode(2, { hiddenStates: [0, 3] }), "invalid-batch", /entry 0 asks for layer 3, but layers run from 0 to 2/],
    [decode(2, { attention: [2 ** 31 - 1] }), "invalid-batch", /layer 2147483647/],
    [decode(2, { attention: [-1] }), "invalid-batch", /attention\[0\]/],
    [decode(2, { hiddenStates: 1 }), "invalid-batch", /hiddenStates/],
    // Half of 7,000 squared, for 4 heads in 3 layers, is 1.1 GiB.
    [decode(7000, { attention: [0, 1, 2] }), "invalid-batch", /1 GiB/],
    [steer({ layer: 3, vector }), "invalid-argument", /vectors\[1\]\.layer is 3, but layers run from 0 to 2/],
    [steer({ layer: 1, vector: vector.subarray(1) }), "invalid-argument", /has 63 numbers.* 64/],
    [steer({ layer: 1, vector: vector.with(5, NaN) }), "invalid-argument", /vector\[5\].*NaN/],
    [steer({ layer: 1, vector: vector.with(5, 1e8), scale: 1e8 }), "invalid-argument", /once scaled/],
    [steer({ layer: 1, vector, strength: 2 }), "invalid-argument", /strength/],
    [() => context.setSteering(2, [{ layer: 0, vector }]), "invalid-argument", /sequence 2/],
    [() => context.setSteering(0), "invalid-argument", /a list/],
    [() => context.setAdapters(0, [{ id: 0 }]), "invalid-argument", /no adapter of this model, which has none/],
    [() => context.logitLens(vector.subarray(1)), "invalid-argument", /63 numbers/],
    [() => context.logitLens(vector.with(9, Infinity)), "invalid-argument", /hiddenStates\[9\]/],
    [() => context.logitLens([...vector]), "invalid-argument", /Float32Array/],
    [() => context.logitLens(vector, { targets: [301] }), "invalid-batch", /301/],
  ];
  for (const [mistake, code, message] of mistakes) await assert.rejects(mistake, weftError(code, message));
  await assert.rejects(
    context.decode(
      batchOf(Array(900).fill(4), () => ({ attention: [0] })),
      stopped(),
    ),
    RangeError,
  );
  assert.deepEqual((await context.decode(Batch.from([4]))).getLogitsIth(0), await freshRow(model, [1, 2, 3, 4]));

  const outputs = await decode(1, { hiddenStates: [0, 2] })();
  assert.throws(() => outputs.getHiddenStateIth(0, 1), weftError("no-output", /asked for layer 0, 2, and not 1/));
  assert.throws(() => outputs.getAttentionIth(0, 0), weftError("no-output", /getHiddenStateIth\(0, layer\)/));
});

test("a recurrent layer refuses attention by name, and an encoder the lens", async (t) => {
  const [hybrid, encoder] = await Promise.all(["lfm2", "roberta"].map((name) => loadFor(t, familyFile(name))));
  const [context, layer] = [
    await hybrid.createContext(),
    [0, 1, 2].find((one) => !hybrid.info.attentionLayers.includes(one)),
  ];
  await assert.rejects(
    context.decode(batchOf([1], () => ({ attention: [layer] }))),
    weftError("unsupported", RegExp(`layer ${layer}, which is recurrent`)),
  );
  assert.deepEqual((await context.decode(Batch.from([4]))).getLogitsIth(0), await freshRow(hybrid, [4]));
  const row = new Float32Array(encoder.info.embeddingSize);
  await assert.rejects((await encoder.createContext()).logitLens(row), weftError("unsupported"));
});
