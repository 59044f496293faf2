import assert from "node:assert/strict";
import { after, test } from "node:test";
import { inspect } from "node:util";
import { Batch } from "weft-llm";
import { assertClose, weftError } from "../support/assertions.mjs";
import { generate, loadTiny } from "../support/decoding.mjs";
import { ranked, someTokens, sum, times } from "../support/numbers.mjs";
import { applyChain } from "../support/sampler-definitions.mjs";

const model = await loadTiny();
after(() => model.dispose());

const GREEDY = { type: "greedy" };
const textOf = (token) => Buffer.from(model.tokenBytes(token, { special: true })).toString();
/** Longer than the default window, with repeats of many lengths on both sides of breakers. */
const HISTORY = [...Buffer.from("xyzabcdq abcde abcdf:abcdg ab:abcdh aaaaaa bcdi\nabcdj cdk xyz*abcde abcd xyzabcd")];

/** A row in which only the first few tokens are possible. */
function rowOf(logits) {
  const row = new Float32Array(model.info.vocabSize).fill(-Infinity);
  row.set(logits);
  return row;
}

const CHAINS = [
  [{ type: "logit-bias", bias: { 3: 5, 40: -2.5, 97: -Infinity } }],
  ...[0.5, 1.7, 0, -1].map((value) => [{ type: "temperature", value }]),
  ...[1, 5, 40, 300, 1000, 0].map((k) => [{ type: "top-k", k }]),
  ...[0, 0.3, 0.9, 1].map((p) => [{ type: "top-p", p }]),
  ...[0, 0.05, 0.5, 1].map((p) => [{ type: "min-p", p }]),
  ...[0, 0.2, 0.9, 1].map((p) => [{ type: "typical", p }]),
  ...[0.5, 2, -1].map((n) => [{ type: "top-n-sigma", n }]),
  ...[undefined, 0.02, 0.6].map((threshold) => [{ type: "xtc", probability: 1, threshold }]),
  [{ type: "xtc", probability: 0, threshold: 0.02 }],
  ...["top-p", "typical"].map((type) => [{ type, p: 0.1, minKeep: 6 }]),
  [{ type: "min-p", p: 0.5, minKeep: 6 }],
  [
    { type: "top-k", k: 8 },
    { type: "xtc", probability: 1, minKeep: 6 },
  ],
  [{ type: "temperature", value: 1, range: 0.5 }],
  [
    { type: "top-k", k: 8 },
    { type: "temperature", value: 0.5, range: 1, exponent: 2 },
  ],
  [{ type: "penalties" }],
  [{ type: "penalties", repeat: 1.5 }],
  [{ type: "penalties", lastN: 7, repeat: 1.2, frequency: 0.3, presence: -0.4 }],
  ...[0, -1, 1000].map((lastN) => [{ type: "penalties", lastN, frequency: 1 }]),
  [{ type: "dry", multiplier: 0.8 }],
  [{ type: "dry", multiplier: 2, base: 1.1, allowedLength: 1, lastN: 1000, breakers: [] }],
  [{ type: "dry", multiplier: 1, allowedLength: 3, lastN: 20, breakers: ["b"] }],
  [{ type: "dry", multiplier: 1, allowedLength: 1, lastN: -1, breakers: ["ab", " bc"] }],
  [
    { type: "temperature", value: 0.5 },
    { type: "top-p", p: 0.8 },
  ],
  [
    { type: "top-k", k: 30 },
    { type: "logit-bias", bias: { 97: 20, 98: -Infinity } },
    { type: "penalties", presence: 1 },
  ],
  [
    { type: "logit-bias", bias: { 0: -Infinity } },
    { type: "penalties", repeat: 1.1 },
    { type: "dry", multiplier: 0.8 },
    { type: "top-n-sigma", n: 3 },
    { type: "top-k", k: 40 },
    { type: "typical", p: 0.95 },
    { type: "top-p", p: 0.95 },
    { type: "min-p", p: 0.05 },
    { type: "xtc", probability: 1 },
    { type: "temperature", value: 0.8 },
  ],
];

for (const chain of CHAINS) {
  test(`${inspect(chain, { breakLength: Infinity, compact: true })} follows its definition`, async () => {
    // Sequence 0 has no sampler, so each entry also gives the row that the chain started from.
    const context = await model.createContext({ sequences: 2, microBatchSize: 16, samplers: { 1: chain } });
    const outputs = await context.decode(Batch.from(HISTORY, { seq: [0, 1], logits: "all" }));
    let expected;
    for (const index of HISTORY.keys()) {
      expected = applyChain(chain, outputs.getLogitsIth(index), { history: HISTORY.slice(0, index + 1), textOf });
      const { tokens, logits, probs } = outputs.getCandidatesIth(index, 1);
      const byToken = new Map(expected.map((candidate) => [candidate.token, candidate]));
      const wanted = (field) => Array.from(tokens, (token) => byToken.get(token)[field]);
      assert.deepEqual(tokens.toSorted(), Int32Array.from(byToken.keys()).sort(), `after entry ${index}`);
      assertClose(logits, wanted("logit"));
      assertClose(probs, wanted("p"));
      assert.deepEqual(logits, logits.toSorted().reverse());
    }
    assert.equal(await context.sample(outputs.getLogitsIth(-1), [...chain, GREEDY]), expected[0].token);
    await context.dispose();
  });
}

test("ties go to the lowest token", async () => {
  const context = await model.createContext();
  const row = rowOf([-1, -0, 0, 0]);
  assert.equal(await context.sample(row, [GREEDY]), 1);
  assert.equal(await context.sample(row, [{ type: "top-k", k: 1 }, { type: "dist" }]), 1);
});

test("top-p stops at a mass of exactly p, and typical goes past it", async () => {
  const context = await model.createContext();
  const lastLeft = (type) => [{ type, p: 0.5 }, { type: "logit-bias", bias: { 1: 1, 2: 2, 3: 3 } }, GREEDY];
  assert.equal(await context.sample(rowOf([0, 0, 0, 0]), lastLeft("top-p")), 1);
  assert.equal(await context.sample(rowOf([0, 0, 0, 0]), lastLeft("typical")), 2);
});

const DRAWS = 3000;
const drawsBy = {
  seed: (context, row, chainWith) => Promise.all(times(DRAWS, (seed) => context.sample(row, chainWith(seed)))),
  async position(context, row, chainWith) {
    await context.decode(Batch.from([1]));
    const drawAndMove = () => Promise.all([context.sample(row, chainWith(7)), context.memory.shift(0, 0, DRAWS, 1)]);
    return (await Promise.all(times(DRAWS, drawAndMove))).map(([token]) => token);
  },
};

function chiSquared(draws, probabilities) {
  assert.ok(draws.every((token) => token < probabilities.length));
  const count = (token) => draws.filter((drawn) => drawn === token).length;
  return sum(probabilities.map((p, token) => (count(token) - p * draws.length) ** 2 / (p * draws.length)));
}

// Chance exceeds these once in a thousand times, with 7 and with 3 degrees of freedom.
const [LIMIT_OF_8, LIMIT_OF_4] = [24.32, 16.27];

for (const [varied, draw] of Object.entries(drawsBy)) {
  test(`dist fits its distribution as the ${varied} varies`, async () => {
    const probabilities = [0.05, 0.4, 0.01, 0.2, 0.1, 0.004, 0.2, 0.036];
    const row = rowOf(probabilities.map((p) => Math.log(p) + 30));
    const draws = await draw(await model.createContext(), row, (seed) => [{ type: "dist", seed }]);
    assert.ok(chiSquared(draws, probabilities) < LIMIT_OF_8);
  });

  test(`xtc acts with its probability, apart from a draw of the same seed, as the ${varied} varies`, async () => {
    const [plain, excluded] = [
      [0.5, 0.3, 0.15, 0.05],
      [0, 0.6, 0.3, 0.1],
    ];
    const draws = await draw(await model.createContext(), rowOf(plain.map(Math.log)), (seed) => [
      { type: "xtc", probability: 0.3, threshold: 0.2, seed },
      { type: "dist", seed },
    ]);
    const mixture = plain.map((p, token) => 0.7 * p + 0.3 * excluded[token]);
    assert.ok(chiSquared(draws, mixture) < LIMIT_OF_4);
  });
}

test("a chain in the engine draws what context.sample draws from the raw row, also after a rewind", async () => {
  const chain = [
    { type: "penalties", repeat: 1.5 },
    { type: "dist", seed: 5 },
  ];
  const prompt = someTokens(5);
  const expected = await generate(model, prompt, chain, 20);
  const context = await model.createContext();
  await context.decode(Batch.from([...prompt, ...someTokens(9, 1)]));
  await context.memory.remove(0, prompt.length - 1);
  for (const [step, token] of expected.entries()) {
    const outputs = await context.decode(Batch.from([expected[step - 1] ?? prompt.at(-1)]));
    assert.equal(await context.sample(outputs.getLogitsIth(-1), chain), token);
  }
});

test("counts as large as JavaScript has them stand for all tokens", async () => {
  const candidates = async (k, lastN) => {
    const samplers = {
      0: [
        { type: "penalties", repeat: 2, lastN },
        { type: "top-k", k },
      ],
    };
    return (await (await model.createContext({ samplers })).decode(Batch.from([1, 2, 3]))).getCandidatesIth(-1);
  };
  assert.deepEqual(await candidates(Number.MAX_VALUE, 1e21), await candidates(model.info.vocabSize, -1));
});

test("each sequence of an entry draws for itself, and absent seeds differ", async () => {
  const chain = [{ type: "temperature", value: 10 }, { type: "dist" }];
  const context = await model.createContext({ sequences: 4, samplers: { 0: chain, 1: chain, 2: [GREEDY] } });
  const outputs = await context.decode(Batch.from(someTokens(20), { seq: [2, 0, 1, 3], logits: "all" }));
  const drawnBy = (seq) => outputs.indices.map((index) => outputs.getSampledTokenIth(index, seq));
  assert.notDeepEqual(drawnBy(0), drawnBy(1));
  const likeliest = outputs.indices.map((index) => ranked(outputs.getLogitsIth(index))[0]);
  assert.deepEqual(drawnBy(undefined), likeliest);
});

test("a bad chain is refused, and the old one stays", async () => {
  const context = await model.createContext({ samplers: { 0: [{ type: "logit-bias", bias: { 9: 99 } }, GREEDY] } });
  for (const [chain, pattern] of [
    [[], /empty/],
    [GREEDY, /must be an array/],
    [[null], /chain\[0\] must be a plain object/],
    [[{ type: "mirostat" }], /mirostat/],
    [[GREEDY, { type: "top-k", k: 1 }], /must come last/],
    [[{ type: "top-k" }], /`k`/],
    [[{ type: "top-k", k: 1.5 }], /`k` of sampler 0 \(top-k\)/],
    [[{ type: "top-p", p: "0.9" }], /`p` of sampler 0 \(top-p\)/],
    [[{ type: "top-p", p: "f64" }], /`p` of sampler 0 \(top-p\) must be a number, but is string "f64"/],
    [[{ type: "grammar", regex: /a/ }], /`regex` of sampler 0 \(grammar\) must be a string, but is an object/],
    [[{ type: "grammar", json_schema: {} }], /unknown field `json_schema`, expected one of `jsonSchema`/],
    [[{ type: "penalties", repeat: true }], /`repeat` of sampler 0 \(penalties\) must be a number/],
    [[{ type: "penalties", repeat: () => 2 }], /chain\[0\]\.repeat .* a function/],
    [[{ type: "dry", multiplier: 1, allowedLength: -1 }], /`allowedLength`/],
    [[{ type: "logit-bias", bias: new Map([[1, 2]]) }], /of type Map/],
    [[{ type: "greedy", seed: 1 }], /unknown field `seed`/],
    [times(65, () => ({ type: "top-k", k: 3 })), /the limit is 64/],
    [[{ type: "top-k", k: 3, minKeep: 1 }], /minKeep/],
    [[{ type: "top-p", p: NaN }], /chain\[0\]\.p must be a finite number/],
    [[{ type: "min-p", p: 2 }], /`p` of sampler 0 \(min-p\) is 2.0, but must be at most 1/],
    [[{ type: "temperature", value: Infinity }], /chain\[0\]\.value must be a finite number/],
    [[{ type: "penalties", repeat: 0 }], /`repeat` of sampler 0 \(penalties\)/],
    [[{ type: "dry", multiplier: 1, breakers: [""] }], /none of them empty/],
    [[{ type: "penalties", lastN: -2 }], /-1 for all tokens/],
    [[{ type: "logit-bias", bias: { 301: 1 } }], /token 301/],
    [[{ type: "logit-bias", bias: { 1: NaN } }], /bias of token 1/],
  ]) {
    await assert.rejects(context.setSampler(0, chain), weftError("invalid-argument", pattern));
    await assert.rejects(model.createContext({ samplers: { 0: chain } }), weftError("invalid-argument", pattern));
  }
  await assert.rejects(context.setSampler(1, [GREEDY]), weftError("invalid-argument", /no sequence 1/));
  assert.equal((await context.decode(Batch.from([1]))).getSampledTokenIth(0), 9);
});

test("context.sample refuses what it cannot choose from", async () => {
  const context = await model.createContext();
  for (const [row, chain, pattern] of [
    [[1, 2], [GREEDY], /Float32Array/],
    [new Float32Array(5), [GREEDY], /5 logits/],
    [rowOf([0, NaN]), [GREEDY], /token 1 is NaN/],
    [rowOf([]), [GREEDY], /leaves no token/],
    [rowOf([0]), [{ type: "top-k", k: 1 }], /must end in "greedy" or "dist"/],
  ]) {
    await assert.rejects(context.sample(row, chain), weftError("invalid-argument", pattern));
  }
});

test("a chain that leaves no token fails the whole decode", async () => {
  const bias = Object.fromEntries(times(model.info.vocabSize, (token) => [token, -Infinity]));
  const context = await model.createContext({ microBatchSize: 2, samplers: { 0: [{ type: "logit-bias", bias }] } });
  await assert.rejects(context.decode(Batch.from(someTokens(5))), weftError("invalid-argument", /leaves no token/));
  assert.equal(await context.memory.range(0), null);
});
