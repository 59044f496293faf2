// The log-probabilities of a prompt through `echo`, as evaluation harnesses ask for them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "../support/assertions.mjs";
import { all, END, FILES } from "../support/chat.mjs";
import { loadTiny, logprobRows } from "../support/decoding.mjs";
import { ranked, someTokens, sum } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const HARNESS = { max_tokens: 1, logprobs: 1, echo: true, temperature: 0 };

async function assertScored(model, prompt, { logprobs }) {
  const rows = await logprobRows(model, prompt);
  assert.deepEqual([logprobs.token_logprobs[0], logprobs.top_logprobs[0]], [null, null]);
  const tokens = [...prompt.slice(1), ranked(rows.at(-1))[0]];
  assertClose(
    logprobs.token_logprobs.slice(1),
    tokens.map((token, at) => rows[at][token]),
  );
  assertClose(
    logprobs.top_logprobs.slice(1).map((top) => Math.max(...Object.values(top))),
    rows.map((row) => Math.max(...row)),
  );
}

for (const [family, file] of Object.entries(FILES)) {
  test(`${family} scores each token, and evaluates what prompts share once`, async (t) => {
    const model = await loadFor(t, file());
    const shared = someTokens(200);
    const prompts = Array.from({ length: 6 }, (_, index) => [...shared, index, ...someTokens(9, index + 2)]);
    const evaluated = [];
    for (const prompt of prompts.slice(0, 3)) {
      const { choices, timings } = await model.completions.create({ ...HARNESS, prompt: [prompt] });
      await assertScored(model, prompt, choices[0]);
      evaluated.push(timings.prompt_n);
    }
    // A model that cannot rewind learns only from the second prompt where to take its snapshot.
    assert.ok(
      evaluated[0] === 210 && evaluated.slice(model.info.canRewind ? 1 : 2).every((count) => count <= 11),
      `${evaluated}`,
    );

    const fresh = await loadFor(t, file());
    const { choices, timings } = await fresh.completions.create({ ...HARNESS, prompt: prompts });
    for (const [index, prompt] of prompts.entries()) await assertScored(model, prompt, choices[index]);
    assert.ok(timings.prompt_n <= 200 + 6 * 11, `${timings.prompt_n}`);
  });

  test(`${family} evaluates what calls of score share once`, async (t) => {
    const model = await loadFor(t, file());
    const evaluated = [];
    for (let index = 0; index < 3; index++) {
      const [prompt, continuation] = [[...someTokens(200), index], someTokens(3, index + 2)];
      const onProgress = ({ total }) => (evaluated[index] = total);
      const [{ tokens }] = await model.score(prompt, [continuation], { onProgress });
      const rows = (await logprobRows(model, [...prompt, ...continuation])).slice(200);
      assertClose(
        tokens.map(({ logprob }) => logprob),
        continuation.map((token, at) => rows[at][token]),
      );
    }
    assert.ok(evaluated[0] > 200 && evaluated[2] < 6, `${evaluated}`);
  });
}

test("score says of each token whether it was the likeliest", async (t) => {
  const model = await loadFor(t, FILES.llama());
  const best = async (tokens) => ranked((await logprobRows(model, tokens)).at(-1));
  const [first, second] = await best([1]);
  const continuations = [
    [first, (await best([1, first]))[0]],
    [second, (await best([1, second]))[0]],
  ];
  const scores = await model.score([1], continuations);
  assert.deepEqual(
    scores.map(({ isGreedy, tokens }) => [isGreedy, ...tokens.map((token) => token.isGreedy)]),
    [
      [true, true, true],
      [false, false, true],
    ],
  );
  assert.deepEqual(
    scores.map(({ tokens }) => tokens.map(({ id }) => id)),
    continuations,
  );
  assert.equal(scores[1].logprob, sum(scores[1].tokens.map(({ logprob }) => logprob)));
});

test("offsets index the echoed text, and even an end token has the last entry", async (t) => {
  const model = await loadTiny({ addBos: true });
  t.after(() => model.dispose());
  const request = { ...HARNESS, prompt: "hello the", logit_bias: { [END]: 100 } };
  const [{ text, logprobs }] = (await model.completions.create(request)).choices;
  assert.deepEqual([text, logprobs.tokens], ["hello the", ["<|im_start|>", "hello", " the", "<|im_end|>"]]);
  assert.deepEqual(logprobs.text_offset, [0, 0, 5, 9]);
  const chunks = await all(await model.completions.create({ ...request, stream: true }));
  assert.deepEqual(
    chunks.flatMap(({ choices }) => choices[0].logprobs?.token_logprobs ?? []),
    logprobs.token_logprobs,
  );
  const [alone] = (await model.completions.create({ ...request, max_tokens: 0 })).choices;
  assert.deepEqual(alone.logprobs.token_logprobs, logprobs.token_logprobs.slice(0, 3));
});
