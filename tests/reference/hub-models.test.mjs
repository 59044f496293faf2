// Real checkpoints, unquantised, against the recorded answers of `transformers`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import {
  cosineDistance,
  embeddingsOf,
  labelsOf,
  logitsOf,
  meanDivergence,
  scoreGap,
  scoresOf,
} from "../support/answers/measures.mjs";
import { rowsOf } from "../support/answers/recorded.mjs";
import { assertClose, assertUnder } from "../support/assertions.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { bertAsGguf, readSafetensors } from "./support/convert.mjs";
import * as hub from "./support/hub-models.mjs";
import { embed } from "./support/llama-cpp.mjs";

const { EMBEDDER, GPT2, GPT2_STRIDE, GPT2_TEXT, recorded, RERANKER, TEXTS } = hub;

const server = await startServer();
after(() => server.close());
const hubUrl = `${server.url}/hub`;

const load = (t, repo) => loadFor(t, `hf:${repo}`, { hubUrl, cache: false, quantize: "none" });

async function download(repo, file) {
  const response = await fetch(`${hubUrl}/${repo}/resolve/main/${file}`);
  assert.ok(response.ok, `${file} of ${repo} answered with ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

function dot(a, b) {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index] * b[index];
  return sum;
}

test("GPT-2 gives transformers' logits", async (t) => {
  const model = await load(t, GPT2);
  const actual = await logitsOf(model, await model.tokenize(GPT2_TEXT), (position) => position % GPT2_STRIDE === 0);
  // The last hidden states are recorded, since their logits would be 65 times as large.
  const { data, shape } = readSafetensors(await download(GPT2, "model.safetensors"))["wte.weight"];
  const vocabulary = rowsOf(data, shape[0]);
  const expected = recorded(GPT2, actual.length).map((hidden) => vocabulary.map((row) => dot(row, hidden)));
  assertUnder(t, `over ${actual.length} rows, mean KL`, meanDivergence(expected, actual), 1e-4);
});

for (const [repo, texts] of [
  [EMBEDDER, TEXTS],
  [hub.MPNET, TEXTS],
  [hub.MULTILINGUAL, hub.TEN_SCRIPTS],
]) {
  test(`${repo} gives transformers' embeddings`, async (t) => {
    const actual = await embeddingsOf(await load(t, repo), texts);
    assertUnder(t, "1 − cosine", cosineDistance(recorded(repo, texts.length), actual), 1e-4);
  });
}

test("DistilBERT gives transformers' sentiments", async (t) => {
  const actual = await labelsOf(await load(t, hub.SENTIMENT), hub.REVIEWS);
  assertUnder(t, "mean KL", meanDivergence(recorded(hub.SENTIMENT, actual.length), actual), 1e-4);
});

test("bert-base-NER finds transformers' entities, at their places in a JavaScript string", async (t) => {
  const [model, actual] = [await load(t, hub.TAGGER), []];
  for (const [index, text] of hub.NAMES.entries()) {
    const codePoints = (offset) => [...text.slice(0, offset)].length;
    for (const { label, start, end, score, text: own } of await model.classifyTokens(text)) {
      assert.equal(own, text.slice(start, end));
      actual.push(index, model.info.labels.indexOf(`B-${label}`), codePoints(start), codePoints(end), score);
      t.diagnostic(`${label}: ${own}`);
    }
  }
  assertClose(actual, recorded(hub.TAGGER, 1)[0], 1e-3);
});

test("ms-marco-MiniLM-L6-v2 gives transformers' scores", async (t) => {
  const actual = await scoresOf(await load(t, RERANKER), TEXTS);
  assertUnder(t, "largest gap", scoreGap(recorded(RERANKER, TEXTS.length), actual), 0.01);
});

test("all-MiniLM-L6-v2 as a GGUF file gives llama-embedding's vectors", async (t) => {
  const files = await Promise.all(
    ["config.json", "vocab.txt", "model.safetensors"].map((file) => download(EMBEDDER, file)),
  );
  const path = `${await folderFor(t, { "bert.gguf": writeGguf(bertAsGguf(...files)) })}/bert.gguf`;
  const actual = await embeddingsOf(await loadFor(t, path), TEXTS);
  assertUnder(t, "1 − cosine", cosineDistance(embed(path, TEXTS), actual), 1e-4);
  assertUnder(t, "from transformers, 1 − cosine", cosineDistance(recorded(EMBEDDER, TEXTS.length), actual), 1e-4);
});
