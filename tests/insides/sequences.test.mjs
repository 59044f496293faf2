// Steering and adapters on a context's sequences: what they compute, and that no cell serves other settings than its own.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { Batch, loadModel } from "weft-llm";
import { meanDivergence } from "../support/answers/measures.mjs";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertClose, assertUnder, weftError } from "../support/assertions.mjs";
import { asFiles } from "../support/files.mjs";
import { loadWatched } from "../support/heap.mjs";
import { rowsWith } from "../support/insides.mjs";
import { asFile, loraFor, loraGguf, merged, pairsFor, seededSteering } from "../support/models/adapters.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { MODELS } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";

const gguf = tinyModel({ tied: false, layers: 3 });
const model = await loadModel(asFile(gguf), { threads: 1 });
after(() => model.dispose());
const PAIRS = [pairsFor(gguf), pairsFor(gguf, { seed: 2, rank: 37, only: /attn_[qv]|2.ffn/ })];
const [first, second] = await Promise.all(PAIRS.map((pairs) => model.loadAdapter(asFile(loraGguf("llama", pairs)))));
const steering = seededSteering([0, 2], 64);
const text = { Batch, model, tokens: TOKENS.slice(0, 20), positions: [0, 9, 19] };
const next = async (context, seq, tokens = [7]) => (await context.decode(Batch.from(tokens, { seq }))).getLogitsIth(-1);

test("several adapters, each with its scale, give the answers of the merged weights", async (t) => {
  const expected = await rowsWith({
    ...text,
    model: await loadFor(t, asFile(merged(gguf, [PAIRS[0], -0.5], [PAIRS[1], 3]))),
  });
  const actual = await rowsWith({
    ...text,
    adapters: [
      { ...first, scale: -0.5 },
      { ...second, scale: 3 },
    ],
  });
  assertUnder(t, "mean KL", meanDivergence(expected, actual), 1e-6);
});

test("beside quantised weights an adapter is rounded to bytes, which costs no more than they do", async (t) => {
  const checkpointWith = (...uses) => asFiles(checkpointOf(merged(gguf, ...uses)));
  const [exact, whole, base] = await Promise.all([
    loadFor(t, checkpointWith([PAIRS[0], 1]), { quantize: "none" }),
    loadFor(t, checkpointWith([PAIRS[0], 1]), { quantize: "q8_0" }),
    loadFor(t, checkpointWith(), { quantize: "q8_0" }),
  ]);
  const all = { ...text, positions: [...text.tokens.keys()] };
  const costOf = async (options) =>
    meanDivergence(await rowsWith({ ...all, model: exact }), await rowsWith({ ...all, ...options }));
  const adapters = [await base.loadAdapter(asFile(loraGguf("llama", PAIRS[0])))];
  assertUnder(
    t,
    "KL over that of merged weights",
    (await costOf({ model: base, adapters })) / (await costOf({ model: whole })),
    1.5,
  );
});

test("steering adds its scaled vector to the state after its layer, and to no earlier one", async () => {
  const states = async (vectors) => {
    const [context, batch] = [await model.createContext(), new Batch()];
    await context.setSteering(0, vectors);
    batch.add(5, { hiddenStates: [0, 1] });
    const outputs = await context.decode(batch);
    return [0, 1].map((layer) => outputs.getHiddenStateIth(0, layer));
  };
  const [[a, b], plain] = [steering.map(({ vector }) => vector), await states(null)];
  const steered = await states([
    { layer: 1, vector: a, scale: -2 },
    { layer: 1, vector: [...b] },
  ]);
  assert.deepEqual(steered[0], plain[0]);
  assertClose(
    steered[1],
    plain[1].map((x, index) => x - 2 * a[index] + b[index]),
  );
});

test("a scale of 0 gives the plain model's bits", async () => {
  const zero = (list) => list.map((one) => ({ ...one, scale: 0 }));
  assert.deepEqual(
    await rowsWith({ ...text, adapters: zero([first, second]), steering: zero(steering) }),
    await rowsWith(text),
  );
});

for (const [name, type, threads] of [
  ["llama", "Q4_0", 2],
  ["llama", "F16", 1],
  ["qwen35", "F32", 2],
  ["gemma4", "Q8_0", 1],
]) {
  test(`in a batch of ${name} in ${type}, each sequence has the bits that it has alone`, async (t) => {
    const gguf = MODELS[name]({ type });
    const model = await loadFor(t, asFile(gguf), { threads });
    const [a, b] = await Promise.all(
      [6, 20].map((rank) => model.loadAdapter(asFile(loraFor(gguf, { rank, seed: rank })))),
    );
    const steering = seededSteering([0, model.info.layerCount - 1], model.info.embeddingSize);
    const settings = [
      {},
      { adapters: [a] },
      { adapters: [{ ...a, scale: 0.5 }] },
      { adapters: [b, a], steering },
      { steering },
    ];
    const [tokens, random] = [TOKENS.slice(0, 24), seeded(3)];
    const context = await model.createContext({ sequences: settings.length, microBatchSize: 19 });
    for (const [seq, { adapters = null, steering = null }] of settings.entries()) {
      await Promise.all([context.setAdapters(seq, adapters), context.setSteering(seq, steering)]);
    }
    const rows = settings.map(() => []);
    while (rows.some(({ length }) => length < tokens.length)) {
      const [batch, counts, owners] = [new Batch(), rows.map(({ length }) => length), []];
      for (const seq of times(1 + random.int(random.int(2) * 40 + 1), () => random.int(settings.length))) {
        if (counts[seq] < tokens.length) owners[batch.add(tokens[counts[seq]++], { seq, logits: true })] = seq;
      }
      const outputs = owners.length > 0 && (await context.decode(batch));
      owners.forEach((seq, index) => rows[seq].push(outputs.getLogitsIth(index)));
    }
    const positions = [...tokens.keys()];
    for (const [seq, own] of settings.entries())
      assert.deepEqual(rows[seq], await rowsWith({ Batch, model, tokens, positions, ...own }));
    assert.equal(new Set(rows.map(String)).size, settings.length);
  });
}

test("sequences share an entry only if their settings, now and so far, are the same", async () => {
  const context = await model.createContext({ sequences: 2 });
  const share = () => context.decode(Batch.from([7], { seq: [0, 1] }));
  await context.setAdapters(0, [first]);
  await assert.rejects(share(), weftError("invalid-batch", /steering or adapters differ/));
  await Promise.all([next(context, 0), next(context, 1), context.setAdapters(1, [first])]);
  await assert.rejects(share(), weftError("invalid-batch", /memory.copy/));
  await context.memory.copy(0, 1);
  assert.deepEqual(
    [(await share()).getLogitsIth(0)],
    await rowsWith({ ...text, tokens: [7, 7], positions: [1], adapters: [first] }),
  );
});

test("settings hold from when they are given, and are neither copied, saved nor cleared", async () => {
  const context = await model.createContext({ sequences: 4 });
  await Promise.all([context.setAdapters(0, [first]), context.setSteering(0, steering), context.memory.clear()]);
  assert.deepEqual(
    [await next(context, 0, [1, 2])],
    await rowsWith({ ...text, tokens: [1, 2], positions: [1], adapters: [first], steering }),
  );
  await Promise.all([
    context.memory.copy(0, 1),
    context.memory.copy(0, 3),
    context.memory.restore(2, await context.memory.save(0)),
  ]);
  const steered = await next(context, 0);
  await Promise.all([context.memory.remove(0, 2), context.setAdapters(0, null), context.setSteering(0, null)]);
  const plain = await next(context, 0);
  assert.notDeepEqual(plain, steered);
  assert.deepEqual([await next(context, 1), await next(context, 2)], [plain, plain]);

  // The restored entries are still known to differ from the same tokens in the plain model.
  await context.memory.remove(3, 0);
  await next(context, 3, [1, 2, 7]);
  await context.decode(Batch.from([8], { seq: [1, 2] }));
  await assert.rejects(context.decode(Batch.from([8], { seq: [0, 3] })), weftError("invalid-batch"));
});

test("entries that are evaluated again keep the settings that they had, and a restored state asks for them", async (t) => {
  const gguf = MODELS.gemma3();
  const model = await loadFor(t, asFile(gguf));
  const adapters = [await model.loadAdapter(asFile(loraFor(gguf)))];
  async function begun(options) {
    const context = await model.createContext({ sequences: 2, ...options });
    await context.setAdapters(0, adapters);
    await next(context, 0, someTokens(500));
    await context.setAdapters(0, null);
    return context;
  }
  const rewound = (context, seq) => context.memory.remove(seq, 30).then(() => next(context, seq));
  const [expected, context] = [await rewound(await begun(), 0), await begun({ rewindLimit: 0, microBatchSize: 8 })];
  await context.memory.restore(1, await context.memory.save(0));
  assert.deepEqual(await rewound(context, 0), expected);
  assert.ok((await context.stats()).tokens > 501, "nothing was evaluated again");

  await assert.rejects(rewound(context, 1), weftError("invalid-state", /steering and adapters that it had/));
  await context.setAdapters(0, adapters);
  assert.deepEqual(await rewound(context, 1), expected);
});

// It is `memory.save(0)` after the first nine of `TOKENS`, with the settings below. Users have such states: never write it anew.
test("a state of version 5 opens, and is known by its settings", async () => {
  const context = await model.createContext({ sequences: 2 });
  for (const seq of [0, 1]) await Promise.all([context.setAdapters(seq, [first]), context.setSteering(seq, steering)]);
  await next(context, 0, TOKENS.slice(0, 9));
  await context.memory.restore(1, await readFile(new URL("../samples/state-v5-adapted.bin", import.meta.url)));
  assertClose(await next(context, 1), await next(context, 0), 1e-3);
  await context.decode(Batch.from([8], { seq: [0, 1] }));
});

test("a disposed adapter serves the sequences that have it, and its memory goes with the last of them", async (t) => {
  const { model, liveBytes } = await loadWatched(t, asFile(gguf));
  const [context, source] = [await model.createContext(), asFile(loraFor(gguf, { rank: 64 }))];
  async function cycle() {
    const adapter = await model.loadAdapter(source);
    await model.completions.create({ prompt: "weft", max_tokens: 2, lora: [adapter] });
    await context.setAdapters(0, [adapter]);
    const expected = await next(context, 0);
    await Promise.all([adapter.dispose(), context.memory.clear()]);
    assert.deepEqual(await next(context, 0), expected);
    await assert.rejects(context.setAdapters(0, [adapter]), weftError("invalid-argument", /is disposed/));
    const held = await liveBytes();
    await Promise.all([context.setAdapters(0, null), context.memory.clear()]);
    return [held, await liveBytes()];
  }
  const [[held, freed], [, again]] = [await cycle(), await cycle()];
  assert.ok(held - freed > source.size / 2, `only ${held - freed} bytes were freed`);
  assert.ok(again - freed < 4096, `${again - freed} bytes have leaked`);
});

test("another model's adapter, one that comes twice and an endless scale are refused", async (t) => {
  const [context, foreign] = [
    await model.createContext(),
    await (await loadFor(t, asFile(gguf))).loadAdapter(asFile(loraFor(gguf))),
  ];
  for (const [adapters, message] of [
    [[foreign], /no adapter of this model, which has the ids 0, 1/],
    [[{ ...foreign, scale: 2 }], /no adapter of this model/],
    [[first, { id: first.id, scale: 2 }], /names adapter 0 twice/],
    [[{ ...first, scale: Infinity }], /adapters\[0\].scale/],
    [first, /a list of adapters/],
  ]) {
    await assert.rejects(context.setAdapters(0, adapters), weftError("invalid-argument", message));
  }
});
