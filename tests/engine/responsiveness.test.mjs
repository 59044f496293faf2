// Heavy grammars, templates and texts let other calls through. bench/stalls.mjs measures how long those wait.

import assert from "node:assert/strict";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { all, capitals, END, user } from "../support/chat.mjs";
import { progressTo } from "../support/downloads/cache.mjs";
import { boundedIntegers } from "../support/every-call.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { watchWorkers } from "../support/workers.mjs";

const LONG_TEXT = `${capitals(99)} `.repeat(100_000);
const NEVER_ENDS = { [END]: -100 };
const complete = (fields) => (model, signal) =>
  model.completions.create({ prompt: "A", max_tokens: 1, ...fields }, { signal });
const chat = (fields) => (model, signal) =>
  model.chat.completions.create({ messages: [user("A")], max_tokens: 1, ...fields }, { signal });

const HEAVY_CALLS = {
  "the first grammar on a large vocabulary": complete({ grammar: "root ::= [a-z]+" }),
  "a large schema": complete({ json_schema: boundedIntegers(1000) }),
  "a template that loops": chat({
    chat_template: "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
  }),
  "a chat of 10 MB": chat({ messages: [user(LONG_TEXT)] }),
  "perplexity on 10 MB": (model, signal) => model.perplexity(LONG_TEXT, { window: 16, chunks: 1, signal }),
};

for (const [name, start] of Object.entries(HEAVY_CALLS)) {
  test(`${name} lets other calls through, and can be aborted`, async (t) => {
    const model = await loadFor(t, untiedFile({ vocabSize: name.includes("vocabulary") ? 150_000 : 301, width: 32 }));
    const [expected, controller] = [await model.tokenize("hello"), new AbortController()];
    const heavy = assert.rejects(start(model, controller.signal), { name: "AbortError" });
    // Work that did not pause would have ended before the last of these was answered, which is too late for the abort.
    for (let call = 0; call < 4; call++) assert.deepEqual(await model.tokenize("hello"), expected);
    controller.abort();
    await heavy;
    assert.equal((await complete()(model)).usage.completion_tokens, 1);
  });
}

test("a short embedding or score does not wait for a long one, whose abort loses no kept prompt", async (t) => {
  const model = await loadFor(t, untiedFile({ width: 256, trainedContext: 8192 }));
  const kept = someTokens(200, 1);
  await model.score(kept, [[1]]);
  for (const call of [
    (input, options) => model.embeddings.create({ input }, options),
    (prompt, options) => model.score(prompt, [[1]], options),
  ]) {
    const [controller, onProgress] = [new AbortController(), progressTo(1)];
    const long = assert.rejects(call(someTokens(3800), { signal: controller.signal, onProgress }), {
      name: "AbortError",
    });
    await onProgress.reached;
    await call([1, 2]);
    controller.abort();
    await long;
  }
  let entries;
  await model.score(kept, [[1]], { onProgress: ({ total }) => (entries = total) });
  assert.equal(entries, 1);
});

test("many texts that are each tokenized in a moment let other calls through too", async (t) => {
  const [model, events] = [await loadFor(t, untiedFile()), []];
  const tokenize = (text) => model.tokenize(text).then(() => events.push(text.length));
  await Promise.all([...times(20, () => tokenize(LONG_TEXT.slice(0, 60_000))), tokenize("a")]);
  assert.ok(events.indexOf(1) < 10);
});

test("a grammar that is ambiguous at every character fails at its limit, and alone", async (t) => {
  const model = await loadFor(t, untiedFile());
  const [ambiguous, plain] = ["root ::= e\ne ::= e e | [a-z ]", "root ::= [a-z ]+"].map((grammar) =>
    complete({ grammar, max_tokens: 500, logit_bias: NEVER_ENDS })(model),
  );
  await assert.rejects(ambiguous, weftError("invalid-argument", /ambiguous/));
  assert.equal((await plain).usage.completion_tokens, 500);
});

test("a long text gets the same tokens from the text worker, which ends with its model", async (t) => {
  const running = watchWorkers(t);
  const model = await loadFor(t, untiedFile({ addBos: true }));
  const piece = " the <|im_start|> naïve 世界\n";
  const options = { addSpecial: false, parseSpecial: true };
  const tokens = await model.tokenize(piece, options);
  const chatOf = (count) => model.tokenizeChat([user(" the".repeat(count))]);
  const short = await chatOf(1);
  assert.equal(running(), 1);

  const long = await model.tokenize(piece.repeat(5000), options);
  assert.deepEqual(long, times(5000, () => tokens).flat());
  assert.equal(await model.detokenize(long, { special: true }), piece.repeat(5000));
  assert.deepEqual(new Set(await chatOf(50_000)), new Set(short));
  assert.equal(running(), 2);
  await model.dispose();
  assert.equal(running(), 0);
});

test("a stream that is read only after it has ended gives all of its 20,000 chunks in order", async (t) => {
  const model = await loadFor(t, untiedFile({ layers: 1, width: 32 }), { context: { sequences: 32 } });
  const request = { prompt: "A", n: 100, max_tokens: 200, logit_bias: NEVER_ENDS, seed: 1, grammar: "root ::= [A-Z]+" };
  const stream = await model.completions.create({ ...request, stream: true });
  const { choices } = await model.completions.create(request);
  const [chunks, texts] = [await all(stream), times(100, () => "")];
  for (const { index, text } of chunks.flatMap(({ choices }) => choices)) texts[index] += text;
  assert.ok(chunks.length >= 20_000);
  assert.deepEqual(
    texts,
    choices.map(({ text }) => text),
  );
});
