// How far a model is from a reference's answers.

import assert from "node:assert/strict";
import { Batch } from "weft-llm";
import { assertUnder } from "../assertions.mjs";
import { klDivergence, logSoftmax, mean, sum } from "../numbers.mjs";
import { CLASSIFIED, CONTEXT_SIZE, isRecorded, QUERY, recorded, TAGGED, TEXTS, TOKENS } from "./recorded.mjs";

export const MAX_DIVERGENCE = 1e-4;
export const MAX_COSINE_DISTANCE = 1e-4;
export const MAX_SCORE_GAP = 0.01;

function paired(expected, actual, measure) {
  assert.deepEqual(
    actual.map((row) => row.length),
    expected.map((row) => row.length),
  );
  return expected.map((row, index) => measure(row, actual[index]));
}

export function meanDivergence(expected, actual) {
  return mean(paired(expected.map(logSoftmax), actual.map(logSoftmax), klDivergence));
}

export const assertMeanDivergence = (t, expected, actual, limit) =>
  assertUnder(t, `over ${expected.length} rows, mean KL`, meanDivergence(expected, actual), limit);

/** The largest cosine distance, 1 − cosine, between a pair of rows. */
export function cosineDistance(expected, actual) {
  const dot = (a, b) => sum(Array.from(a, (value, index) => value * b[index]));
  return 1 - Math.min(...paired(expected, actual, (a, b) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b))));
}

export const scoreGap = (expected, actual) => Math.max(...paired(expected, actual, ([a], [b]) => Math.abs(a - b)));

/** The rows of the positions that `wanted` picks. */
export async function logitsOf(model, tokens, wanted, { contextSize = tokens.length } = {}) {
  const context = await model.createContext({ contextSize });
  const batch = new Batch();
  tokens.forEach((token, position) => batch.add(token, { logits: wanted(position) }));
  const outputs = await context.decode(batch);
  await context.dispose();
  return outputs.indices.map((index) => outputs.getLogitsIth(index));
}

export const embeddingsOf = async (model, input) =>
  (await model.embeddings.create({ input })).data.map(({ embedding }) => embedding);

/** A row of one score for each document, in their order. */
export async function scoresOf(model, documents) {
  const ranking = await model.rerank(QUERY, documents);
  return ranking.toSorted((a, b) => a.index - b.index).map(({ score }) => [score]);
}

export async function divergenceFrom(answers, model, options) {
  const rows = await logitsOf(model, TOKENS, isRecorded, { contextSize: CONTEXT_SIZE, ...options });
  return meanDivergence(recorded(answers, rows.length), rows);
}

export const cosineDistanceFrom = async (answers, model) =>
  cosineDistance(recorded(answers, TEXTS.length), await embeddingsOf(model, TEXTS));

export const scoreGapFrom = async (answers, model) =>
  scoreGap(recorded(answers, TEXTS.length), await scoresOf(model, TEXTS));

/** A row of log-probabilities for each input, in the order of the model's labels. */
export async function labelsOf(model, inputs) {
  const inOrder = (labels) =>
    model.info.labels.map((wanted) => Math.log(labels.find(({ label }) => label === wanted).score));
  return (await model.classify(inputs)).map(inOrder);
}

export const labelDivergenceFrom = async (answers, model) =>
  meanDivergence(recorded(answers, CLASSIFIED.length), await labelsOf(model, CLASSIFIED));

/** A tagger gives only each word's best label, so the others count as one. */
export async function tagDivergenceFrom(answers, model) {
  const words = await model.classifyTokens(TAGGED);
  const rows = recorded(answers, TAGGED.split(" ").length + 2)
    .slice(1, -1)
    .map(logSoftmax);
  const outcomes = (probability) => [Math.log(probability), Math.log(1 - probability)];
  const expected = rows.map((row, index) =>
    outcomes(Math.exp(row[model.info.labels.indexOf(`B-${words[index].label}`)])),
  );
  return meanDivergence(
    expected,
    words.map(({ score }) => outcomes(score)),
  );
}
