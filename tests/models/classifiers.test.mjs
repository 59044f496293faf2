// `classify` and `classifyTokens`. publishers.test.mjs holds their numbers to those of `transformers`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { labelsOf } from "../support/answers/measures.mjs";
import { CLASSIFIED, TAGGED } from "../support/answers/recorded.mjs";
import { assertClose, weftError } from "../support/assertions.mjs";
import { asFiles } from "../support/files.mjs";
import { asCheckpoint } from "../support/models/as-checkpoint/index.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { logSoftmax, sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

/** A tagger that gives the `words` these labels in turn, and all other tokens the last. */
function taggerOf(labels, words = ["▁a", "▁b", "▁c", "▁d"], vocabulary = {}) {
  const model = MODELS["bert-tags"]({ metadata: { "bert.classifier.output_labels": labels, ...vocabulary } });
  const labelOf = (token) => labels.findIndex((_, nth) => token === words[nth] || nth === labels.length - 1);
  const oneHot = (indices) => Float32Array.from(indices.flatMap((index) => times(64, (at) => Number(at === index))));
  function simplify({ name, shape, data, ...rest }) {
    if (name.startsWith("cls.output")) shape = shape.with(-1, labels.length);
    if (name === "token_embd.weight") data = oneHot(model.metadata["tokenizer.ggml.tokens"].map(labelOf));
    else if (name === "cls.output.weight") data = oneHot([...labels.keys()]);
    else data = new Float32Array(shape.reduce((a, b) => a * b)).fill(Number(name.endsWith("norm.weight")));
    return { ...rest, name, shape, data };
  }
  return new Blob([writeGguf({ ...model, tensors: model.tensors.map(simplify) })]);
}

const namesOf = (entities) => entities.map(({ label, text }) => `${label}: ${text}`);

test("labels come best first, add up to one, and do not depend on the other inputs", async (t) => {
  const model = await loadFor(t, familyFile("roberta-labels"));
  assert.deepEqual([model.info.kind, model.info.labels], ["classifier", ["B-X", "B-Y", "B-Z"]]);
  const results = await model.classify(CLASSIFIED);
  for (const [index, labels] of results.entries()) {
    assert.deepEqual(
      labels,
      labels.toSorted((a, b) => b.score - a.score),
    );
    assertClose([sum(labels.map(({ score }) => score))], [1]);
    assert.deepEqual(await model.classify([CLASSIFIED[index]]), [labels]);
  }
  assert.deepEqual(await model.classify([]), []);
});

test("problem_type chooses between a softmax, a sigmoid for each label, and the logits", async (t) => {
  async function scoresAs(problem_type) {
    const model = await loadFor(t, asFiles(asCheckpoint("roberta-labels", { problem_type })), { quantize: "none" });
    return (await model.classify(["Hello!"]))[0].map(({ score }) => score);
  }
  const logits = await scoresAs("regression");
  assertClose(await scoresAs("single_label_classification"), Array.from(logSoftmax(logits), Math.exp));
  assertClose(
    await scoresAs("multi_label_classification"),
    logits.map((logit) => 1 / (1 + Math.exp(-logit))),
  );
});

for (const [labels, text, expected] of [
  [["B-PER", "I-PER", "B-LOC", "I-LOC", "O"], "a b x b a a d, c d", "PER: a b|PER: b|PER: a|PER: a|LOC: d|LOC: c d"],
  [["B-X", "I-X", "E-X", "S-X", "O"], "a b c b d d c", "X: a b c|X: b|X: d|X: d|X: c"],
  [["NOUN", "VERB", "O"], "a a b x a", "NOUN: a a|VERB: b|NOUN: a"],
  [["B-X", "I-X", "O"], "😀 Áxy\n b! xa", "X: Áxy\n b"],
]) {
  test(`${labels.join(" ")} join the words of ${JSON.stringify(text)}`, async (t) => {
    const entities = await (await loadFor(t, taggerOf(labels))).classifyTokens(text);
    assert.deepEqual(namesOf(entities), expected.split("|"));
    for (const { start, end, text: own } of entities) assert.equal(text.slice(start, end), own);
  });
}

test("with byte-level BPE, further white space before a word does not take its label", async (t) => {
  const model = await loadFor(
    t,
    taggerOf(["B-X", "O"], ["Ġthe"], tinyVocabulary(MODELS["bert-tags"]().metadata["tokenizer.ggml.tokens"].length)),
  );
  for (const space of [" ", "  ", "\n\n "]) {
    assert.deepEqual(namesOf(await model.classifyTokens(`on${space}thex, 織`)), ["X: thex"]);
  }
});

test("to WordPiece, an added token is a word of its own", async (t) => {
  const { "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types } = MODELS["bert-tags"]().metadata;
  const vocabulary = {
    "tokenizer.ggml.tokens": tokens.with(-1, "zorb"),
    "tokenizer.ggml.token_type": types.with(-1, 4),
  };
  const model = await loadFor(t, taggerOf(["B-X", "O"], ["zorb"], vocabulary));
  assert.deepEqual(namesOf(await model.classifyTokens("to zorb (zorb)")), ["X: zorb", "X: zorb"]);
  assert.equal(await model.detokenize(await model.tokenize("to zorb")), " to zorb");
});

test("a text of many windows loses and doubles no entity", async (t) => {
  const model = await loadFor(t, taggerOf(["B-X", "I-X", "O"]), { context: { contextSize: 21 } });
  assert.deepEqual(namesOf(await model.classifyTokens("axx b b y ".repeat(300))), Array(300).fill("X: axx b b"));
  assert.deepEqual([await model.classifyTokens(""), await model.classifyTokens(" \n")], [[], []]);
});

test("a model that cannot do what is asked says what it can do", async (t) => {
  const [labeller, tagger, embedder, decoder] = await Promise.all(
    ["roberta-labels", "bert-tags", "bert-mean", "llama"].map((name) => loadFor(t, familyFile(name))),
  );
  for (const [call, message] of [
    [() => labeller.classifyTokens("a"), /classify\b/],
    [() => labeller.rerank("a", ["b"]), /use classify/],
    [() => tagger.classify(["a"]), /classifyTokens/],
    [() => embedder.classify(["a"]), /classifier/],
    [() => decoder.classifyTokens("a"), /classifier/],
  ]) {
    await assert.rejects(call, weftError("unsupported", message));
  }
});

test("bad input and an abort leave a classifier as it was", async (t) => {
  const [model, tagger] = await Promise.all(
    ["roberta-labels", "bert-tags"].map((name) => loadFor(t, familyFile(name))),
  );
  const answers = async () => [await labelsOf(model, CLASSIFIED), await tagger.classifyTokens(TAGGED)];
  const before = await answers();
  for (const [inputs, code, message] of [
    ["a text", "invalid-argument", /the inputs must be an array/],
    [["a", ["b"]], "invalid-argument", /input 1 must be a string, or a pair/],
    [[["a", 2]], "invalid-argument", /text 1 of input 0/],
    [["a", "b ".repeat(2000)], "context-full", /input 1 has 2002 tokens/],
  ]) {
    await assert.rejects(model.classify(inputs), weftError(code, message));
  }
  await assert.rejects(tagger.classifyTokens(["a"]), weftError("invalid-argument", /the text/));
  const controller = new AbortController();
  const job = tagger.classifyTokens("a ".repeat(1e5), {
    signal: controller.signal,
    onProgress: () => controller.abort(),
  });
  await assert.rejects(job, { name: "AbortError" });
  assert.deepEqual(await answers(), before);
});
