// Anthropic's own client, given `model.fetch`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { loadModel } from "weft-llm";
import { only, user } from "../support/chat.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { TOOLS } from "../support/schemas/forced-call.mjs";
import { assertFits } from "../support/schemas/validate.mjs";

const model = await loadModel(toolModelFile(), { threads: 1 });
after(() => model.dispose());
const { messages: client } = new Anthropic({ apiKey: "none", baseURL: "http://weft.invalid", fetch: model.fetch });

const request = { model: "any", system: "Be brief.", messages: [user("Hi")], max_tokens: 20, seed: 1 };
const messages = [{ role: "system", content: "Be brief." }, user("Hi")];
const chat = (fields) => model.chat.completions.create({ messages, max_tokens: 20, seed: 1, ...fields });

/** Asks for a message whole and streamed, which must come to the same. */
async function create(fields) {
  const essence = ({ content, stop_reason, stop_sequence, usage }) => ({
    content: content.map((block) => ({ ...block, id: undefined })),
    ending: [stop_reason, stop_sequence, usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens],
  });
  const whole = await client.create({ ...request, ...fields });
  assert.deepEqual(essence(await client.stream({ ...request, ...fields }).finalMessage()), essence(whole));
  return whole;
}

test("a message has a chat's text, its reasoning and its reason to stop", async () => {
  const { choices, usage } = await chat();
  const { content, stop_reason } = await create();
  assert.deepEqual([content, stop_reason], [[{ type: "text", text: choices[0].message.content }], "max_tokens"]);
  assert.deepEqual(await client.countTokens(request), { input_tokens: usage.prompt_tokens });

  const stop = choices[0].message.content.slice(-2);
  const stopped = await create({ stop_sequences: [stop] });
  assert.deepEqual([stopped.stop_reason, stopped.stop_sequence], ["stop_sequence", stop]);
  const thought = await create({ thinking: { type: "adaptive" } });
  assert.equal(
    thought.content[0].thinking,
    (await chat({ reasoning_effort: "high" })).choices[0].message.reasoning_content,
  );
});

test("a tool is called, and its result reaches the prompt", async () => {
  const { name, parameters } = TOOLS[0].function;
  const tools = [{ name, input_schema: parameters }];
  const { content, stop_reason } = await create({ tools, tool_choice: { type: "tool", name }, max_tokens: 400 });
  const [{ type, id, input }] = content;
  assert.deepEqual([type, stop_reason], ["tool_use", "tool_use"]);
  assertFits(parameters, JSON.stringify(input));

  const result = { type: "tool_result", tool_use_id: id, content: "Booked." };
  const history = [user("Hi"), { role: "assistant", content }, user([result, { type: "text", text: "And?" }])];
  const call = { role: "assistant", tool_calls: [{ id, type: "function", function: { name, arguments: input } }] };
  const same = [...messages, call, { role: "tool", tool_call_id: id, content: "Booked." }, user("And?")];
  assert.equal(
    (await create({ tools, messages: history })).content[0].text,
    (await chat({ tools: TOOLS.slice(0, 1), messages: same })).choices[0].message.content,
  );
});

test("a message says what its tools are not held to", async () => {
  const tools = [{ name: "tag", input_schema: { properties: { tags: { type: "array", uniqueItems: true } } } }];
  for (const reply of [client.create({ ...request, tools }), client.stream({ ...request, tools }).finalMessage()]) {
    assert.equal((await reply).unenforced[0].path, "#/properties/tags/uniqueItems");
  }
});

test("what cannot be honoured is the client's own error, with the field's path", async () => {
  for (const [fields, message] of [
    [{ messages: [user([{ type: "document", source: {} }])] }, /messages\[0\]\.content\[0\]\.type/],
    [{ tools: [{ type: "web_search_20250305", name: "web_search" }] }, /tools\[0\]\.type/],
    [{ messages: [{ role: "tool", content: "" }] }, /messages\[0\]\.role/],
    [{ logit_bias: only("A") }, /logit_bias/],
    [{ messages: [user([{ type: "text", text: 5 }])] }, /messages\[0\] lacks/],
    [{ stop_sequences: [5] }, /stop_sequences\[0\]/],
    [{ tools: [{ name: "a b", input_schema: {} }] }, /tools\[0\]\.name/],
    [{ output_config: { format: { type: "json_schema" } } }, /output_config\.format\.schema/],
    [{ output_config: { length: 1 } }, /output_config\.length/],
    [{ thinking: { type: "deep" } }, /thinking\.type/],
  ]) {
    await assert.rejects(client.create({ ...request, ...fields }), { status: 400, message });
  }
});
