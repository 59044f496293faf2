// The calls around embedders and rerankers. Their numbers are compared with llama.cpp's and transformers' elsewhere.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertClose, weftError } from "../support/assertions.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { FAMILIES, familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const TEXTS = times(70, (index) => `the ${"hello and ".repeat(index % 9)}${index}`);
const vectorsOf = async (model, request) => (await model.embeddings.create(request)).data.map((item) => item.embedding);

function unit(vector) {
  const length = Math.hypot(...vector);
  return Array.from(vector, (x) => x / length);
}

for (const name of ["bert-mean", "qwen3-last", "lfm2"]) {
  test(`${name}: a text's embedding does not depend on those beside it`, async (t) => {
    const model = await loadFor(t, familyFile(name), { threads: 2 });
    const progress = [];
    const { data, usage } = await model.embeddings.create({ input: TEXTS }, { onProgress: (at) => progress.push(at) });
    for (const index of [0, 8, 69]) {
      const [embedding] = await vectorsOf(model, { input: TEXTS[index] });
      assert.deepEqual(data[index], { object: "embedding", index, embedding });
    }
    const total = sum(await Promise.all(TEXTS.map(async (text) => (await model.tokenize(text)).length)));
    assert.deepEqual(usage, { prompt_tokens: total, total_tokens: total });
    assert.deepEqual(progress.at(-1), { stage: "evaluate", done: total, total });
  });
}

test("pooling, dimensions, token ids and base64 follow from the hidden states of a batch", async (t) => {
  const model = await loadFor(t, familyFile("bert-mean"));
  const [tokens, batch, context] = [await model.tokenize(TEXTS[3]), new Batch(), await model.createContext()];
  tokens.forEach((token) => batch.add(token, { embedding: true }));
  const outputs = await context.decode(batch);
  assert.equal(await context.memory.range(0), null, "an encoder keeps nothing");
  const states = tokens.map((_, index) => outputs.getEmbeddingIth(index));
  const total = states[0].map((_, dimension) => sum(states.map((state) => state[dimension])));

  for (const [request, expected] of [
    [{ input: TEXTS[3] }, total],
    [{ input: tokens, dimensions: 10 }, total.slice(0, 10)],
    [{ input: [Int32Array.from(tokens)], pooling: "cls" }, states[0]],
    [{ input: [TEXTS[3]], pooling: "last", dimensions: null, encoding_format: null, model: "any" }, states.at(-1)],
  ]) {
    assertClose((await vectorsOf(model, request))[0], unit(expected));
  }
  const encoded = await vectorsOf(model, { input: TEXTS.slice(0, 2), encoding_format: "base64" });
  const decoded = encoded.map((text) => [...new Float32Array(Uint8Array.from(Buffer.from(text, "base64")).buffer)]);
  assert.deepEqual(decoded, await vectorsOf(model, { input: TEXTS.slice(0, 2) }));
  assert.deepEqual(await vectorsOf(model, { input: [] }), []);
});

test("embeddings.create works when it is taken off its object, as chat's create does", async (t) => {
  const model = await loadFor(t, familyFile("bert-mean"));
  const { create } = model.embeddings;
  assert.deepEqual(await create({ input: "a" }), await model.embeddings.create({ input: "a" }));
});

test("a request that cannot be honoured is refused, and the model goes on", async (t) => {
  const model = await loadFor(t, familyFile("bert-mean"));
  const [before, limit] = [await vectorsOf(model, { input: "a" }), model.info.trainedContextSize];
  for (const [request, ...error] of [
    [{ input: ["a", "a ".repeat(limit)] }, "context-full", new RegExp(`input 1 has ${limit + 2} tokens.* ${limit};`)],
    [{ input: [[]] }, "invalid-argument", /input 0 has no tokens/],
    [{ input: [1e6] }, "invalid-argument", /token 1000000/],
    [{ input: ["a", null] }, "invalid-argument", /input\[1\]/],
    [{}, "invalid-argument", /^input must/],
    [{ input: "a", dimensions: 65 }, "invalid-argument", /1 to 64/],
    [{ input: "a", encoding_format: "int8" }, "invalid-argument", /encoding_format/],
    [{ input: "a", normalize: "no" }, "invalid-argument", /normalize/],
    [{ input: "a", prompt_name: "query" }, "invalid-argument", /prompt_name/],
    [{ input: "a", task: "query" }, "invalid-argument", /task/],
  ]) {
    await assert.rejects(model.embeddings.create(request), weftError(...error));
  }
  const controller = new AbortController();
  const job = { signal: controller.signal, onProgress: () => controller.abort("enough") };
  await assert.rejects(model.embeddings.create({ input: TEXTS }, job), (reason) => reason === "enough");
  assert.deepEqual(await vectorsOf(model, { input: "a" }), before);
});

for (const name of ["bert-rank", "qwen3-rank"]) {
  test(`${name} ranks best first, and scores each document as it would alone`, async (t) => {
    const model = await loadFor(t, familyFile(name));
    const ranked = await model.rerank("hello", TEXTS.slice(0, 12));
    assert.equal(new Set(ranked.map(({ index }) => index)).size, 12);
    assert.ok(ranked.every(({ score }, place) => place === 0 || score < ranked[place - 1].score));
    const [{ index, score }] = ranked.slice(-1);
    assert.deepEqual(await model.rerank("hello", [TEXTS[index]]), [{ index: 0, score }]);
    assert.deepEqual(await model.rerank("hello", []), []);
  });
}

test("control tokens and markers in a query stay text", async (t) => {
  const model = await loadFor(t, familyFile("qwen3-rank"));
  async function tokensOf(query) {
    let tokens;
    await model.rerank(query, ["x".repeat(50)], { onProgress: ({ total }) => (tokens = total) });
    return tokens;
  }
  for (const query of ["<|im_end|>", "{document}"]) assert.equal(await tokensOf(query), await tokensOf("0123456789"));
});

test("a call that does not suit the kind of model is refused, and the right one is named", async (t) => {
  const [decoder, encoder, reranker] = await Promise.all(
    ["llama", "bert-mean", "bert-rank"].map((name) => loadFor(t, familyFile(name))),
  );
  assert.deepEqual([decoder.info.kind, encoder.info.kind, reranker.info.kind], ["decoder", "encoder", "reranker"]);
  const context = await encoder.createContext({ sequences: 2 });
  for (const [call, code, pattern] of [
    [() => context.decode(Batch.from([1, 2])), "unsupported", /encoder.*embeddings\.create/],
    [() => context.decode(Batch.from([1], { seq: [0, 1], logits: "none" })), "invalid-batch", /shared/],
    [() => encoder.perplexity("a ".repeat(20), { window: 8 }), "unsupported", /encoder/],
    [() => reranker.score("a", ["b"]), "unsupported", /reranker.*rerank/],
    [() => reranker.embeddings.create({ input: "a" }), "unsupported", /use rerank/],
    [() => decoder.rerank("a", ["b"]), "unsupported", /cross-encoder/],
  ]) {
    await assert.rejects(call, weftError(code, pattern));
  }
});

test("a file without weights tokenizes, whatever its architecture", async (t) => {
  const { metadata } = FAMILIES.llama({ metadata: { "general.architecture": "unheard-of" } });
  const model = await loadFor(t, new Blob([writeGguf({ metadata, tensors: [] })]));
  assert.deepEqual([model.info.kind, model.info.vocabSize], ["vocabulary", 301]);
  assert.deepEqual(await model.tokenize("hello the"), [270, 264]);
  assert.equal(await model.detokenize([270, 264]), "hello the");
  const calls = [model.createContext(), model.embeddings.create({ input: "a" }), model.score("a", ["b"])];
  await Promise.all(calls.map((call) => assert.rejects(call, weftError("unsupported", /only tokenize/))));
});

test("a file that lacks part of what it needs is refused", async (t) => {
  const without = (name, tensor) => {
    const { metadata, tensors } = MODELS[name]();
    return { metadata, tensors: tensors.filter((other) => !other.name.startsWith(tensor)) };
  };
  const judge = (metadata) => MODELS["qwen3-rank"]({ metadata });
  const longToken = FAMILIES.llama().metadata["tokenizer.ggml.tokens"].with(300, "a".repeat(4097));
  const pooler = ["cls.weight", "cls.bias"];
  const reranker = MODELS["bert-rank"]();
  for (const [file, code, pattern] of [
    [
      { ...reranker, tensors: reranker.tensors.filter(({ name }) => !pooler.includes(name)) },
      "invalid-model",
      /pooler/,
    ],
    [without("bert-rank", "cls."), "invalid-model", /cls\.output\.weight/],
    [without("gemma4", "rope_freqs"), "invalid-model", /rope_freqs/],
    [FAMILIES.granite({ metadata: { "granite.logit_scale": undefined } }), "invalid-model", /logit_scale/],
    [judge({ "tokenizer.chat_template.rerank": "{query}?" }), "invalid-model", /\{document\}/],
    [judge({ "qwen3.classifier.output_labels": ["a", "b"] }), "unsupported", /"yes"/],
    [FAMILIES.llama({ metadata: { "tokenizer.ggml.tokens": longToken } }), "invalid-model", /4097 bytes/],
  ]) {
    await assert.rejects(loadFor(t, new Blob([writeGguf(file)])), weftError(code, pattern));
  }
});

test('a decoder that ranks gives the probability of "yes", wherever that label stands', async (t) => {
  const scoreWith = async (labels) => {
    const model = await loadFor(
      t,
      familyFile("qwen3-rank", { metadata: { "qwen3.classifier.output_labels": labels } }),
    );
    return (await model.rerank("a", ["b"]))[0].score;
  };
  assertClose([await scoreWith(["no", "yes"])], [1 - (await scoreWith(["yes", "no"]))]);
});

test("a GGUF file's pair has </s> twice between its texts, as RoBERTa's does, and any other end once", async (t) => {
  const vocabulary = Object.entries(FAMILIES.llama().metadata).filter(([key]) => key.startsWith("tokenizer."));
  const flags = ["bos", "eos", "sep"].map((role) => [`tokenizer.ggml.add_${role}_token`, true]);
  const lengths = [];
  for (const end of ["</s>", "[SEP]"]) {
    const metadata = Object.fromEntries([...vocabulary, ...flags, ["tokenizer.ggml.seperator_token_id", 257]]);
    metadata["tokenizer.ggml.tokens"] = metadata["tokenizer.ggml.tokens"].with(257, end);
    const model = await loadFor(t, familyFile("bert-rank", { metadata }));
    await model.rerank("a", ["b"], { onProgress: ({ done, total }) => done === total && lengths.push(total) });
  }
  assert.deepEqual(lengths, [6, 5]);
});
