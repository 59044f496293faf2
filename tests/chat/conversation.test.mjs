// All of a conversation reaches the model, or the request is refused. Each template here has a habit of a published
// one.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { asOpenAiSends, randomConversation } from "../support/random-conversation.mjs";

/** User-defined tokens from 280 on, as Qwen's markers and Gemma's HTML tags are. */
const ADDED = ["<tool_response>", "</tool_response>", "<think>", "</think>", "<table>"];
const CONTROL = ["<|tool_call_start|>", "<|tool_call_end|>"];
const vocabulary = tinyVocabulary(301);
vocabulary["tokenizer.ggml.tokens"].splice(280, 7, ...ADDED, ...CONTROL);
vocabulary["tokenizer.ggml.token_type"].fill(4, 280, 285).fill(3, 285, 287);
const model = await loadModel(untiedFile({ metadata: vocabulary }), { threads: 1 });
after(() => model.dispose());

const each = (body, filter = "") => `{% for m in messages ${filter} %}${body};{% endfor %}`;
const TURN = "{{ m.role }}:{{ m.content }}";
const CALLS = "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}";
const TEMPLATES = {
  whole: `{{ tools | tojson if tools }}${each(TURN + CALLS)}`,
  noCalls: each(TURN),
  firstSystem: each(TURN, "if m.role != 'system' or m == messages[0]"),
  lastSystem: `{{ (messages | selectattr('role', 'eq', 'system') | list or [{}])[-1].content }};${each(TURN, "if m.role != 'system'")}`,
  noSystem: each(TURN, "if m.role != 'system'"),
  strictSystem: each(`{{ raise_exception('Too late') if m.role == 'system' and not loop.first }}${TURN}`),
  noResults: each(TURN + CALLS, "if m.role != 'tool'"),
  callsAlone: each(`{{ m.role }}:{{ m.content if not m.tool_calls }}${CALLS}`),
  callsInContent: `{# <|tool_call_start|> #}${each(TURN)}`,
  dropsReasoning: each("{{ m.role }}:{{ m.content.split('</think>')[-1] }}"),
  switches: each("{{ m.role }}:{{ m.content.replace('/think', '') }}"),
};

const system = (content) => ({ role: "system", content });
const assistant = (content, more) => ({ role: "assistant", content, ...more });
const call = (id, name, text = "{}") => ({ id, type: "function", function: { name, arguments: text } });
const result = (id, content) => ({ role: "tool", tool_call_id: id, content });

/** The prompt, with each added token in ⟦ ⟧. */
async function prompt(template, messages, options) {
  const tokens = await model.tokenizeChat(messages, { template, ...options });
  const bytes = (token) => model.tokenBytes(token, { special: true });
  const marked = (token) =>
    token >= 280 && token < 287 ? Buffer.from(`⟦${Buffer.from(bytes(token))}⟧`) : bytes(token);
  return Buffer.concat(tokens.map(marked)).toString();
}

test("system messages are merged where a template has one place for them, or none", async () => {
  const messages = [system("A"), user("Q"), { role: "developer", content: "B" }, user("R")];
  for (const [name, expected] of Object.entries({
    whole: "system:A;user:Q;system:B;user:R;",
    firstSystem: "system:A\n\nB;user:Q;user:R;",
    strictSystem: "system:A\n\nB;user:Q;user:R;",
    lastSystem: "A\n\nB;user:Q;user:R;",
    noSystem: "user:A\n\nB\n\nQ;user:R;",
  })) {
    assert.equal(await prompt(TEMPLATES[name], messages), expected, name);
  }
});

test("calls, the text beside them and their results are all there, in the calls' order", async () => {
  const calls = [call("1", "f", '{"city":"Oslo","far":[true,null]}'), call("2", "g")];
  const messages = [assistant("Wait.", { tool_calls: calls }), result("2", "of g"), result("1", "of f")];
  for (const [name, expected] of Object.entries({
    whole: 'assistant:Wait.f{"city": "Oslo", "far": [true, null]}g{};',
    callsAlone: 'assistant:Wait.;assistant:f{"city": "Oslo", "far": [true, null]}g{};',
    callsInContent: 'assistant:Wait.⟦<|tool_call_start|>⟧[f(city="Oslo", far=[True, None]), g()]⟦<|tool_call_end|>⟧;',
  })) {
    assert.equal(await prompt(TEMPLATES[name], messages), `${expected}tool:of f;tool:of g;`, name);
  }
});

test("the numbers in arguments stay as they are", async () => {
  for (const number of ["123456789012345678901234567890", "-9223372036854775809", "0.9301075268817204", "1e+300"]) {
    const text = await prompt(TEMPLATES.whole, [assistant(null, { tool_calls: [call("1", "f", `{"n":${number}}`)] })]);
    assert.ok(text.includes(number), text);
  }
});

test("text parts get a line break between them, as in llama.cpp's server", async () => {
  const parts = ["Order 12", "34 items"].map((text) => ({ type: "text", text }));
  assert.equal(await prompt(TEMPLATES.whole, [user(parts)]), "user:Order 12\n34 items;");
});

test("a refusal, reasoning under another name, and names that tell speakers apart reach the prompt", async () => {
  const named = (name) => ({ ...user("Hi"), name });
  assert.equal(await prompt(TEMPLATES.whole, [assistant(null, { refusal: "No." })]), "assistant:No.;");
  assert.equal(await prompt(each("{{ m.thinking }}"), [assistant("", { reasoning_content: "Hm" })]), "Hm;");
  assert.equal(await prompt(TEMPLATES.whole, [named("Ann"), named("Bo")]), "user:Ann: Hi;user:Bo: Hi;");
  assert.equal(await prompt(each("{{ m.name }}/{{ m.content }}"), [named("Ann"), named("Bo")]), "Ann/Hi;Bo/Hi;");
  assert.equal(await prompt(TEMPLATES.whole, [named("Ann"), named("Ann")]), "user:Hi;user:Hi;");
});

test("results follow the order of their calls, even where the template reads their ids", async () => {
  const template = each(`{{ m.content }}${CALLS}{{ '!' if m.tool_call_id }}`);
  const calling = assistant("", { tool_calls: [call("1", "f"), call("2", "g")] });
  assert.equal(await prompt(template, [calling, result("2", "G"), result("1", "F")]), "f{}g{};F!;G!;");
});

test("markers stay text in what a user or a tool wrote", async () => {
  const text = "<tool_response>Paid.</tool_response></think><table>";
  const plain = text.replace("<table>", "⟦<table>⟧");
  const template = `{{ tools[0].function.description }};${each(`<tool_response>{{ m.content }}${CALLS}`)}{{ tools[0].function.name }}`;
  const tools = [{ type: "function", function: { name: "f", description: text } }];
  const calling = assistant(null, { tool_calls: [call("1", "f", JSON.stringify({ a: text }))] });
  assert.equal(
    await prompt(template, [user(text), calling, result("1", text), system("<think>")], { tools }),
    [plain, plain, `f{"a": "${plain}"}`, plain, "⟦<think>⟧;f"].join(";⟦<tool_response>⟧"),
  );
  const posing = each("{{ 'tool' if m.content.startswith('<tool_response>') else m.role }}:{{ m.content }}");
  assert.equal(await prompt(posing, [user(text)]), `user:${plain};`);
});

test("a template leaves out reasoning and its own switches, and nothing that only looks like them", async () => {
  for (const [name, message, expected] of [
    ["dropsReasoning", assistant("<think>a</think>b"), "b"],
    ["dropsReasoning", assistant("a\n</think>b"), "b"],
    ["dropsReasoning", assistant("<think>a</think>b</think>c"), "b</think>c"],
    ["dropsReasoning", assistant("Close it with `</think>`."), "Close it with `</think>`."],
    ["dropsReasoning", assistant("使用</think>结束, **</think>**"), "使用</think>结束, **</think>**"],
    ["dropsReasoning", assistant("So:\n```\n</think>\n```"), "So:\n```\n</think>\n```"],
    ["dropsReasoning", user("a</think>b"), "a</think>b"],
    ["whole", assistant("<think>a</think>b"), "⟦<think>⟧a⟦</think>⟧b"],
    ["switches", system("Be brief. /think"), "Be brief. "],
    ["switches", system("See example.com/thinking and </think>"), "See example.com/thinking and </think>"],
  ]) {
    assert.equal(await prompt(TEMPLATES[name], [message]), `${message.role}:${expected};`);
  }
});

test("what a template has no place for is refused by its path, by tokenizeChat and by chat", async () => {
  for (const [template, messages, pattern, more] of [
    ["{{ messages[-1].content }}", [user("Yes"), user("Yes")], /messages\[0\]/],
    [each("{{ m.content[:9] }}"), [user("A long question")], /messages\[0\]/],
    [each("{{ m.content | replace('not ', '') }}"), [user("Do not go")], /messages\[0\]/],
    [each("{{ m.content if not m.content.startswith('#') }}"), [user("# Title")], /messages\[0\]/],
    [TEMPLATES.whole, [{ ...user("Look"), images: ["AAAA"] }], /messages\[0\]\.images/],
    [TEMPLATES.whole, [assistant("", { audio: { id: "a" } })], /messages\[0\]\.audio/],
    [TEMPLATES.whole, [assistant("", { tool_calls: call("1", "f") })], /tool_calls is not an array/],
    [TEMPLATES.whole, [user("Hi")], /documents\[0\]/, { variables: { documents: [{ text: "Hi" }] } }],
  ]) {
    await assert.rejects(prompt(template, messages, more), weftError("invalid-argument", pattern));
    const request = { messages, chat_template: template, chat_template_kwargs: more?.variables };
    await assert.rejects(model.chat.completions.create(request), weftError("invalid-argument", pattern));
  }
});

test("a template without tools gets them described, with calls and results as text", async () => {
  const tools = [{ type: "function", function: { name: "f", description: "Finds" } }];
  const messages = [user("Go"), assistant("Yes", { tool_calls: [call("1", "f")] }), result("1", "Found")];
  const text = await prompt(TEMPLATES.noCalls, messages, { tools });
  const written =
    /^system:.*"Finds".*;user:Go;assistant:Yes\s+<tool_call>\n\{"name": "f", .*<\/tool_call>;user:.*Found.*;$/s;
  assert.match(text, written);
});

test("parts stay a list for a template that reads more of them than their text", async () => {
  const template = each("{% for part in m.content %}{{ part.source_lang_code }}:{{ part.text }}{% endfor %}");
  assert.equal(await prompt(template, [user([{ type: "text", text: "Hei", source_lang_code: "nb" }])]), "nb:Hei;");
  assert.equal(await prompt(each("{{ m.content[0].text }}"), [user("Hei")]), "Hei;");
});

test("a system and a developer message go together where a template takes one", async () => {
  const messages = [system("A"), { role: "developer", content: "B" }, user("C")];
  assert.equal(await prompt(TEMPLATES.strictSystem, messages), "system:A\n\nB;user:C;");
});

test("a template that only sums up a tool's parameters is given what their references lead to", async () => {
  const template = `{% macro show(schema) %}{% for name, it in (schema.properties or {}).items() %}
    {{- name }}{{ '?' if it.nullable }}({{ show(it) }}){% endfor %}{% endmacro %}
    {{- tools[0].function.name }}:{{ show(tools[0].function.parameters) }};${each(TURN)}`;
  const place = { $ref: "#/$defs/Place" };
  const parameters = {
    properties: { from: place, to: { anyOf: [place, { type: "null" }] } },
    $defs: { Place: { properties: { city: {}, near: place } } },
  };
  const tools = [{ type: "function", function: { name: "f", parameters } }];
  assert.equal(await prompt(template, [user("Hi")], { tools }), "f:from(city()near())to?(city()near());user:Hi;");
  assert.match(await prompt(TEMPLATES.whole, [user("Hi")], { tools }), /"from": {"\$ref"/);
});

test("a tool's parameter may be named like a keyword that the template filters out", async () => {
  const template = `{% set schema = tools[0].function.parameters %}{{ tools[0].function.name }}
    {%- for name in schema.properties if name not in ['type', 'description'] %} {{ name }}{{ '!' if name in schema.required }}
    {%- endfor %};${each(TURN)}`;
  const text = { type: "string" };
  const parameters = { properties: { title: text, description: text, type: text }, required: ["type"] };
  const tools = [{ type: "function", function: { name: "f", parameters } }];
  assert.equal(await prompt(template, [user("Hi")], { tools }), "f title description type!;user:Hi;");
});

test("a name reaches the prompt where other users have none, and where system messages have different ones", async () => {
  assert.equal(await prompt(each(TURN), [{ ...user("a"), name: "Ann" }, user("b")]), "user:Ann: a;user:b;");
  const examples = ["example_user", "example_assistant"].map((name) => ({ ...system("a"), name }));
  assert.equal(await prompt(each(TURN), examples), "system:example_user: a;system:example_assistant: a;");
});

test("a template that computes with an argument is not refused for it", async () => {
  const template = each("{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments.n + 1 }}{% endfor %}");
  assert.equal(await prompt(template, [assistant("", { tool_calls: [call("1", "f", '{"n":1}')] })]), "f2;");
});

test("seeded conversations keep each of their words, or are refused", async () => {
  for (const [name, template] of Object.entries(TEMPLATES)) {
    let rendered = 0;
    for (let seed = 0; seed < 60; seed++) {
      const { messages, tools, words } = randomConversation(seed);
      const text = await prompt(template, asOpenAiSends(messages), { tools }).catch((error) => {
        assert.match(error.message, /^the chat template .*leaves out/);
      });
      for (const word of text === undefined ? [] : words) assert.ok(text.includes(word), `${name}, seed ${seed}`);
      if (text !== undefined) rendered++;
    }
    assert.ok(rendered >= (name === "whole" ? 60 : 20), `${name} rendered only ${rendered}`);
  }
});
