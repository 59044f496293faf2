// What the GPU makes of a row, against what the definitions and the CPU's samplers make of the same row.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { assertClose } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { logSoftmax, ranked, times } from "../support/numbers.mjs";
import { applyChain } from "../support/sampler-definitions.mjs";

const site = await openSite();

const topK = (k) => ({ type: "top-k", k });
const topP = (p) => ({ type: "top-p", p });
const minP = (p) => ({ type: "min-p", p });
const temperature = (value) => ({ type: "temperature", value });
const bias = (bias) => ({ type: "logit-bias", bias });
const [GREEDY, DIST] = [{ type: "greedy" }, { type: "dist", seed: 2 ** 40 + 7 }];
/** After this, a draw is as likely to take any token that is left, which shows whether too many are. */
const FLATTEN = temperature(1e6);
const HISTORY = [...Buffer.from("abcab abcd aaab")];
/** So large a bias leaves nothing of a logit, so these tokens tie. */
const tied = (tokens) => bias(Object.fromEntries(tokens.map((token) => [token, 2 ** 40])));
const seen = bias({ 97: 12, 98: 11, 99: 10, 32: -20 });

/** Each chain leaves at most 1024 tokens, which is the most that the GPU lists. */
const FILTERS = [
  ...[1, 2, 40, 300, 1000].map((k) => [topK(k)]),
  ...[0, 0.3, 0.9].map((p) => [topP(p), topK(1000)]),
  ...[0.05, 1].map((p) => [minP(p), topK(1000)]),
  [temperature(0)],
  [temperature(0.5), topP(0.8), topK(1000)],
  [bias({ 3: 9, 40: -2.5, 97: -Infinity }), topK(1000)],
  [seen, { type: "penalties", lastN: 7, repeat: 1.2, frequency: 0.3, presence: -0.4 }, topK(50)],
  [seen, topK(30), bias({ 97: 20, 98: -Infinity }), { type: "penalties", repeat: 2 }, topP(0.99), minP(1e-6)],
  // The GPU runs the start of these chains, and the CPU the rest.
  [topK(40), { type: "typical", p: 0.9 }, topP(0.9)],
  [seen, topK(40), { type: "dry", multiplier: 0.8, breakers: [] }, { type: "xtc", probability: 1, seed: 1 }],
];

const CHOICES = [
  [GREEDY],
  [DIST],
  [temperature(3), DIST],
  [topP(0.95), FLATTEN, DIST],
  [minP(1e-3), FLATTEN, DIST],
  [topK(5000), FLATTEN, DIST],
  [seen, { type: "penalties", repeat: 1.5 }, topK(40), topP(0.95), minP(0.05), temperature(0.8), DIST],
  [{ type: "grammar", regex: "[a-d ]*( w1[0-9]*)?", start: 0 }, FLATTEN, DIST],
  [topK(40), { type: "top-n-sigma", n: 1 }, DIST],
];

/** Runs in the page. Each chain runs on each entry's row, on the GPU and then by `context.sample`. */
async function runChains({ Batch, model, tokens, first, chains, spy }) {
  const context = await model.createContext();
  const decode = async (chain) => {
    await Promise.all([context.memory.clear(), context.setSampler(0, chain)]);
    const batch = new Batch();
    tokens.forEach((token, index) => batch.add(token, { logits: index >= first }));
    return context.decode(batch);
  };
  const raw = await decode(null);
  const [rows, results] = [raw.indices.map((index) => raw.getLogitsIth(index)), []];
  for (const chain of chains) {
    const before = await spy();
    const outputs = await decode(chain);
    const result = { bytesPerRow: ((await spy()).bytesRead - before.bytesRead) / rows.length, expected: [] };
    const chooses = ["greedy", "dist"].includes(chain.at(-1).type);
    result.actual = outputs.indices.map((i) => (chooses ? outputs.getSampledTokenIth(i) : outputs.getCandidatesIth(i)));
    for (let row = rows.length - 1; chooses && row >= 0; row--) {
      result.expected[row] = await context.sample(rows[row], chain);
      await context.memory.remove(0, first + row);
    }
    results.push(result);
  }
  await context.dispose();
  return { rows, results };
}

const nameOf = (chain) => inspect(chain, { breakLength: Infinity, compact: true, depth: 1 });

// The GPU reduces a row in slices. These vocabularies take one slice, three with the last partly filled, and the most
// of any model in use.
const VOCABULARIES = [
  [301, 0],
  [17_001, 12],
  [262_144, 14],
];
// All load before any test is declared, since Node 20 closes the site as soon as it has no test left.
const loaded = {};
for (const [vocabSize] of VOCABULARIES) {
  const [page, source] = [await site.page(), await site.publish(tinyModel({ vocabSize, width: 32, tied: false }))];
  loaded[vocabSize] = { page, model: await page.load(source, "webgpu") };
}

for (const [vocabSize, first] of VOCABULARIES) {
  const { page, model } = loaded[vocabSize];
  const run = (chains) => page.run(runChains, { model, tokens: HISTORY, first, chains });
  const isLarge = vocabSize > 100_000;

  describe(`with ${vocabSize} tokens`, () => {
    test("filters follow their definitions", async () => {
      const chains = isLarge ? [[topK(40)], [temperature(0.4), topP(0.5), topK(1000)]] : FILTERS;
      const { rows, results } = await run(chains);
      for (const [nth, chain] of chains.entries()) {
        assert.ok(results[nth].bytesPerRow < 12_100, nameOf(chain));
        results[nth].actual.forEach(({ tokens, logits, probs }, row) => {
          const sequence = { history: HISTORY.slice(0, first + row + 1), textOf: () => "" };
          const expected = new Map(applyChain(chain, rows[row], sequence).map((c) => [c.token, c]));
          assert.deepEqual(tokens.toSorted(), Int32Array.from(expected.keys()).sort(), nameOf(chain));
          const wanted = (field) => Array.from(tokens, (token) => expected.get(token)[field]);
          assertClose(logits, wanted("logit"));
          assertClose(probs, wanted("p"));
        });
      }
    });

    test("chains choose the very tokens that the CPU would", async () => {
      const { results } = await run(CHOICES);
      for (const [nth, { actual, expected, bytesPerRow }] of results.entries()) {
        assert.deepEqual(actual, expected, nameOf(CHOICES[nth]));
        assert.ok(bytesPerRow < 500, nameOf(CHOICES[nth]));
      }
    });

    test("ties go to the lowest token, and top-p stops at a mass of exactly p", async () => {
      const tokens = [5, 261, (vocabSize >> 1) + 120, vocabSize - 1];
      const endings = [[GREEDY], [topK(3)], [topP(0.5), topK(9)], [DIST]];
      const { results } = await run(endings.map((ending) => [tied(tokens), ...ending]));
      const [greedy, three, half] = results.map(({ actual }) => actual[0]);
      assert.deepEqual([greedy, [...three.tokens], [...half.tokens]], [5, tokens.slice(0, 3), tokens.slice(0, 2)]);
      assert.deepEqual(results[3].actual, results[3].expected);
    });

    test("targets and top are the row's log-probabilities, whatever the sampler does", async () => {
      const targets = [vocabSize - 1, 0, 7, 7, ...times(300, (token) => token)];
      const { row, logprobs, top, token } = await page.run(
        async ({ Batch, model, targets, chain }) => {
          const context = await model.createContext();
          const row = (await context.decode(Batch.from([10]))).getLogitsIth(0);
          await Promise.all([context.memory.clear(), context.setSampler(0, chain)]);
          const batch = new Batch();
          batch.add(10, { logits: true, targets, top: 20 });
          const out = await context.decode(batch);
          await context.dispose();
          return { row, logprobs: out.getLogprobsIth(0), top: out.getTopIth(0), token: out.getSampledTokenIth(0) };
        },
        { model, targets, chain: [bias({ 7: 50 }), GREEDY] },
      );
      const expected = logSoftmax(row);
      const logprobsOf = (tokens) => Array.from(tokens, (token) => expected[token]);
      assert.equal(token, 7);
      assertClose(logprobs, logprobsOf(targets));
      assert.deepEqual([...top.tokens], ranked(row).slice(0, 20));
      assertClose(top.logprobs, logprobsOf(top.tokens));
    });

    test("a chain that the GPU cannot narrow down gets its whole row", async () => {
      const { results } = await run([[{ type: "typical", p: 0.9 }, DIST]]);
      assert.deepEqual(results[0].actual, results[0].expected);
      assert.equal(results[0].bytesPerRow, 16 * Math.ceil(vocabSize / 4));
    });

    // With the largest vocabulary, the bias is more than the GPU takes.
    test("a chain that leaves no token fails the whole decode", async () => {
      const [error, range] = await page.run(
        async ({ Batch, model, times, codeOf }) => {
          const bias = Object.fromEntries(times(model.info.vocabSize, (token) => [token, -Infinity]));
          const chain = [{ type: "logit-bias", bias }, { type: "top-p", p: 0.5 }, { type: "dist" }];
          const context = await model.createContext({ samplers: { 0: chain } });
          return [await codeOf(context.decode(Batch.from([1, 2]))), await context.memory.range(0)];
        },
        { model },
      );
      assert.match(error, /^invalid-argument: .*leaves no token/);
      assert.equal(range, null);
    });
  });
}
