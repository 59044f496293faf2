// Addresses past 2 GiB, which are negative to JavaScript unless it takes care.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { isRecorded, recordedLogits, TOKENS } from "../support/answers/tensor-types.mjs";
import { assertClose } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { rawRows } from "../support/decoding.mjs";
import { partsServer } from "../support/downloads/mock-site.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { ggufParts } from "../support/models/gguf.mjs";
import { paddedModel } from "../support/models/padded.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { deviceFor } from "../support/workers.mjs";

test("a model of 2.5 GB gives llama.cpp's logits, from weights that lie past 2 GiB", async (t) => {
  const padded = paddedModel(2.5e9);
  const server = await partsServer(t, { "m.gguf": ggufParts(padded) });
  const { assetsUrl, inEngine } = await deviceFor(t);
  const model = await loadFor(t, `${server.url}/m.gguf`, { assetsUrl, cache: false, threads: 2 });
  assert.ok(server.sent > 2.5e9);

  const rows = (await rawRows(model, TOKENS.slice(0, 5))).filter((_, position) => isRecorded(position));
  assertClose(rows[0], recordedLogits("F32").subarray(0, model.info.vocabSize), 5e-3);

  const firstWeights = padded.tensors.slice(1).flatMap(({ data }) => data[0] || []);
  const liePast2Gib = ({ memory }, weights) => {
    const upper = Buffer.from(memory.buffer, 2 ** 31);
    return weights.map((weight) => upper.lastIndexOf(Buffer.from(Float32Array.of(weight).buffer)) >= 0);
  };
  assert.deepEqual(await inEngine(liePast2Gib, firstWeights), Array(2 * 9 + 1).fill(true));
});

test("a tensor above 2 GiB loads, and is read from its first row to its last", async (t) => {
  const [width, vocabSize] = [1056, 2 ** 19];
  const small = tinyModel({ width, layers: 1 });
  const [embeddings, ...others] = small.tensors;
  // The small model's rows are at both ends, with zeros between them.
  const data = new Float32Array(width * vocabSize);
  for (const start of [0, data.length - embeddings.data.length]) data.set(embeddings.data, start);
  const metadata = { ...small.metadata, ...tinyVocabulary(vocabSize) };
  const parts = ggufParts({ metadata, tensors: [{ ...embeddings, shape: [width, vocabSize], data }, ...others] });
  const inPieces = (part) =>
    times(Math.ceil(part.length / 2 ** 24), (at) => part.subarray(at * 2 ** 24, (at + 1) * 2 ** 24));
  const server = await partsServer(t, { "m.gguf": parts.flatMap(inPieces) });
  const model = await loadFor(t, `${server.url}/m.gguf`, { cache: false, threads: 2 });

  const [, expected] = await rawRows(await loadFor(t, new Blob(ggufParts(small))), [1, 300]);
  const [, row] = await rawRows(model, [1, vocabSize - 1]);
  for (const end of [row.subarray(0, 301), row.subarray(-301)]) assertClose(end, expected);
});

const TEXT = "hello there, Århus 🧵 and the thing ".repeat(8);
const PARAMETERS = { type: "object", properties: { city: { enum: ["Oslo", "Århus"] } }, required: ["city"] };

/** Every way in which data enters or leaves the heap of a decoder. */
async function useDecoder(model) {
  const tokens = await model.tokenize(TEXT);
  const samplers = {
    1: [
      { type: "grammar", regex: "[a-zé]+" },
      { type: "dist", seed: 1 },
    ],
    2: [{ type: "top-k", k: 3 }],
  };
  const context = await model.createContext({ sequences: 4, samplers });
  const batch = Batch.from(tokens, { seq: [0, 1, 2], logits: "none" });
  batch.add(1, { seq: [0, 1, 2], logits: true, top: 3, targets: [1, 2], embedding: true });
  const outputs = await context.decode(batch);
  const state = await context.memory.save(0);
  await context.memory.restore(3, state);
  const chat = async (fields) => {
    const request = { messages: [user(TEXT)], seed: 1, max_tokens: 60, logprobs: true, top_logprobs: 2, ...fields };
    const [{ logprobs, message }] = (await model.chat.completions.create(request)).choices;
    return [logprobs, message.content, message.tool_calls?.map((call) => call.function)];
  };
  return {
    info: model.info,
    text: [tokens, await model.detokenize(tokens), model.tokenBytes(270), await model.tokenizeChat([user(TEXT)])],
    raw: [outputs.getLogitsIth(-1), outputs.getTopIth(-1), outputs.getLogprobsIth(-1), outputs.getEmbeddingIth(-1)],
    sampled: [outputs.getSampledTokenIth(-1, 1), outputs.getCandidatesIth(-1, 2)],
    sample: await context.sample(outputs.getLogitsIth(-1), [{ type: "dist", seed: 2 }]),
    state,
    restored: [(await context.decode(Batch.from([2], { seq: 3 }))).getLogits(), await context.memory.range(3)],
    error: await context.decode(Batch.from([999])).catch(({ message }) => message),
    chat: await chat({}),
    schema: await chat({ json_schema: PARAMETERS }),
    gbnf: await chat({ grammar: 'root ::= ("é" | [a-c]){9}' }),
    embeddings: (await model.embeddings.create({ input: ["hello", TEXT], pooling: "mean" })).data,
    score: await model.score("hello", [" there", "!"]),
    perplexity: await model.perplexity(someTokens(64), { window: 32, baseline: model }),
    imatrix: await (await model.imatrix(someTokens(64), { window: 32 })).arrayBuffer(),
  };
}

const USES = {
  "a GGUF file": [toolModelFile, useDecoder],
  "a checkpoint": [() => asFiles(checkpointOf(tinyModel(), { shards: 2 })), (model) => rawRows(model, [1, 2])],
  "a recurrent model": [() => familyFile("qwen35"), useDecoder],
  "a reranker": [() => familyFile("bert-rank"), (model) => model.rerank("hello", ["there", "the thing"])],
};

for (const [name, [source, use]] of Object.entries(USES)) {
  test(`with all of its heap past 2 GiB, ${name} gives what it gives on a small heap`, async (t) => {
    const { assetsUrl, inEngine } = await deviceFor(t, { skips: 2 ** 31 });
    const [high, low] = [await loadFor(t, source(), { assetsUrl, threads: 2 }), await loadFor(t, source())];
    assert.equal(high.runtime.threads, 2);
    assert.deepEqual(await use(high), await use(low));
    assert.ok(await inEngine(({ wasm }) => wasm.__wbindgen_malloc(8, 8) >>> 0 > 2 ** 31));
  });
}
