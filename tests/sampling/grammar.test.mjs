// The grammar sampler: which tokens it leaves, how it follows edits of a sequence, and its limits.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Batch } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { generate, loadTiny } from "../support/decoding.mjs";
import { times } from "../support/numbers.mjs";

const model = await loadTiny();
after(() => model.dispose());

const [END] = model.info.endTokens;
const bytes = (text) => [...Buffer.from(text)];
const textOf = (token) => Buffer.from(model.tokenBytes(token, { special: true })).toString("latin1");
const PROMPT = bytes("Say: ");
const GREETING = { type: "grammar", regex: "hello (the|and)[0-2]" };
const GREETINGS = ["the", "and"].flatMap((word) => times(3, (digit) => `hello ${word}${digit}`));

/** By the definition: the tokens with which `text` is still the start of a greeting. */
function allowedAfter(text) {
  const fits = (token) => GREETINGS.some((greeting) => greeting.startsWith(text + textOf(token)));
  return GREETINGS.includes(text) ? [END] : times(model.info.vocabSize, (token) => token).filter(fits);
}

const left = (outputs, index = -1, seq) => [...outputs.getCandidatesIth(index, seq).tokens].sort((a, b) => a - b);

async function contextFor(t, samplers) {
  const context = await model.createContext({ sequences: 2, samplers });
  t.after(() => context.dispose());
  return context;
}

test("a grammar leaves exactly the tokens that can go on, and at its end only the end token", async (t) => {
  const context = await contextFor(t, { 0: [GREETING] });
  assert.deepEqual(left(await context.decode(Batch.from(PROMPT))), allowedAfter(""));
  const text = "hello and2";
  for (const [index, token] of bytes(text).entries()) {
    assert.deepEqual(left(await context.decode(Batch.from([token]))), allowedAfter(text.slice(0, index + 1)));
  }
  assert.deepEqual(left(await context.decode(Batch.from([END]))), [END]);
});

test("each kind of grammar holds a generation to it", async () => {
  const schema = { type: "array", items: { enum: ["é", null] }, minItems: 2, maxItems: 2 };
  const balanced = RegExp(`^(${times(99, (depth) => `\\({${depth + 1}}[a-c]\\){${depth + 1}}`).join("|")})$`);
  for (const [grammar, pattern] of [
    [{ regex: String.raw`\d{3}-[α-ω]{2}` }, /^\d{3}-[α-ω]{2}$/],
    [{ gbnf: 'root ::= "(" inner ")"\ninner ::= root | [a-c]' }, balanced],
    [{ jsonSchema: schema }, /^\[\s*("é"|"\\u00[eE]9"|null)\s*,\s*("é"|"\\u00[eE]9"|null)\s*\]$/],
  ]) {
    for (const seed of [1, 2, 3]) {
      const chain = [
        { type: "grammar", ...grammar },
        { type: "dist", seed },
      ];
      const tokens = await generate(model, PROMPT, chain, 200);
      assert.equal(tokens.at(-1), END);
      assert.match(await model.detokenize(tokens), pattern);
    }
  }
});

test("a grammar follows its sequence through remove, copy, restore and clear, and works in context.sample", async (t) => {
  const fromPrompt = { ...GREETING, start: PROMPT.length };
  const context = await contextFor(t, { 0: [GREETING], 1: [fromPrompt] });
  const next = async (text, seq = 0) => left(await context.decode(Batch.from(bytes(text), { seq })));
  await context.decode(Batch.from(PROMPT));
  await next("hello t");
  const state = await context.memory.save(0);

  await context.memory.remove(0, PROMPT.length + 6);
  assert.deepEqual(await next("a"), allowedAfter("hello a"));
  await context.memory.copy(0, 1);
  assert.deepEqual(await next("nd", 1), allowedAfter("hello and"));
  await context.memory.restore(0, state);
  assert.deepEqual(await next("h"), allowedAfter("hello th"));
  const row = new Float32Array(model.info.vocabSize);
  assert.equal(await context.sample(row, [fromPrompt, { type: "greedy" }]), bytes("e")[0]);

  await context.memory.clear();
  assert.equal((await next("Sa")).length, model.info.vocabSize, "before its start, a grammar allows everything");
  assert.deepEqual(await next("y: hel"), allowedAfter("hel"));
});

test("a batch may sample along a draft, even one that leaves the grammar", async (t) => {
  const context = await contextFor(t, { 0: [GREETING] });
  const batch = Batch.from(PROMPT);
  batch.addAll(bytes("helXo"), { logits: "all" });
  const outputs = await context.decode(batch);
  for (const length of [0, 1, 2, 3]) {
    assert.deepEqual(left(outputs, PROMPT.length - 1 + length), allowedAfter("hel".slice(0, length)));
  }

  await assert.rejects(context.decode(Batch.from([32])), weftError("invalid-argument", /token 88 at position 8/));
  await context.memory.remove(0, 8);
  assert.deepEqual(left(await context.decode(Batch.from(bytes("l")))), allowedAfter("hell"));
});

test("a decode that fails or is aborted does not set the position at which a grammar starts", async (t) => {
  const none = { type: "logit-bias", bias: { 97: -Infinity } };
  const context = await contextFor(t, { 0: [GREETING], 1: [{ type: "grammar", regex: "a" }, none] });
  const failing = Batch.from([1, 2]);
  failing.add(3, { seq: 1, logits: true });
  await assert.rejects(context.decode(failing), weftError("invalid-argument", /leaves no token/));

  const controller = new AbortController();
  const aborted = context.decode(Batch.from([1, 2, 3]), { signal: controller.signal });
  // The worker finishes while this thread is held, so it has to take the decode back.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  assert.deepEqual(left(await context.decode(Batch.from(PROMPT))), allowedAfter(""));
});

test("a bad grammar is refused, and the chain before it stays", async (t) => {
  const context = await contextFor(t, { 0: [GREETING] });
  const cyclic = {};
  cyclic.items = cyclic;
  for (const [grammar, code, pattern] of [
    [{}, "invalid-argument", /exactly one of/],
    [{ regex: "a", gbnf: "root ::= [a]" }, "invalid-argument", /exactly one of/],
    [{ regex: /a/ }, "invalid-argument", /`regex` .* must be a string/],
    [{ regex: "a", start: -1 }, "invalid-argument", /`start`.*an integer from 0/],
    [{ jsonSchema: "{}" }, "invalid-argument", /plain object/],
    [{ jsonSchema: cyclic }, "invalid-argument", /not JSON/],
    [{ jsonSchema: { type: "array", uniqueItems: true } }, "unsupported", /uniqueItems/],
  ]) {
    await assert.rejects(context.setSampler(0, [{ type: "grammar", ...grammar }]), weftError(code, pattern));
  }
  assert.deepEqual(left(await context.decode(Batch.from(PROMPT))), allowedAfter(""));
});

const nested = (count, wrap, innermost) => times(count, (index) => index).reduce(wrap, innermost);
const named = (count, make) => Object.fromEntries(times(count, (index) => [`n${index}`, make(index)]));
const reference = (index) => ({ $ref: `#/$defs/n${index}` });
const chained = (count, link) => ({ ...reference(0), $defs: { ...named(count, link), [`n${count}`]: {} } });
const rules = (count, body) => times(count, (index) => `n${index} ::= ${body(`n${index + 1}`)}`).join("\n");

/** For each limit: a grammar of a given size, the largest size that passes, and the complaint about larger ones. */
const LIMITS = {
  "nested schemas": [(n) => ({ jsonSchema: nested(n, (a) => ({ properties: { a } }), {}) }), 31, /32 deep/],
  "nested constants": [(n) => ({ jsonSchema: { const: nested(n, (inner) => [inner], 1) } }), 31, /32 deep/],
  properties: [(n) => ({ jsonSchema: { properties: named(n, () => ({ type: "null" })) } }), 1000, /1000 prop/],
  "nested groups": [(n) => ({ gbnf: `root ::= ${"(".repeat(n)}"a" root?${")".repeat(n)}` }), 125, /128 deep/],
  "a chain of rules": [
    (n) => ({ gbnf: `root ::= n0\n${rules(n, (next) => `"a" ${next}`)}\nn${n} ::= "b"` }),
    125,
    /128 deep/,
  ],
  "groups of a regular expression": [(n) => ({ regex: `${"(".repeat(n)}a${")".repeat(n)}` }), 250, /nested/],
  "optional parts of a regular expression": [(n) => ({ regex: "a?b".repeat(n) }), 2000, /over 2000/],
  "rules that double": [
    (n) => ({ gbnf: `root ::= n0\n${rules(n, (next) => `${next} ${next}`)}\nn${n} ::= "b"` }),
    10,
    /2000 parts/,
  ],
  "a long regular expression": [(n) => ({ regex: "a".repeat(n) }), 256 << 10, /256 KiB/],
};

test("references may be many, in long chains, and double at each step", async (t) => {
  const context = await contextFor(t);
  const field = { anyOf: [{ type: "array", items: { $ref: "#/$defs/leaf" } }, { type: "null" }] };
  const $defs = { ...named(200, () => ({ properties: { field } })), leaf: { type: "integer", format: "int32" } };
  for (const jsonSchema of [
    { properties: named(200, reference), $defs },
    chained(1000, (i) => reference(i + 1)),
    chained(1000, (i) => ({ properties: { a: { type: "object", ...reference(i + 1) } } })),
    chained(100, (i) => ({ prefixItems: times(2, () => reference(i + 1)) })),
  ]) {
    await context.setSampler(0, [{ type: "grammar", jsonSchema }]);
    assert.ok(left(await context.decode(Batch.from(PROMPT))).length > 0);
  }
});

test("long lists of options and of bounded numbers stay within the limits", async (t) => {
  const context = await contextFor(t);
  const towns = times(5000, (i) => `${String.fromCodePoint(0x4e00 + i)}市`);
  const tagged = (tag) => ({ type: "object", properties: { tag: { const: tag } }, required: ["tag"] });
  for (const [jsonSchema, ...texts] of [
    [{ enum: [...towns, ...times(20000, (i) => i)] }, '"一市"', '"\\u4e00\\u5e02"', "19999.0"],
    [{ oneOf: times(256, tagged) }, '{"tag":255}'],
    [{ properties: named(1000, (minimum) => ({ type: "integer", minimum })) }, '{"n999":1e+21}'],
  ]) {
    await context.setSampler(0, [{ type: "grammar", jsonSchema, start: PROMPT.length }]);
    for (const text of texts) {
      await context.memory.clear();
      assert.ok(left(await context.decode(Batch.from([...PROMPT, ...bytes(text)]))).includes(END), text);
    }
  }
});

for (const [name, [make, largest, complaint]] of Object.entries(LIMITS)) {
  test(`the limit on ${name} can be reached, and beyond it nothing breaks`, async (t) => {
    const context = await contextFor(t);
    const set = (size) => context.setSampler(0, [{ type: "grammar", ...make(size) }]);
    await set(largest);
    await assert.rejects(set(largest + 1), weftError("invalid-argument", complaint));
    await assert.rejects(set(largest + 1500), weftError("invalid-argument"));
    assert.ok(left(await context.decode(Batch.from(PROMPT))).length > 0);
  });
}

test("the slowest grammar that fuzzing found still gives its tokens", async (t) => {
  const gbnf = 'root ::= ("a"? "ab"{2,3} | x)+ "\\U0001F600"\nx ::= [^a]* {0,999}"b" x?';
  const context = await contextFor(t);
  await context.setSampler(0, [{ type: "grammar", gbnf }]);
  assert.ok(left(await context.decode(Batch.from(PROMPT))).length > 0);
  const letter = "b".charCodeAt(0);
  assert.ok(left(await context.decode(Batch.from(Array(8).fill(letter)))).includes(letter));
});

test("a maxLength above a million counts as a million, and such a minLength is refused", async () => {
  const reply = (lengths) =>
    model.completions.create({ prompt: "A", seed: 1, max_tokens: 9, json_schema: { type: "string", ...lengths } });
  assert.deepEqual((await reply({ maxLength: 1_000_001 })).choices, (await reply({ maxLength: 1_000_000 })).choices);
  await assert.rejects(reply({ minLength: 1_000_001 }), { code: "invalid-argument", message: /minLength/ });
});
