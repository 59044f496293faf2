// The routes of llama.cpp's server, as its README describes them.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertClose } from "../support/assertions.mjs";
import { all, capitals, defaultChain, END, NO_END, only, rowsBefore, user } from "../support/chat.mjs";
import { generate, loadTiny } from "../support/decoding.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { logSoftmax, ranked, sum } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadTiny({ addBos: true });
after(() => model.dispose());

async function send(path, body, { fetch } = model) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return body?.stream ? text.match(/(?<=^data: ).*/gm).map((event) => JSON.parse(event)) : JSON.parse(text);
}

const request = { prompt: "AB", seed: 1, n_predict: 8, ignore_eos: true };
const tokens = await generate(model, [256, 65, 66], [NO_END, ...defaultChain(1)], 8);

test("/completion has a reply of its own shape, and a list of them for several prompts", async () => {
  const reply = await send("/completion", { ...request, return_tokens: true, n_probs: 2, top_k: 40 });
  const { content, stop, stop_type, truncated, tokens_evaluated, tokens_predicted, generation_settings } = reply;
  assert.deepEqual([reply.tokens, content, reply.prompt], [tokens, await model.detokenize(tokens), "AB"]);
  assert.deepEqual([stop, stop_type, truncated, tokens_evaluated, tokens_predicted], [true, "limit", false, 3, 8]);
  assert.deepEqual([generation_settings.n_predict, generation_settings.min_p], [8, 0.05]);
  const rows = (await rowsBefore(model, [256, 65, 66], tokens)).map(logSoftmax);
  assertClose(
    reply.completion_probabilities.flatMap(({ logprob, top_logprobs }) => [logprob, top_logprobs[1].logprob]),
    rows.flatMap((row, index) => [row[tokens[index]], row[ranked(row)[1]]]),
  );

  const response_fields = ["index", "tokens", "generation_settings/n_predict", "no/such"];
  assert.deepEqual(
    await send("/completion", { ...request, prompt: ["a", [1]], n_cmpl: 2, response_fields }),
    [0, 1, 2, 3].map((index) => ({ index, tokens: [], "generation_settings/n_predict": 8 })),
  );
});

test("/completion says why it stopped", async (t) => {
  const ending = async (fields, model) => {
    const reply = await send("/completion", { prompt: "a", return_tokens: true, ...fields }, model);
    return [reply.stop_type, reply.stopping_word, reply.content, reply.tokens, reply.truncated];
  };
  assert.deepEqual(await ending({ logit_bias: only("A"), stop: ["AA"] }), ["word", "AA", "", [65, 65], false]);
  assert.deepEqual(await ending({ logit_bias: { [END]: 100 } }), ["eos", "", "", [END], false]);
  const small = await loadFor(t, familyFile("llama"), { context: { contextSize: 3 } });
  assert.deepEqual(await ending({ logit_bias: only("A") }, small), ["limit", "", "AA", [65, 65], true]);
});

test("/completion streams each token, and its end", async () => {
  const events = await send("/completion", { ...request, stream: true, timings_per_token: true });
  const { stop, stop_type, timings } = events.pop();
  assert.deepEqual([stop, stop_type, timings.predicted_n], [true, "limit", 8]);
  assert.deepEqual(
    events.flatMap((event) => event.tokens),
    tokens,
  );
  assert.equal(events.map(({ content }) => content).join(""), await model.detokenize(tokens));
  assert.deepEqual(
    events.slice(0, 8).map(({ timings }) => timings.predicted_n),
    [1, 2, 3, 4, 5, 6, 7, 8],
  );
});

test("return_progress follows a prompt from its cached start to its end", async () => {
  const create = (text) =>
    model.completions.create({ prompt: text, max_tokens: 1, stream: true, return_progress: true });
  await all(await create(capitals(99)));
  const reports = (await all(await create(capitals(99) + capitals(700, 1)))).flatMap(
    (chunk) => chunk.prompt_progress ?? [],
  );
  assert.ok(reports.every(({ total, cache }) => total === 800 && cache === 100));
  const done = reports.map(({ processed }) => processed);
  assert.deepEqual([done[0], done.at(-1), done], [100, 800, [...new Set(done)].sort((a, b) => a - b)]);
});

test("/tokenize and /detokenize take llama.cpp's names and vLLM's", async () => {
  const text = "é<|im_end|>";
  assert.deepEqual(await send("/tokenize", { content: text }), { tokens: [195, 169, 257] });
  assert.deepEqual(
    (await send("/tokenize", { content: text, add_special: true, parse_special: false })).tokens,
    await model.tokenize(text),
  );
  assert.deepEqual(await send("/tokenize", { prompt: "A" }), { tokens: [256, 65] });
  assert.deepEqual(await send("/tokenize", { prompt: "A", add_special_tokens: false }), { tokens: [65] });
  assert.deepEqual((await send("/tokenize", { content: "é the", with_pieces: true })).tokens, [
    { id: 195, piece: [195] },
    { id: 169, piece: [169] },
    { id: 264, piece: " the" },
  ]);
  assert.deepEqual(await send("/detokenize", { tokens: [195, 169, 257] }), { content: text, prompt: text });
});

test("/apply-template gives the prompt of a chat, and /input_tokens its length", async () => {
  const chat = { messages: [user("Hi")], chat_template: "{{ bos_token }}({{ messages[0].content }})", max_tokens: 0 };
  assert.deepEqual(await send("/apply-template", chat), { prompt: "(Hi)" });
  assert.equal((await send("/v1/chat/completions/input_tokens", chat)).input_tokens, 5);
  assert.equal((await model.chat.completions.create(chat)).usage.prompt_tokens, 5);
});

test("/health, /props, /models and /tokenizer_info describe the model", async () => {
  assert.deepEqual(await send("/v1/health"), { status: "ok" });
  const { default_generation_settings: defaults, total_slots, chat_template } = await send("/props");
  assert.deepEqual([defaults.n_ctx, defaults.params.top_k, total_slots], [1024, 40, 4]);
  assert.equal(chat_template, model.info.chatTemplate);
  const meta = { n_vocab: 301, n_ctx_train: 1024, n_embd: 64, n_params: model.info.parameterCount };
  assert.deepEqual((await send("/v1/models")).data[0].meta, meta);
  const { bos_token, eos_token, pad_token } = await send("/tokenizer_info");
  assert.deepEqual([bos_token, eos_token, pad_token], ["<|im_start|>", "<|im_end|>", null]);
});

test("/embedding has a list of vectors for each text, under any norm", async () => {
  const raw = (await model.embeddings.create({ input: "a b", normalize: false })).data[0].embedding;
  const norms = {
    "-1": 1,
    0: Math.max(...raw.map(Math.abs)) / 32760,
    1: sum(raw.map(Math.abs)),
    2: Math.hypot(...raw),
  };
  for (const [p, norm] of Object.entries(norms)) {
    const [{ index, embedding }] = await send(p > 0 ? "/embedding" : "/embeddings", {
      content: "a b",
      embd_normalize: Number(p),
    });
    assertClose([index, ...embedding[0]], [0, ...raw.map((x) => x / norm)]);
  }
});

test("/rerank answers as Jina's API does, and as TEI's", async (t) => {
  const reranker = await loadFor(t, familyFile("bert-rank"));
  const [query, documents] = ["a", ["b", "c d", "e"]];
  const expected = await reranker.rerank(query, documents);
  const { results, usage } = await send("/v1/rerank", { model: "any", query, documents, top_n: 2 }, reranker);
  assert.deepEqual(
    results,
    expected.slice(0, 2).map(({ index, score }) => ({ index, relevance_score: score })),
  );
  assert.equal(usage.total_tokens, 16);
  assert.deepEqual(
    await send("/reranking", { query, texts: documents, return_text: true }, reranker),
    expected.map((one) => ({ ...one, text: documents[one.index] })),
  );
});
