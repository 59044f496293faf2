// `completions.create`, the API for a raw prompt. Expected texts come from plain decoding.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertClose, weftError } from "../support/assertions.mjs";
import { all, defaultChain, NO_END, only, rowsBefore } from "../support/chat.mjs";
import { generate, loadTiny } from "../support/decoding.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { logSoftmax, ranked, sum } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadTiny({ addBos: true });
after(() => model.dispose());
const complete = (fields) => model.completions.create({ prompt: "hello", seed: 1, ignore_eos: true, ...fields });
const plainText = async (tokens, seed = 1) =>
  model.detokenize(await generate(model, tokens, [NO_END, ...defaultChain(seed)], 16));

test("a prompt is text with control tokens and one BOS, or token ids as they are", async () => {
  for (const [prompt, tokens] of [
    ["A<|im_end|>", [256, 65, 257]],
    ["<|im_start|>A", [256, 65]],
    ["", [256]],
    [null, [256]],
    [[], [256]],
    [
      ["A", 7, "<|im_end|>"],
      [256, 65, 7, 257],
    ],
    [
      [7, "A"],
      [7, 65],
    ],
    [{ prompt_string: "A" }, [256, 65]],
    [
      [65, 66],
      [65, 66],
    ],
    [Int32Array.of(65), [65]],
  ]) {
    const { object, choices, usage } = await complete({ prompt });
    assert.deepEqual(choices, [{ index: 0, text: await plainText(tokens), logprobs: null, finish_reason: "length" }]);
    assert.deepEqual([object, usage.prompt_tokens, usage.completion_tokens], ["text_completion", tokens.length, 16]);
  }
});

test("several prompts each get n choices, streamed or not, with an echo", async () => {
  const fields = { prompt: ["A", [195, 169]], n: 2, echo: true };
  const expected = [];
  for (const [echo, tokens] of Object.entries({ A: [256, 65], é: [195, 169] })) {
    expected.push(echo + (await plainText(tokens, 1)), echo + (await plainText(tokens, 2)));
  }
  const { choices, usage } = await complete(fields);
  assert.deepEqual([choices.map(({ text }) => text), usage.prompt_tokens], [expected, 4]);
  const texts = ["", "", "", ""];
  for (const { choices } of await all(await complete({ ...fields, stream: true }))) {
    texts[choices[0].index] += choices[0].text;
  }
  assert.deepEqual(texts, expected);
});

test("logprobs come in the shape of OpenAI's completions, and not of its chat", async () => {
  const { text, logprobs } = (await complete({ logprobs: 1, logit_bias: { ...only("A"), 264: 100 } })).choices[0];
  const reply = logprobs.tokens.map((token) => ({ A: 65, " the": 264 })[token]);
  const rows = (await rowsBefore(model, await model.tokenize("hello"), reply)).map(logSoftmax);
  assert.equal(new Set(reply).size, 2);
  assert.deepEqual(
    logprobs.text_offset.map((at, i, all) => text.slice(at, all[i + 1])),
    logprobs.tokens,
  );
  assertClose(
    logprobs.token_logprobs,
    reply.map((token, index) => rows[index][token]),
  );
  // The token itself is always listed beside the likeliest.
  assertClose(
    logprobs.top_logprobs.flatMap((top) => Object.values(top).sort((a, b) => b - a)),
    rows.flatMap((row, index) => [...new Set([ranked(row)[0], reply[index]])].map((token) => row[token])),
  );
});

test("best_of returns the choices with the highest log-probability per token", async () => {
  const mean = ({ logprobs }) => sum(logprobs.token_logprobs) / logprobs.tokens.length;
  const { choices } = await complete({ prompt: ["a", "b"], n: 5, logprobs: 0 });
  const best = (five) => five.sort((a, b) => mean(b) - mean(a)).slice(0, 2);
  const expected = [...best(choices.slice(0, 5)), ...best(choices.slice(5))];
  const reply = await complete({ prompt: ["a", "b"], n: 2, best_of: 5 });
  assert.deepEqual(
    reply.choices,
    expected.map((choice, index) => ({ ...choice, index, logprobs: null })),
  );
  assert.equal(reply.usage.completion_tokens, 160);
});

test("what cannot be honoured is refused", async (t) => {
  for (const [code, fields, pattern] of [
    ["unsupported", { suffix: "end" }, /^suffix needs a model/],
    ["unsupported", { prompt: { prompt_string: "a", multimodal_data: ["AAAA"] } }, /prompt\.multimodal_data/],
    ["invalid-argument", { best_of: 2, stream: true }, /best_of above n/],
    ["invalid-argument", { best_of: 2, n: 3 }, /best_of must be at least n/],
    ["invalid-argument", { prompt: undefined }, /prompt must be/],
    ["invalid-argument", { prompt: [301] }, /token 301/],
    ["invalid-argument", { prompt: ["a", null] }, /prompt\[1\]/],
    ["invalid-argument", { prompt: ["a", "b"], n: 65 }, /130 choices/],
  ]) {
    await assert.rejects(complete(fields), weftError(code, pattern));
  }
  const encoder = await loadFor(t, familyFile("bert-mean"));
  await assert.rejects(encoder.completions.create({ prompt: "a" }), weftError("unsupported", /encoder/));
});
