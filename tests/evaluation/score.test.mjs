// The log-probabilities of continuations, against their definition.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertWithinShare } from "../support/assertions.mjs";
import { FILES } from "../support/chat.mjs";
import { logprobRows } from "../support/decoding.mjs";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { someTokens, sum, times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";
import { BOS } from "./definitions.mjs";

const [HELL, HELLO, THE] = [269, 270, 264];

async function assertScore(model, { logprob, tokenCount, quantization }, prompt, continuation) {
  const rows = (await logprobRows(model, [...prompt, ...continuation])).slice(prompt.length - 1);
  assert.deepEqual([tokenCount, quantization], [continuation.length, "F32"]);
  assertWithinShare(logprob, sum(continuation.map((token, at) => rows[at][token])));
}

for (const context of [undefined, { sequences: 1 }, { sequences: 8, contextSize: 45 }]) {
  test(`scores follow their definition, with the context ${JSON.stringify(context) ?? "by default"}`, async (t) => {
    const model = await loadFor(t, tinyFile(), { context });
    const random = seeded(5);
    const prompt = someTokens(30);
    const continuations = [0, 1, 12, ...Array.from({ length: 10 }, () => random.int(12))].map((length, index) =>
      someTokens(length, 10 + index),
    );
    const scores = await model.score(prompt, continuations);
    assert.equal(scores.length, continuations.length);
    for (const [index, tokens] of continuations.entries()) await assertScore(model, scores[index], prompt, tokens);
  });
}

test("a token that spans the end of the prompt belongs to the continuation", async (t) => {
  const model = await loadFor(t, tinyFile({ addBos: true }));
  const [spanning, apart] = await model.score("!hell", ["o the", " the"]);
  await assertScore(model, spanning, [BOS, 33], [HELLO, THE]);
  await assertScore(model, apart, [BOS, 33, HELL], [THE]);
});

test("a string after token ids gets no BOS", async (t) => {
  const model = await loadFor(t, tinyFile({ addBos: true }));
  const [score] = await model.score([HELL], ["o the"]);
  await assertScore(model, score, [HELL], [111, THE]);
});

test("the prompt is evaluated once", async (t) => {
  const model = await loadFor(t, tinyFile());
  const continuations = Array.from({ length: 9 }, (_, seed) => someTokens(5, seed));
  let last;
  await model.score(someTokens(200), continuations, { onProgress: (progress) => (last = progress) });
  // `done` counts the entries decoded. A continuation's last token needs none.
  assert.equal(last.done, 200 + 9 * 4);
});

test("no continuations have no scores, and what cannot be scored is refused", async (t) => {
  const model = await loadFor(t, tinyFile(), { context: { contextSize: 16 } });
  const code = "invalid-argument";
  assert.deepEqual(await model.score("a", []), []);
  await assert.rejects(model.score("", ["a"]), { code, message: /nothing predicts/ });
  await assert.rejects(model.score("hell", [" a", "o"]), { code, message: /continuation 1/ });
  await assert.rejects(model.score("a", "b"), { code, message: /continuations/ });
  await assert.rejects(model.score("a", [[301]]), { code, message: /token 301/ });
  await assert.rejects(model.score(someTokens(20), [[1]]), { code: "context-full", message: /16/ });
});

for (const [family, file] of Object.entries(FILES)) {
  test(`${family}: calls that are made together give what each gives alone, and fail or abort alone`, async (t) => {
    const [model, alone] = await Promise.all([0, 1].map(() => loadFor(t, file(), { context: { contextSize: 200 } })));
    const [random, examples, controller] = [seeded(1), someTokens(40, 99), new AbortController()];
    const calls = times(60, (seed) => [
      [...(random.int(3) === 0 ? examples : []), ...someTokens(1 + random.int(seed % 9 ? 9 : 300), seed)],
      times(random.int(5), (index) => someTokens(random.int(5), seed + index)),
    ]);
    const outcomeOf = (model, call, options) => model.score(...call, options).catch(({ code, name }) => code ?? name);
    const options = (index) => (index % 7 === 3 ? { signal: controller.signal } : {});
    const together = calls.map((call, index) => outcomeOf(model, call, options(index)));
    await together[0];
    controller.abort("dropped");
    const outcomes = await Promise.all(together);
    for (const [index, call] of calls.entries()) {
      if (outcomes[index] !== undefined || !options(index).signal)
        assert.deepEqual(outcomes[index], await outcomeOf(alone, call));
    }
    assert.ok(outcomes.includes("context-full") && outcomes.includes(undefined));
  });
}

test("short calls share batches, but wait for examples that another is evaluating", async (t) => {
  const model = await loadFor(t, tinyFile());
  const events = [];
  const score = (prompt) =>
    model
      .score(prompt, [[1], [2, 3]], { onProgress: ({ done }) => events.push(done) })
      .then(() => events.push("answer"));
  await Promise.all(times(160, (seed) => score(someTokens(5, seed))));
  // All calls of a batch hear of its end before any of them is answered.
  const batches = events.filter((event, at) => event === "answer" && events[at - 1] !== "answer").length;
  assert.ok(batches < 60, `${batches} batches`);

  events.length = 0;
  await Promise.all(times(2, (seed) => score([...someTokens(100, 999), seed])));
  assert.deepEqual([events[events.indexOf("answer") - 1], events.at(-2)], [102, 2]);
});
