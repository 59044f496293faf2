// The Responses API against the chat that it stands for. `clients.test.mjs` has the real clients.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { all, capitals, only, user } from "../support/chat.mjs";
import { END_OF_THOUGHT, toolModelFile } from "../support/models/tool-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { asks, dataUrl, painted, png, urlPart } from "../support/pictures.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const model = await loadModel(toolModelFile(), { threads: 1 });
after(() => model.dispose());

const parameters = { properties: { day: { enum: [1, 2] } }, required: ["day"], additionalProperties: false };
const PLAN = { type: "function", name: "plan", description: "Plans a day", parameters, strict: true };
const IN_CHAT = { type: "function", function: { name: "plan", description: "Plans a day", parameters, strict: true } };
const THINKS = {
  reasoning: { effort: "high" },
  logit_bias: { ...only("AB"), [END_OF_THOUGHT]: 96 },
  top_k: 0,
  top_p: 1,
  min_p: 0,
  temperature: 3,
};
const respond = (fields, { responses } = model) =>
  responses.create({ input: "Hi", seed: 1, max_output_tokens: 8, ...fields });

async function assertSameAsChat(fields, chat, own = model) {
  const { output, usage } = await respond({ ...fields, top_logprobs: 1 }, own);
  const expected = await own.chat.completions.create({
    seed: 1,
    max_tokens: 8,
    logprobs: true,
    top_logprobs: 1,
    ...chat,
  });
  const [{ text, logprobs }] = output[0].content;
  assert.deepEqual([text, usage.input_tokens], [expected.choices[0].message.content, expected.usage.prompt_tokens]);
  assert.deepEqual(logprobs, expected.choices[0].logprobs.content);
}

test("items become the messages of a chat", async () => {
  const call = (id) => ({ type: "function_call", call_id: id, name: "plan", arguments: '{"day":1}' });
  const inChat = (id) => ({ id, type: "function", function: { name: "plan", arguments: '{"day":1}' } });
  const fields = { tool_choice: "none", logit_bias: only("ABC") };
  await assertSameAsChat(
    {
      ...fields,
      instructions: "Be brief",
      tools: [PLAN],
      input: [
        { role: "user", content: [{ type: "input_text", text: "Plan" }] },
        { type: "reasoning", summary: [{ type: "summary_text", text: "Two days" }] },
        { type: "message", role: "assistant", content: [{ type: "output_text", text: "Gladly" }] },
        ...[call("a"), call("b")],
        { type: "function_call_output", call_id: "b", output: "Rain" },
        { type: "function_call_output", call_id: "a", output: [{ type: "input_text", text: "Sun" }] },
      ],
    },
    {
      ...fields,
      tools: [IN_CHAT],
      messages: [
        { role: "system", content: "Be brief" },
        user("Plan"),
        { role: "assistant", reasoning_content: "Two days", content: "Gladly", tool_calls: [inChat("a"), inChat("b")] },
        { role: "tool", tool_call_id: "a", content: "Sun" },
        { role: "tool", tool_call_id: "b", content: "Rain" },
      ],
    },
  );
});

test("a picture reaches the model", async (t) => {
  const seer = await loadFor(t, await folderFor(t, ggufPair("gemma3")), { images: true });
  const [url, fields] = [dataUrl(png(painted(30, 20))), { logit_bias: only("ABC") }];
  const content = [
    { type: "input_image", image_url: url, detail: "low" },
    { type: "input_text", text: "What?" },
  ];
  await assertSameAsChat(
    { ...fields, input: [user(content)] },
    { ...fields, messages: [asks(urlPart(url), "What?")] },
    seer,
  );
});

test("events come in the order of OpenAI's reference, and add up to the whole reply", async () => {
  const cases = [
    [{ ...THINKS, max_output_tokens: 30 }, "content_part", "reasoning_text"],
    [
      { ...THINKS, max_output_tokens: 30, reasoning: { effort: "high", summary: "auto" } },
      "reasoning_summary_part",
      "reasoning_summary_text",
    ],
  ];
  const itemOf = (...names) => ["output_item.added", ...names, "output_item.done"];
  const textOf = (part, text) => itemOf(`${part}.added`, `${text}.delta`, `${text}.done`, `${part}.done`);
  const expectations = [
    ...cases.map(([fields, ...stems]) => [
      fields,
      [...textOf(...stems), ...textOf("content_part", "output_text"), "incomplete"],
    ]),
    [
      { tools: [PLAN], tool_choice: { type: "function", name: "plan" }, max_output_tokens: 200 },
      [...itemOf("function_call_arguments.delta", "function_call_arguments.done"), "completed"],
    ],
  ];
  for (const [fields, expected] of expectations) {
    const events = await all(await respond({ ...fields, stream: true }));
    const names = events
      .map(({ type }) => type.replace("response.", ""))
      .filter((name, at, all) => name !== all[at - 1]);
    assert.deepEqual(names, ["created", "in_progress", ...expected]);
    assert.deepEqual(
      events.map(({ sequence_number }) => sequence_number),
      [...events.keys()],
    );
    assert.deepEqual([events[0].response.output, events[2].item.status], [[], "in_progress"]);

    const { output } = events.at(-1).response;
    const joined = output.map(({ id }) => events.map(({ item_id, delta }) => (item_id === id && delta) || "").join(""));
    const textsOf = (items) => items.map((item) => item.arguments ?? (item.content[0] ?? item.summary[0]).text);
    assert.deepEqual(textsOf(output), joined);
    assert.deepEqual(textsOf((await respond(fields)).output), joined);
  }
});

test("a reply's items go back as they are, or by their ids unless they were not to be stored", async () => {
  const { output } = await respond({ ...THINKS, max_output_tokens: 30 });
  const next = async (items) => (await respond({ input: [user("Hi"), ...items, user("And?")] })).output_text;
  const [references, expected] = [output.map(({ id }) => ({ type: "item_reference", id })), await next(output)];
  output[1].content[0].text = "changed by the caller";
  assert.notEqual(await next(output), expected);
  assert.equal(await next(references), expected);
  const [{ id }] = (await respond({ store: false })).output;
  await assert.rejects(next([{ type: "item_reference", id }]), { param: "input[1].id", message: /store: false/ });
});

test("a reply without a word still has a message, and a long input is cut on request", async () => {
  const { output, status } = await respond({ logit_bias: { 257: 100 } });
  assert.deepEqual([status, output.length, output[0].content[0].text], ["completed", 1, ""]);
  const input = [user(capitals(5000)), { role: "assistant", content: "No" }, user("Hi")];
  await assert.rejects(respond({ input }), { code: "context-full", param: "input" });
  assert.equal((await respond({ input, truncation: "auto" })).truncated_messages, 2);
});

test("an error names the field that was sent", async () => {
  for (const [param, fields] of [
    ["input", { input: 3 }],
    ["input[0]", { input: [null] }],
    ["input[0].type", { input: [{ type: "web_search_call" }] }],
    ["input[0].name", { input: [{ type: "function_call", call_id: "a" }] }],
    ["input[0].content[0].type", { input: [user([{ type: "input_file" }])] }],
    ["input[1]", { instructions: "a", input: [user("a"), user([{ type: "input_image", image_url: "data:," }])] }],
    ["tools[0].function", { tools: [{ type: "function", function: PLAN }] }],
    ["tools[0].type", { tools: [{ type: "web_search" }] }],
    ["tools[0].parameters", { tools: [{ ...PLAN, parameters: { type: "text" } }] }],
    ["text.format", { text: { format: { type: "json_schema", schema: { type: "text" } } } }],
    ["text.verbosity", { text: { verbosity: "low" } }],
    ["reasoning.effort", { reasoning: { effort: "some" } }],
    ["max_output_tokens", { max_output_tokens: 1.5 }],
    ["messages", { messages: [] }],
  ]) {
    await assert.rejects(respond(fields), { name: "WeftError", param });
  }
});

test("over HTTP each event has its name, and a failure ends the stream with one", async (t) => {
  const own = await loadFor(t, toolModelFile());
  const post = (path, body) => own.fetch(path, { method: "POST", body: JSON.stringify({ input: "Hi", ...body }) });
  assert.equal(
    (await (await post("/responses/input_tokens")).json()).input_tokens,
    (await respond()).usage.input_tokens,
  );
  const response = await post("/v1/responses", { stream: true, ignore_eos: true });
  await own.dispose();
  const events = (await response.text())
    .trim()
    .split("\n\n")
    .map((event) => /^event: (.+)\ndata: (.+)$/.exec(event));
  for (const [, name, data] of events) assert.equal(JSON.parse(data).type, name);
  const { type, code, sequence_number, error } = JSON.parse(events.at(-1)[2]);
  assert.deepEqual([type, code, error.code, sequence_number], ["error", "disposed", "disposed", events.length - 1]);
});
