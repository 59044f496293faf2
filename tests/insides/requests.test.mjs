// The fields `lora` and `steering`: requests that run together, and the caches that must keep them apart.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertClose, weftError } from "../support/assertions.mjs";
import { atOnce, capitals, user } from "../support/chat.mjs";
import { rowsWith } from "../support/insides.mjs";
import { asFile, loraFor, seededSteering } from "../support/models/adapters.mjs";
import { MODELS } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { logSoftmax } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

/** A model, and eight different settings for it. */
async function served(t, gguf = tinyModel({ tied: false }), options) {
  const model = await loadFor(t, asFile(gguf), { context: { sequences: 8 }, ...options });
  const a = await model.loadAdapter(asFile(loraFor(gguf)));
  const b = await model.loadAdapter(asFile(loraFor(gguf, { seed: 2, rank: 16 })));
  const [up, down] = [1, 2].map((seed) => seededSteering([0, 1], model.info.embeddingSize, { seed }));
  const settings = [
    ...[{}, { lora: [a] }, { lora: [b] }, { lora: [{ id: a.id, scale: 0.5 }] }, { lora: [a, b] }],
    ...[{ steering: up }, { steering: down }, { lora: [a], steering: up }],
  ];
  return { model, settings };
}

const chatWith = (content, own) => ({
  messages: [user(content)],
  max_tokens: 12,
  ignore_eos: true,
  seed: 1,
  logprobs: true,
  ...own,
});
const cachedIn = ({ usage }) => usage.prompt_tokens_details.cached_tokens;

for (const [name, gguf] of Object.entries({ llama: tinyModel({ tied: false, type: "Q4_0" }), lfm2: MODELS.lfm2() })) {
  for (const [prompts, promptOf] of Object.entries({
    "one prompt": () => capitals(150),
    "their own": (n) => capitals(9 + 20 * n, n),
  })) {
    test(`eight requests to ${name} with ${prompts} run together, and equal their solo replies to the bit`, async (t) => {
      const [together, alone] = [await served(t, gguf, { threads: 2 }), await served(t, gguf)];
      const requestsOf = ({ settings }) => settings.map((own, index) => chatWith(promptOf(index), own));
      const replies = await atOnce(together.model, requestsOf(together));
      for (const [index, request] of requestsOf(alone).entries()) {
        const solo = await alone.model.chat.completions.create({ ...request, cache_prompt: false, speculate: false });
        assert.deepEqual(replies[index].choices, solo.choices);
      }
      assert.equal(new Set(replies.map(({ choices }) => JSON.stringify(choices))).size, 8);
    });
  }
}

test("a prefix is reused under the same settings, and under no others", async (t) => {
  const { model, settings } = await served(t);
  const ask = (own) => model.chat.completions.create(chatWith(capitals(60), own));
  const firsts = [];
  for (const own of settings) firsts.push(await ask(own));
  assert.deepEqual(firsts.map(cachedIn), Array(8).fill(0));
  for (const [index, own] of settings.entries()) {
    const again = await ask(own);
    assert.equal(cachedIn(again), again.usage.prompt_tokens - 1);
    assert.deepEqual(again.choices, firsts[index].choices);
  }
  const off = await ask({ lora: [{ id: 0, scale: 0 }], steering: [] });
  assert.deepEqual([off.choices, cachedIn(off) >= 60], [firsts[0].choices, true]);
});

test("the log-probabilities of a prompt are those of the request's own settings", async (t) => {
  const { model, settings } = await served(t);
  const tokens = [5, 6, 7, 8, 9];
  for (const own of [...settings, ...settings]) {
    const { choices } = await model.completions.create({
      prompt: tokens,
      max_tokens: 0,
      echo: true,
      logprobs: 1,
      ...own,
    });
    const rows = await rowsWith({
      Batch,
      model,
      tokens,
      positions: [0, 1, 2, 3],
      adapters: own.lora,
      steering: own.steering,
    });
    assertClose(
      choices[0].logprobs.token_logprobs.slice(1),
      rows.map((row, index) => logSoftmax(row)[tokens[index + 1]]),
    );
  }
});

test("a request has the fields and the adapters of the moment at which it was made", async (t) => {
  const { model, settings } = await served(t);
  const [
    {
      lora: [adapter],
    },
    [steer],
    stop,
  ] = [settings[1], settings[5].steering, []];
  const request = {
    prompt: ["weft", [5, "warp"]],
    max_tokens: 8,
    temperature: 0,
    lora: [{ ...adapter }],
    steering: [steer],
    stop,
  };
  const ask = (scale) => {
    request.lora[0].scale = steer.scale = scale;
    return model.completions.create(request).then(({ choices }) => choices);
  };
  const expected = [await ask(0), await ask(3)];
  const context = await model.createContext();
  const [replies, others] = [
    [ask(0), ask(3)],
    [context.decode(Batch.from(Array(500).fill(1))), context.setAdapters(0, [adapter])],
  ];
  stop.push(expected[0][0].text[0]);
  await Promise.all([adapter.dispose(), ...others]);
  assert.deepEqual(await Promise.all(replies), expected);
  assert.notDeepEqual(expected[0], expected[1]);
});

test("the server lists its adapters, and takes both fields as JSON on each route that generates", async (t) => {
  const { model, settings } = await served(t);
  const post = async (route, body) => (await model.fetch(route, { method: "POST", body: JSON.stringify(body) })).json();
  assert.deepEqual(
    (await (await model.fetch("/lora-adapters")).json()).map(({ id, scale }) => [id, scale]),
    [
      [0, 0],
      [1, 0],
    ],
  );
  const { lora, steering } = settings.at(-1);
  const own = {
    lora: [{ ...lora[0], path: "" }],
    steering: steering.map(({ layer, vector }) => ({ layer, vector: [...vector] })),
  };
  const usual = { max_tokens: 12, temperature: 0 };
  const [chat, completion] = [
    { ...usual, messages: [user("weft")] },
    { ...usual, prompt: "weft" },
  ];
  const expected = [
    (await model.chat.completions.create({ ...chat, ...own })).choices[0].message.content,
    (await model.completions.create({ ...completion, ...own })).choices[0].text,
  ];
  assert.notEqual(expected[0], (await model.chat.completions.create(chat)).choices[0].message.content);
  assert.deepEqual(
    [
      (await post("/v1/chat/completions", { ...chat, ...own })).choices[0].message.content,
      (await post("/v1/messages", { ...chat, ...own })).content[0].text,
      (await post("/v1/completions", { ...completion, ...own })).choices[0].text,
      (await post("/completion", { ...completion, ...own })).content,
    ],
    [expected[0], expected[0], expected[1], expected[1]],
  );
  assert.match(
    (await post("/completion", { ...completion, lora: [{ id: 2 }] })).error.message,
    /lora\[0\].*the ids 0, 1/,
  );
  await assert.rejects(model.embeddings.create({ input: "weft", lora }), weftError("invalid-argument", /lora/));
});
