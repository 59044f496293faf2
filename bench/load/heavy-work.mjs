// Calls whose grammar, template or text takes long, up to the limits of docs/limits.md. Each takes a model and a signal.

import { times } from "../../tests/support/numbers.mjs";
import { readText } from "../text.mjs";

const named = (count, make) => Object.fromEntries(times(count, (index) => [`n${index}`, make(index)]));
const user = (content) => ({ role: "user", content });
const tool = (name, parameters) => ({ type: "function", function: { name, parameters } });

const template = "{% for message in messages %}{{ message.role }}: {{ message.content | trim }}\n{% endfor %}";
const prose = (length) => "".padEnd(length, readText());
const bounded = (index) => ({ type: "integer", minimum: index, maximum: 1000 * index + 999 });
const record = (tag) => ({
  type: "object",
  properties: {
    ...named(6, (index) => ({ type: "string", maxLength: 10 + tag + index })),
    kind: { enum: times(8, (index) => `kind ${tag} ${index}`) },
    count: bounded(tag),
    day: { type: "string", format: "date-time" },
    mail: { type: "string", format: "email" },
  },
  required: ["kind", "count"],
});
const doubling = { allOf: times(30, () => ({ anyOf: [{ minimum: 1 }, { minimum: 2 }] })) };

const complete = (fields) => (model, signal) =>
  model.completions.create({ prompt: "Go:", max_tokens: 12, seed: 1, ...fields }, { signal });
const schema = (json_schema) => complete({ json_schema });
const regex = (regex) => complete({ response_format: { type: "regex", regex } });
const gbnf = (grammar, max_tokens = 12) => complete({ grammar, max_tokens });
const chat = (fields) => (model, signal) =>
  model.chat.completions.create(
    { messages: [user("Go")], chat_template: template, max_tokens: 12, seed: 1, ...fields },
    { signal },
  );
/** This template prints only the tools' names, so that the prompt stays short. */
const callTools = (tools) =>
  chat({
    tools,
    tool_choice: "required",
    chat_template:
      '{# <tool_call>{"name" #}{{ tools | map(attribute="function.name") | list }}{{ messages[0].content }}',
  });

export const GRAMMARS = {
  "the first grammar": schema(record(0)),
  "an ambiguous grammar": gbnf("root ::= e\ne ::= e e | [a-z ]", 100),
  "the slowest that fuzzing found": gbnf('root ::= ("a"? "ab"{2,3} | x)+ "\\U0001F600"\nx ::= [^a]* {0,999}"b" x?'),
  "5,000 rules": gbnf(
    `root ::= (${times(5000, (i) => `r${i}`).join("|")})+\n${times(5000, (i) => `r${i} ::= "w${i}" [a-z]* root?`).join("\n")}`,
  ),
  "2,000 optional parts": regex("a?".repeat(2000)),
  "an expression of 256 KiB": regex("a".repeat(256 << 10)),
  "2,000 Unicode classes": regex("\\pL".repeat(2000)),
  "100 classes that ignore case": regex(`(?i:${"[\\x00-\\x{10FFFF}]".repeat(100)})`),
  "1,000 bounded integers": schema({ type: "object", properties: named(1000, bounded) }),
  "1,000 patterns": schema({
    type: "object",
    properties: named(1000, (i) => ({ type: "string", pattern: `^(?=.*\\d)[a-z${i}]{3,${9 + i}}$` })),
  }),
  "25,000 constants": schema({
    enum: [...times(5000, (i) => `${String.fromCodePoint(0x4e00 + i)}市`), ...times(20000, (i) => i)],
  }),
  "256 options": schema({
    oneOf: times(256, (tag) => ({ ...record(tag), properties: { tag: { const: tag } }, required: ["tag"] })),
  }),
  "options that multiply": schema(doubling),
  "patterns for keys": schema({
    type: "object",
    patternProperties: { "^[a-z]+$": { const: 1 } },
    additionalProperties: false,
    minProperties: 9,
  }),
  "128 tools": callTools(times(128, (i) => tool(`f${i}`, record(i)))),
  "128 tools past the limits": callTools(times(128, (i) => tool(`f${i}`, { properties: { a: doubling } }))),
  "64 replies under a schema": complete({ json_schema: { type: "string", pattern: "^[^x]*x[^y]{20}$" }, n: 64 }),
};

export const TEMPLATES = {
  "a template that loops": chat({
    chat_template: "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
  }),
  "a template of 256 KiB": chat({
    chat_template: "{% if a %}{{ a.b }}{% endif %}".repeat(8700) + "{{ messages[0].content }}",
  }),
  "20,000 messages": (model) =>
    model.tokenizeChat(
      times(20_001, (i) => ({ role: i % 2 ? "assistant" : "user", content: "Yes." })),
      { template },
    ),
};

const [LONG, WORD] = [prose(10e6), "ab".repeat(5e6)];

export const TEXTS = {
  "tokenizing 10 MB": (model) => model.tokenize(LONG),
  "a word of 10 MB": (model) => model.tokenize(WORD),
  "a word of 60 kB": (model) => model.tokenize(WORD.slice(0, 60_000)),
  "a chat of 60 kB": (model) => model.tokenizeChat([user(prose(60_000))], { template }),
  "detokenizing 10 million tokens": (model) => model.detokenize(new Uint32Array(10e6).fill(300)),
  "a chat of 10 MB": chat({ messages: [user(LONG)] }),
  "a prompt of 10 MB": complete({ prompt: LONG }),
  "perplexity on 10 MB": (model, signal) => model.perplexity(LONG, { window: 16, chunks: 1, signal }),
  "embedding 10 MB": (model, signal) =>
    model.embeddings.create({ input: [...times(13_000, () => LONG.slice(0, 760)), LONG] }, { signal }),
};
