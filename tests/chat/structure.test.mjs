// Reasoning, tool calls and grammars, as replies and chunks show them.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { all, atOnce, capitals, END, FILES, idsOf, only, user } from "../support/chat.mjs";
import { END_OF_THOUGHT, toolModelFile } from "../support/models/tool-model.mjs";
import { times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadModel(toolModelFile(), { threads: 1 });
after(() => model.dispose());
const ask = (fields) =>
  model.chat.completions.create({ messages: [user("hello")], seed: 1, max_tokens: 300, ...fields });
const deltasOf = async (fields) => (await all(await ask({ ...fields, stream: true }))).map((c) => c.choices[0].delta);

const parameters = { type: "object", properties: { city: { enum: ["Oslo", "Århus"] } }, required: ["city"] };
const tools = [{ type: "function", function: { name: "weather", parameters } }];

test("reasoning arrives apart from the answer, and out of reach of stop strings", async () => {
  const fields = {
    chat_template_kwargs: { enable_thinking: true },
    logit_bias: { ...only("AB"), [END_OF_THOUGHT]: 80 },
    samplers: ["temperature"],
    temperature: 10,
    response_format: { type: "regex", regex: "xyAz" },
    stop: "A",
  };
  const [choice] = (await ask({ ...fields, logprobs: true })).choices;
  const thought = Buffer.from(idsOf(choice).slice(0, idsOf(choice).indexOf(END_OF_THOUGHT))).toString();
  assert.match(thought, /A/);
  assert.deepEqual(choice.message, { role: "assistant", reasoning_content: thought, content: "xy", refusal: null });
  const deltas = await deltasOf(fields);
  const joined = (key) => deltas.map((delta) => delta[key] ?? "").join("");
  assert.deepEqual([joined("reasoning_content"), joined("content")], [thought, "xy"]);
});

test("tool calls stream with their id and name first, and can be answered", async () => {
  // The model would rather not end, so it calls again until its tokens run out.
  const fields = { tools, tool_choice: "required", logit_bias: { [END]: -50 }, max_tokens: 200 };
  const [{ message, finish_reason }] = (await ask(fields)).choices;
  assert.deepEqual([message.content, finish_reason], [null, "length"]);
  assert.ok(new Set(message.tool_calls.map(({ id }) => id)).size > 1);

  const deltas = (await deltasOf(fields)).flatMap((delta) => delta.tool_calls ?? []);
  message.tool_calls.forEach(({ function: call }, index) => {
    const [first, ...rest] = deltas.filter((delta) => delta.index === index);
    assert.deepEqual([typeof first.id, first.type, first.function.name], ["string", "function", "weather"]);
    assert.ok(rest.every((delta) => !("id" in delta || "name" in delta.function)));
    assert.equal([first, ...rest].map((delta) => delta.function.arguments).join(""), call.arguments);
  });

  const [single] = (await ask({ ...fields, parallel_tool_calls: false })).choices;
  const [call, ...more] = single.message.tool_calls;
  assert.deepEqual([single.finish_reason, more], ["tool_calls", []]);
  assert.ok(parameters.properties.city.enum.includes(JSON.parse(call.function.arguments).city));
  const messages = [user("hello"), single.message, { role: "tool", tool_call_id: call.id, content: "rain" }];
  const { usage } = await ask({ messages, tools, max_tokens: 1 });
  assert.equal(usage.prompt_tokens, (await model.tokenizeChat(messages, { tools })).length);
});

test("llama.cpp's fields for grammars work, in completions too", async () => {
  const complete = async (fields) => (await model.completions.create({ prompt: "A", ...fields })).choices[0];
  assert.equal((await complete({ grammar: 'root ::= " né "' })).text, " né ");
  assert.equal(JSON.parse((await complete({ json_schema: { const: 12 } })).text), 12);
  await assert.rejects(complete({ grammar: "root ::= missing" }), weftError("invalid-argument", /missing/));
});

test("a grammar holds through drafts, evictions and shared batches", async (t) => {
  const response_format = { type: "regex", regex: "((ABCD){3,6}[E-H]){6}" };
  const requests = times(3, (seed) => ({ messages: [user(capitals(8, seed))], seed, response_format }));
  for (const file of [FILES.llama, FILES.qwen35]) {
    const model = await loadFor(t, file(), { context: { contextSize: 200 } });
    const replies = await atOnce(model, requests);
    assert.ok(replies.some(({ timings }) => timings.draft_n > timings.draft_n_accepted));
    for (const [index, request] of requests.entries()) {
      assert.match(replies[index].choices[0].message.content, new RegExp(`^${response_format.regex}$`));
      const alone = await model.chat.completions.create({ ...request, speculate: false, cache_prompt: false });
      assert.deepEqual(replies[index].choices, alone.choices);
    }
  }
});

test("a pattern has JavaScript's syntax, and matches anywhere", async () => {
  for (const pattern of ["^(?=.*7)(?!.*8)\\d{3}$", "^[a&&b]$", "AB$"]) {
    const fields = { response_format: { type: "pattern", pattern }, logit_bias: { ...only("AB"), [END]: 200 } };
    const replies = (await ask({ ...fields, n: 8 })).choices.map(({ message }) => message.content);
    for (const reply of replies) assert.match(reply, new RegExp(pattern, "u"));
    assert.equal(
      replies.some((reply) => reply.length > 3),
      pattern === "AB$",
    );
  }
});

test("a response_format holds for a continued message together with its reply", async () => {
  const goOn = (content, fields) =>
    ask({ messages: [user("hello"), { role: "assistant", content }], continue_final_message: true, ...fields });
  const rests = async (...args) => (await goOn(...args)).choices.map(({ message }) => message.content);
  assert.deepEqual(await rests("é".repeat(500), { response_format: { type: "regex", regex: "é{501} x" } }), ["é x"]);
  assert.deepEqual(await rests("whole", { grammar: 'root ::= "whole"' }), [""]);

  // The key that has been written cannot come again, though the model would like nothing better.
  const json_schema = { propertyNames: { enum: ["a", "ab"] }, additionalProperties: { const: 1 }, type: "object" };
  for (const rest of await rests('{"a":1,"a', { json_schema, n: 4, logit_bias: only('"') })) {
    assert.deepEqual(JSON.parse(`{"a":1,"a${rest}`), { a: 1, ab: 1 });
  }

  const response_format = { type: "json_object" };
  for (const misfit of ["[", '{"a":1,"a":']) {
    await assert.rejects(goOn(misfit, { response_format }), weftError("invalid-argument", /does not begin as/));
  }
  await assert.rejects(goOn("{", { response_format, tools }), weftError("unsupported", /continued/));
  await assert.rejects(goOn("{", { tools, tool_choice: "required" }), weftError("unsupported", /continued/));
});
