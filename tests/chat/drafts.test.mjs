// A draft model or a multi-token head guesses ahead, and no reply changes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadModel } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { atOnce, capitals, user } from "../support/chat.mjs";
import { serveFor } from "../support/downloads/mock-hub.mjs";
import { draftModel, fileOf, largeModel, modelWithHead } from "../support/models/drafts.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { deviceFor, MIB } from "../support/workers.mjs";

const largeFile = (...args) => fileOf(largeModel(...args));
const draftFile = (...args) => fileOf(draftModel(...args));

const PAIRS = {
  "a draft model": () => [largeFile("llama"), draftFile("llama")],
  "a recurrent draft of a recurrent model": () => [largeFile("qwen35"), draftFile("qwen35")],
  "a draft with more padding": () => [largeFile("llama"), draftFile("llama", { vocabSize: 303 })],
  "a draft with less padding": () => [largeFile("llama", { vocabSize: 303 }), draftFile("llama")],
  "a multi-token head": () => [fileOf(modelWithHead())],
};

/** No text of these repeats itself, so that prompt lookup has next to nothing to guess. */
const SETTINGS = {
  "greedy with a penalty": { temperature: 0, presence_penalty: 2, repeat_penalty: 100, repeat_last_n: 200 },
  sampling: { temperature: 3, top_k: 0, min_p: 0, logit_bias: { 300: -5 }, logprobs: true },
  "a grammar": { temperature: 3, grammar: "root ::= ([a-z] [0-9A-Z]){40}", ignore_eos: false },
};

const requestOf = (seed, settings) => ({
  messages: [user(capitals(5 + 40 * (seed % 3), seed))],
  seed,
  max_tokens: 60,
  ignore_eos: true,
  ...settings,
});

/**
 * On tiny models guessing hardly pays, as the scheduler would soon measure. Where its clock stands still, it goes by the
 * costs that it assumes of large ones.
 */
async function loadWithStoppedClock(t, file, options, limits) {
  const { assetsUrl, inEngine } = await deviceFor(t, limits);
  const model = await loadFor(t, file, { assetsUrl, ...options });
  await inEngine(() => void (performance.now = () => 0));
  return model;
}

const total = (replies, key) => sum(replies.map(({ timings }) => timings[key]));

for (const [pair, files] of Object.entries(PAIRS)) {
  test(`${pair} guesses right, and changes no reply, alone or in parallel`, async (t) => {
    const [file, draft] = files();
    const model = await loadWithStoppedClock(t, file, { draft });
    const ask = (request) => model.chat.completions.create(request);
    for (const [name, settings] of Object.entries(SETTINGS)) {
      const [requests, plain, alone] = [times(6, (seed) => requestOf(seed, settings)), [], []];
      for (const request of requests) {
        plain.push(await ask({ ...request, speculate: false }));
        alone.push(await ask(request));
      }
      const together = await atOnce(model, requests);
      const choices = (replies) => replies.map(({ choices }) => choices);
      assert.deepEqual(choices(alone), choices(plain), name);
      assert.deepEqual(choices(together), choices(plain), name);
      assert.equal(total(plain, "draft_n"), 0);
      const [drafted, accepted] = ["draft_n", "draft_n_accepted"].map((key) => total([...alone, ...together], key));
      assert.ok(accepted > 10 && accepted > drafted / 2, `${name}: ${accepted} of ${drafted}`);
    }
  });
}

test("a conversation goes on through edits, cancelled streams and a full context", async (t) => {
  for (const files of Object.values(PAIRS)) {
    const [file, draft] = files();
    const model = await loadWithStoppedClock(t, file, { draft, context: { contextSize: 260, sequences: 3 } });
    async function talk(seed) {
      const request = { ...requestOf(seed, SETTINGS.sampling), max_tokens: 25, n: 1 + (seed % 2) };
      for await (const chunk of await model.chat.completions.create({ ...request, stream: true })) {
        if (chunk.choices[0]?.delta.content) break;
      }
      for (const text of ["ONE", "TWO"]) {
        const { choices } = await model.chat.completions.create(request);
        assert.deepEqual(choices, (await model.chat.completions.create({ ...request, speculate: false })).choices);
        request.messages = [request.messages[0], choices[0].message, user(text)];
      }
    }
    await Promise.all(times(4, talk));
  }
});

test("a draft goes on working after the model has run out of memory", async (t) => {
  const options = { draft: draftFile("llama"), context: { contextSize: 100_000 } };
  const model = await loadWithStoppedClock(t, largeFile("llama"), options, { stopsAt: 32 * MIB });
  const ask = () => model.chat.completions.create(requestOf(1, SETTINGS.sampling));
  const before = await ask();
  await assert.rejects(model.completions.create({ prompt: capitals(20_000) }), weftError("out-of-memory"));
  const after = await ask();
  assert.deepEqual(after.choices, before.choices);
  assert.ok(after.timings.draft_n_accepted > 0);
});

test("a draft that is always wrong soon rests", async (t) => {
  const model = await loadWithStoppedClock(t, largeFile("llama"), { draft: familyFile("gpt2") });
  const { timings } = await model.chat.completions.create({
    ...requestOf(0, SETTINGS.sampling),
    temperature: 0.01,
    repeat_penalty: 100,
    max_tokens: 200,
  });
  assert.ok(timings.draft_n < 50, `${timings.draft_n} guesses`);
});

test("a draft with another vocabulary is refused by name, before its weights are read", async () => {
  const tokens = tinyVocabulary(301)["tokenizer.ggml.tokens"];
  const swapped = { "tokenizer.ggml.tokens": tokens.with(65, tokens[66]).with(66, tokens[65]) };
  for (const [draft, message] of [
    [
      draftFile("llama", { vocabSize: 400 }),
      /^the draft: small has another vocabulary than tiny: it has 400 tokens, not 301/,
    ],
    [draftFile("llama", { metadata: swapped }), /small has another vocabulary than tiny: its token 65 is "B", not "A"/],
    [familyFile("bert-mean"), /^the draft: tiny predicts no tokens/],
  ]) {
    const cutShort = draft.slice(0, draft.size - 1000);
    await assert.rejects(loadModel(familyFile("llama"), { draft: cutShort }), weftError("invalid-argument", message));
  }
  await assert.rejects(loadModel("no such file", { draft: "hf:x" }), weftError("invalid-argument", /^hf:x is not/));
  await assert.rejects(loadModel("no such file", { draft: 5 }), weftError("invalid-argument", /^draft must be/));
  await assert.rejects(
    loadModel(familyFile("bert-mean"), { draft: draftFile("llama") }),
    weftError("unsupported", /encoder/),
  );
  const truncated = draftFile("llama").slice(0, -9);
  await assert.rejects(
    loadModel(familyFile("llama"), { draft: truncated }),
    weftError("invalid-model", /^the draft: .*truncated/),
  );
});

test("the model's headers go to a draft on its own server, and to no other", async (t) => {
  const [bytes, seen] = [Buffer.from(await familyFile("llama").arrayBuffer()), {}];
  const serve = (server) =>
    serveFor(t, ({ url, headers }, response) => {
      seen[server + url] = headers.authorization;
      response.end(bytes);
    });
  const [own, other] = [await serve("own"), await serve("other")];
  for (const origin of [own, other]) {
    await loadFor(t, `${own}/m.gguf`, {
      draft: `${origin}/d.gguf`,
      headers: { authorization: "secret" },
      cache: false,
    });
  }
  assert.deepEqual(seen, { "own/m.gguf": "secret", "own/d.gguf": "secret", "other/d.gguf": undefined });
});
