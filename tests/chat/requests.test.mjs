// What a request's fields do. Expected replies come from plain decoding.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertClose, weftError } from "../support/assertions.mjs";
import {
  all,
  capitals,
  defaultChain,
  drawsAlong,
  END,
  FILES,
  idsOf,
  NO_END,
  only,
  rowsBefore,
  user,
} from "../support/chat.mjs";
import { generate, loadTiny } from "../support/decoding.mjs";
import { logSoftmax, ranked, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadTiny();
after(() => model.dispose());
const messages = [user("hello and the thing")];
const prompt = await model.tokenizeChat(messages);
const ask = (fields, options) =>
  model.chat.completions.create({ messages, seed: 1, max_tokens: 40, ...fields }, options);
const first = async (fields) => (await ask(fields)).choices[0];

test("a reply has OpenAI's shape, and llama.cpp's default samplers", async () => {
  const expected = await generate(model, prompt, [NO_END, ...defaultChain(1)], 40);
  const { id, created, timings, system_fingerprint, ...reply } = await ask({ ignore_eos: true, cache_prompt: false });
  const message = { role: "assistant", content: await model.detokenize(expected), refusal: null };
  assert.deepEqual(reply, {
    object: "chat.completion",
    model: "tiny",
    service_tier: "default",
    choices: [{ index: 0, message, logprobs: null, finish_reason: "length" }],
    usage: {
      prompt_tokens: prompt.length,
      completion_tokens: 40,
      total_tokens: prompt.length + 40,
      prompt_tokens_details: { cached_tokens: 0 },
      completion_tokens_details: { reasoning_tokens: 0 },
    },
  });
  assert.match(system_fingerprint, /^weft-\d.*-cpu-\w+-F32$/);
  assert.match(id, /^chatcmpl-\w{24}$/);
  assert.ok(Math.abs(created - Date.now() / 1000) < 600);
  assert.deepEqual([timings.prompt_n, timings.predicted_n, timings.parallel_n], [prompt.length, 40, 1]);
  assertClose([timings.prompt_per_second * timings.prompt_ms], [1000 * prompt.length]);
  assertClose([timings.predicted_per_second * timings.predicted_ms], [1000 * 39]);
});

test("each sampler field reaches its sampler", async () => {
  const off = { top_k: 0, top_p: 1, min_p: 0, temperature: 1, ignore_eos: true, logprobs: true };
  const plain = idsOf(await first(off));
  for (const [fields, ...chain] of [
    [{ temperature: 0 }, { type: "top-k", k: 1 }],
    [{ temperature: 2 }, { type: "temperature", value: 2 }],
    [
      { dynatemp_range: 0.9, dynatemp_exponent: 9 },
      { type: "temperature", value: 1, range: 0.9, exponent: 9 },
    ],
    [
      { top_p: 0.01, min_keep: 3 },
      { type: "top-p", p: 0.01, minKeep: 3 },
    ],
    [{ top_k: 3 }, { type: "top-k", k: 3 }],
    [{ top_p: 0.5 }, { type: "top-p", p: 0.5 }],
    [{ min_p: 0.3 }, { type: "min-p", p: 0.3 }],
    [{ typical_p: 0.3 }, { type: "typical", p: 0.3 }],
    [{ top_n_sigma: 0.5 }, { type: "top-n-sigma", n: 0.5 }],
    [
      { repeat_penalty: 3, repeat_last_n: 30 },
      { type: "penalties", repeat: 3, lastN: 30 },
    ],
    [
      { repeat_penalty: 3, repeat_last_n: -1 },
      { type: "penalties", repeat: 3, lastN: 1000 },
    ],
    [{ frequency_penalty: -0.5 }, { type: "penalties", frequency: -0.5 }],
    [{ presence_penalty: -1.5 }, { type: "penalties", presence: -1.5 }],
    [
      { xtc_probability: 0.5, xtc_threshold: 0.02 },
      { type: "xtc", probability: 0.5, threshold: 0.02, seed: 1 },
    ],
    [{ logit_bias: { 65: 5 } }, { type: "logit-bias", bias: { 65: 5 } }],
    [{ logit_bias: times(5, () => [65, 1]) }, { type: "logit-bias", bias: { 65: 5 } }],
    [{ logit_bias: [[plain[0], false]] }, { type: "logit-bias", bias: { [plain[0]]: -Infinity } }],
    [
      { logit_bias: only("ABC"), dry_multiplier: 2, dry_base: 3, dry_allowed_length: 1, dry_sequence_breakers: ["A"] },
      { type: "logit-bias", bias: only("ABC") },
      { type: "dry", multiplier: 2, base: 3, allowedLength: 1, breakers: ["A"] },
    ],
    [
      { samplers: ["temperature", "top_p"], temperature: 3, top_p: 0.3 },
      { type: "temperature", value: 3 },
      { type: "top-p", p: 0.3 },
    ],
  ]) {
    const reply = idsOf(await first({ ...off, ...fields }));
    assert.notDeepEqual(reply, plain, JSON.stringify(fields));
    const expected = await drawsAlong(model, prompt, [NO_END, ...chain, { type: "dist", seed: 1 }], reply);
    assert.deepEqual(reply, expected, JSON.stringify(fields));
  }
});

test("a file's own sampling settings hold where the request says nothing, as in llama.cpp", async (t) => {
  const withSettings = (settings, more) => {
    const keys = Object.entries(settings).map(([key, value]) => [`general.sampling.${key}`, value]);
    return loadFor(t, FILES.llama({ metadata: { ...Object.fromEntries(keys), ...more } }));
  };
  const request = { messages, seed: 1, max_tokens: 40, ignore_eos: true, logprobs: true };
  const reply = async (model, fields) =>
    idsOf((await model.chat.completions.create({ ...request, ...fields })).choices[0]);
  const [likeliest] = await reply(model, { temperature: 0 });
  const settings = { temp: 2.5, top_k: 9, penalty_repeat: 1.5, penalty_last_n: 5, sequence: "penalties;temp;top-k" };
  const own = await withSettings(settings, { "tokenizer.ggml.suppress_tokens": [likeliest, 9999] });
  const chain = (k) => [
    { type: "logit-bias", bias: { [END]: -Infinity, [likeliest]: -Infinity } },
    { type: "penalties", repeat: 1.5, lastN: 5 },
    { type: "temperature", value: 2.5 },
    { type: "top-k", k },
    { type: "dist", seed: 1 },
  ];
  assert.deepEqual(await reply(own), await generate(model, prompt, chain(9), 40));
  assert.deepEqual(await reply(own, { top_k: 2 }), await generate(model, prompt, chain(2), 40));

  const mirostat = await withSettings({ mirostat: 2 });
  await assert.rejects(reply(mirostat), weftError("unsupported", /general\.sampling\.mirostat.*other than as 0/));
  assert.deepEqual(await reply(mirostat, { mirostat: 0 }), await reply(model));
  await assert.rejects(reply(await withSettings({ top_p: 1.5 })), weftError("invalid-argument", /sampling\.top_p/));
});

test("only a seed makes a reply repeat", async () => {
  const twice = async (seed) => new Set((await Promise.all(times(2, () => first({ seed })))).map(JSON.stringify)).size;
  assert.deepEqual(await Promise.all([null, -1, 4294967295, 0, -7, 2 ** 62].map(twice)), [2, 2, 2, 1, 1, 1]);
});

test("an end token stops the reply, counts, and is not shown", async () => {
  const { choices, usage } = await ask({ logit_bias: { [END]: 100 }, logprobs: true });
  assert.deepEqual([choices[0].message.content, choices[0].finish_reason, idsOf(choices[0])], ["", "stop", []]);
  assert.equal(usage.completion_tokens, 1);
});

test("max_tokens: 0 only evaluates the prompt, for the next request", async () => {
  const fields = { messages: [user(capitals(50, 1))] };
  const { choices, usage } = await ask({ ...fields, max_tokens: 0 });
  assert.deepEqual([choices[0].message.content, choices[0].finish_reason, usage.completion_tokens], ["", "length", 0]);
  assert.equal((await ask(fields)).timings.prompt_n, 1);
});

test("logprobs are the model's own, also for a token far from the top", async () => {
  const { content } = (await first({ logprobs: true, top_logprobs: 3, logit_bias: only("é!") })).logprobs;
  const reply = content.map(({ id }) => id);
  const rows = (await rowsBefore(model, prompt, reply)).map(logSoftmax);
  assert.ok(content.some(({ id, top_logprobs }) => top_logprobs.every((top) => top.id !== id)));
  content.forEach(({ id, token, bytes, logprob, top_logprobs }, index) => {
    const top = ranked(rows[index]).slice(0, 3);
    assert.deepEqual([token, bytes, top_logprobs.map(({ id }) => id)], [id === 33 ? "!" : "\ufffd", [id], top]);
    assertClose(
      [logprob, ...top_logprobs.map((one) => one.logprob)],
      [id, ...top].map((id) => rows[index][id]),
    );
  });
  assert.deepEqual((await first({ logprobs: true })).logprobs.content[0].top_logprobs, []);
});

test("characters and stop strings may span tokens", async () => {
  const fields = { logit_bias: only("éAB"), samplers: ["temperature"], temperature: 5, max_tokens: 200 };
  const whole = await first({ ...fields, logprobs: true });
  const text = Buffer.from(idsOf(whole)).toString();
  assert.equal(whole.message.content, text);
  const at = text.indexOf("é", 20);
  assert.ok(at > 0);
  for (const stop of [text.slice(at - 2, at + 3), "é", text.slice(0, 4)]) {
    const chunks = await all(await ask({ ...fields, stop: ["never", stop], stream: true }));
    assert.equal(chunks.map(({ choices }) => choices[0].delta.content ?? "").join(""), text.split(stop)[0]);
    assert.equal(chunks.at(-1).choices[0].finish_reason, "stop");
  }
  const unmet = await first({ ...fields, stop: `${text.slice(-9)}never` });
  assert.deepEqual([unmet.message.content, unmet.finish_reason], [text, "length"]);
});

test("a stop string does not cut JSON short", async () => {
  const json_schema = { const: { a: "b" } };
  const { message, finish_reason } = await first({ json_schema, stop: ['"', "}"], max_tokens: 200 });
  assert.deepEqual([JSON.parse(message.content), finish_reason], [{ a: "b" }, "stop"]);
});

test("a control token can be a stop string", async () => {
  const fields = { logit_bias: { 256: 100 }, max_tokens: 3 };
  assert.equal((await first(fields)).finish_reason, "length");
  assert.equal((await first({ ...fields, stop: "<|im_start|>" })).finish_reason, "stop");
});

test("n choices, more than there are sequences, share one evaluation of the prompt", async (t) => {
  for (const file of Object.values(FILES)) {
    const model = await loadFor(t, file(), { context: { sequences: 2 } });
    const request = { messages: [user(capitals(30))], n: 5, seed: 7, max_tokens: 8, ignore_eos: true, logprobs: true };
    const { choices, usage, timings } = await model.chat.completions.create(request);
    const prompt = await model.tokenizeChat(request.messages);
    for (const [index, choice] of choices.entries()) {
      assert.equal(choice.index, index);
      assert.deepEqual(idsOf(choice), await generate(model, prompt, [NO_END, ...defaultChain(7 + index)], 8));
    }
    assert.deepEqual([choices.length, usage.prompt_tokens, usage.completion_tokens], [5, prompt.length, 40]);
    assert.deepEqual([timings.prompt_n, timings.parallel_n], [prompt.length + 4, 2]);
  }
});

test("the template can be replaced, given variables, and left open", async () => {
  const chat_template = "{{ greeting }}{{ enable_thinking }}{% for m in messages %}{{ m.content }}.{% endfor %}";
  const fields = { chat_template, chat_template_kwargs: { greeting: "Hi" }, reasoning_effort: "none" };
  const { message } = await first({ ...fields, messages: [user("AB")], continue_final_message: true });
  const { choices } = await model.completions.create({ prompt: "HiFalseAB", seed: 1, max_tokens: 40 });
  assert.equal(message.content.trim(), choices[0].text.trim());
});

test("a conversation ends at the context's end, and is refused beyond it", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context: { contextSize: 64 } });
  const { choices, usage } = await model.chat.completions.create({ messages, ignore_eos: true, max_tokens: 1000 });
  assert.deepEqual([choices[0].finish_reason, usage.total_tokens], ["length", 64]);
  const complete = (length) => model.completions.create({ prompt: capitals(length), stream: length > 63 });
  await assert.rejects(complete(64), weftError("context-full", /has 64 tokens.*holds 64/));
  await assert.rejects(complete(99), weftError("context-full", /has 99 tokens.*holds 64/));
  assert.equal((await complete(63)).usage.completion_tokens, 1);
});

test("fields whose values ask for nothing are accepted", async () => {
  const idle = { model: "gpt-4o", user: "me", store: false, modalities: ["text"], stop: [], tools: [], audio: null };
  const more = { response_format: { type: "text" }, tool_choice: "none", top_logprobs: 0, mirostat: 0, top_k: null };
  assert.deepEqual(await first({ ...idle, ...more }), await first({}));
});

test("llama.cpp's spellings mean the same as OpenAI's", async () => {
  const same = async (theirs, ours) => assert.deepEqual((await ask(theirs)).choices, (await ask(ours)).choices);
  await same(
    { max_tokens: null, n_predict: 5, n_cmpl: 2, n_probs: 2 },
    { max_tokens: 5, n: 2, logprobs: true, top_logprobs: 2 },
  );
  const samplers = ["temperature", "top_p", "typ_p", "top_k", "top_n_sigma"];
  await same({ samplers: "tpyks" }, { samplers });
  await same({ samplers: ["temp", "nucleus", "typical-p", "top-k", "top-n-sigma"] }, { samplers });
  const logit_bias = { 264: 9, 65: 9, 66: false };
  await same(
    {
      logit_bias: [
        [" theA", 9],
        ["B", false],
      ],
    },
    { logit_bias },
  );
  await same({ logit_bias: { " the": 9, 65: 4, A: 5, B: false } }, { logit_bias });
  const json_schema = { enum: ["a", "b"] };
  await same({ response_format: { type: "json_object", schema: json_schema } }, { json_schema });
  await same({ id_slot: 0, n_keep: -1, n_cache_reuse: 256, mirostat_tau: 5, lora: [], t_max_predict_ms: 0 }, {});

  const closed = await model.tokenizeChat(messages, { ending: "none" });
  assert.equal((await ask({ add_generation_prompt: false })).usage.prompt_tokens, closed.length);
  const both = ask({ add_generation_prompt: true, continue_final_message: true });
  await assert.rejects(both, { code: "invalid-argument", param: "add_generation_prompt" });
});

test("post_sampling_probs gives what the samplers have left, and changes no reply", async () => {
  const fields = { top_k: 3, top_p: 1, min_p: 0, temperature: 0.5, n_probs: 5, ignore_eos: true, max_tokens: 6 };
  const choice = await first({ ...fields, post_sampling_probs: true });
  assert.deepEqual(idsOf(choice), idsOf(await first(fields)));
  const rows = await rowsBefore(model, prompt, idsOf(choice));
  for (const [index, { id, prob, top_probs }] of choice.logprobs.content.entries()) {
    const best = ranked(rows[index])
      .filter((token) => token !== END)
      .slice(0, 3);
    const expected = logSoftmax(best.map((token) => 2 * rows[index][token])).map(Math.exp);
    assert.deepEqual(
      top_probs.map(({ id }) => id),
      best,
    );
    assertClose([prob, ...top_probs.map(({ prob }) => prob)], [expected[best.indexOf(id)], ...expected]);
  }
});

test("what cannot be honoured is refused by name", async () => {
  const cyclic = {};
  cyclic.self = cyclic;
  for (const [code, fields, pattern] of [
    ["unsupported", { maxTokens: 3 }, /"maxTokens"/],
    ["unsupported", { constructor: 1 }, /"constructor"/],
    ["unsupported", { mirostat: 2 }, /"mirostat".*other than as 0/],
    ["unsupported", { modalities: ["text", "audio"] }, /"modalities"/],
    ["unsupported", { stream_options: { pace: 1 } }, /"stream_options.pace"/],
    ["unsupported", { samplers: ["top_k", "adaptive-p"] }, /samplers\[1\] is adaptive_p/],
    ["unsupported", { samplers: "ki" }, /samplers\[1\] is infill/],
    ["invalid-argument", { reasoning_effort: "lots" }, /reasoning_effort/],
    ["unsupported", { messages: [user([{ type: "image_url", image_url: {} }])] }, /content\[0\] is a picture/],
    ["invalid-argument", { messages: undefined }, /messages must be an array/],
    ["invalid-argument", { messages: [] }, /messages is empty/],
    ["invalid-argument", { temperature: NaN }, /temperature must be a number from 0/],
    ["invalid-argument", { top_p: "0.9" }, /top_p/],
    ["invalid-argument", { repeat_penalty: 0 }, /^repeat_penalty is 0.0, but must be at least/],
    ["invalid-argument", { dry_sequence_breakers: [1] }, /^dry_sequence_breakers/],
    ["invalid-argument", { n: 129 }, /n must be an integer from 1 to 128/],
    ["invalid-argument", { max_tokens: 1.5 }, /max_tokens/],
    ["invalid-argument", { max_completion_tokens: 3 }, /is 3, but max_tokens is 40/],
    ["invalid-argument", { top_logprobs: 2 }, /needs logprobs/],
    ["invalid-argument", { stop: [""] }, /stop\[0\]/],
    ["invalid-argument", { stop: times(65, String) }, /limit is 64/],
    ["invalid-argument", { stream: "yes" }, /stream must be true or false/],
    ["invalid-argument", { logit_bias: { 9999: 1 } }, /token 9999/],
    ["invalid-argument", { logit_bias: [3] }, /logit_bias\[0\]/],
    ["invalid-argument", { samplers: ["best"] }, /samplers\[0\]/],
    ["invalid-argument", { grammar: 'root ::= "a"', json_schema: {} }, /only one of/],
    ["invalid-argument", { grammar: 'root ::= "a"', ignore_eos: true }, /ignore_eos/],
    ["invalid-argument", { chat_template_kwargs: cyclic }, /not JSON/],
  ]) {
    await assert.rejects(ask(fields), weftError(code, pattern));
  }
  await assert.rejects(model.chat.completions.create("hello"), weftError("invalid-argument", /plain object/));
  await assert.rejects(ask({}, { timeout: 1 }), weftError("invalid-argument", /"timeout"/));
});
