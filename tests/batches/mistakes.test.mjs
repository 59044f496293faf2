// Arguments that would otherwise be misread in silence, or would harm the model.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Batch } from "weft-llm";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";

test("each mistake is named, and the context still holds what it held", async (t) => {
  const model = await loadFor(t, tinyFile());
  const context = await model.createContext({ sequences: 2 });
  await context.decode(Batch.from([1, 2, 3]));
  const cyclic = { type: "top-k", k: 3 };
  cyclic.k = cyclic;
  const user = [{ role: "user", content: "hello" }];

  for (const [mistake, message] of [
    [() => Batch.from([1], { seqId: 1 }), /no option "seqId" here, only pos, seq, logits/],
    [() => Batch.from([1], { top: 5 }), /no option "top"/],
    [() => new Batch([1, 2]), /Batch\.from\(tokens\)/],
    [() => model.createContext({ nCtx: 64 }), /no option "nCtx"/],
    [() => model.createContext({ samplers: new Map() }), /samplers must be a plain object, but is of type Map/],
    [() => context.decode(Batch.from([4]), AbortSignal.abort()), /is of type AbortSignal/],
    [() => context.memory.clear(1), /remove\(seq\)/],
    [() => context.setSampler(0, [cyclic]), /`k` of sampler 0 .* must be a number, but is an object/],
    [() => context.setSampler(0, ["greedy"]), /chain\[0\] must be a plain object/],
    [() => context.setSampler(0, [{ type: "temperature", value: 1 }, { type: "top-k" }]), /sampler 1 .*`k`/],
    [() => context.setSampler(0, [{ type: "dist", seed: -1 }]), /left out for a random one/],
    [() => model.perplexity(Buffer.from("hello hello hello"), { window: 4 }), /decode these bytes first/],
    [() => model.tokenizeChat([{ role: "user", text: "hello" }]), /messages\[0\]\.content/],
    [() => model.tokenizeChat(user, { template: `{{ 1${"+1".repeat(10_000)} }}` }), /over 1000 operators/],
    [() => model.tokenizeChat(user, { template: `{{ 1${" or 1".repeat(10_000)} }}` }), /over 1000 operators/],
  ]) {
    await assert.rejects(async () => mistake(), { name: "WeftError", code: /^invalid-(argument|batch)$/, message });
  }
  assert.deepEqual(await context.memory.range(0), { min: 0, max: 2 });
  for (const [operation, result] of [
    ["+1", "1000"],
    ["|abs", "1"],
  ]) {
    const tokens = await model.tokenizeChat([{ role: "user", content: "" }], {
      template: `{{ 1${operation.repeat(999)} }}`,
    });
    assert.equal(await model.detokenize(tokens), result);
  }
});

test("a chain in a proxy, as reactive frameworks keep it, is a chain", async (t) => {
  const context = await (await loadFor(t, tinyFile())).createContext();
  const bias = new Proxy({ type: "logit-bias", bias: new Proxy({ 7: 100 }, {}) }, {});
  await context.setSampler(0, new Proxy([bias, { type: "greedy" }], {}));
  assert.equal((await context.decode(Batch.from([1]))).getSampledTokenIth(-1), 7);
});

test("typed arrays may come from another frame, and one whose buffer was transferred is named as such", async (t) => {
  const model = await loadFor(t, tinyFile());
  const context = await model.createContext();
  const vector = await model.tokenEmbeddings([1]);
  await context.decode(Batch.from([1]));
  const added = (add) => {
    const batch = new Batch();
    add(batch);
    return batch;
  };
  const rowOf = async (batch) => (await (await model.createContext()).decode(batch)).getLogitsIth(-1);
  const row = await rowOf(Batch.from([1]));
  const restored = (state) => context.memory.restore(0, state).then(() => context.memory.save(0));

  for (const [array, use] of [
    [Int32Array.of(1), (tokens) => model.tokenEmbeddings(tokens)],
    [Int32Array.of(1), async (tokens) => rowOf(Batch.from(tokens))],
    [vector.slice(), async (vector) => rowOf(added((batch) => batch.addVector(vector, { logits: true })))],
    [vector.slice(), async (vectors) => rowOf(added((batch) => batch.addVectors(vectors)))],
    [row, (row) => context.sample(row, [{ type: "greedy" }])],
    [await context.memory.save(0), restored],
  ]) {
    const foreign = runInNewContext(`${array.constructor.name}.from(array)`, { array });
    assert.deepEqual(await use(foreign), await use(array));
    structuredClone(array.buffer, { transfer: [array.buffer] });
    await assert.rejects(use(array), { name: "WeftError", message: /but is detached/ });
  }
});

test("lists of candidates count toward the limit on outputs, by the most that a chain can leave", async (t) => {
  const model = await loadFor(t, tinyFile({ vocabSize: 100_000, width: 32, layers: 1 }));
  const context = await model.createContext({ samplers: { 0: [{ type: "temperature", value: 1 }] } });
  const batch = Batch.from(Array(900).fill(1), { logits: "all" });
  await assert.rejects(context.decode(batch), { code: "invalid-batch", message: /1 GiB.*top-k/ });
  await context.setSampler(0, [{ type: "top-k", k: 2 }]);
  assert.equal((await context.decode(batch)).getCandidatesIth(-1).tokens.length, 2);
});

test("a state is refused by the same weights under settings that change keys and values", async (t) => {
  const contextOf = async (metadata) => (await loadFor(t, tinyFile({ metadata }))).createContext();
  const source = await contextOf({});
  await source.decode(Batch.from([1, 2]));
  const state = await source.memory.save(0);
  for (const metadata of [{ "llama.rope.dimension_count": 8 }, { "llama.attention.layer_norm_rms_epsilon": 1e-3 }]) {
    await assert.rejects((await contextOf(metadata)).memory.restore(0, state), { code: "invalid-state" });
  }
});
