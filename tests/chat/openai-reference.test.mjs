// OpenAI's reference, as the types of the `openai` package state it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import ts from "typescript";
import { loadModel } from "weft-llm";
import { all, user } from "../support/chat.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { TOOLS } from "../support/schemas/forced-call.mjs";
import { assertFits } from "../support/schemas/validate.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadModel(toolModelFile(), { threads: 1 });
after(() => model.dispose());
const ask = (fields) => model.chat.completions.create({ messages: [user("Hi")], seed: 1, max_tokens: 2, ...fields });

function fieldsOf(file, name) {
  const text = readFileSync(new URL(`../../node_modules/openai/resources/${file}.d.ts`, import.meta.url), "utf8");
  const { statements } = ts.createSourceFile(file, text, ts.ScriptTarget.Latest);
  return statements.find((statement) => statement.name?.text === name).members.map((member) => member.name.text);
}

const COMMON = {
  ...{ model: "gpt-4o", user: "me", n: 2, seed: 2, stop: "x", max_tokens: 2, temperature: 1, top_p: 0.5 },
  ...{ frequency_penalty: 1, presence_penalty: 1, logit_bias: { 1: -100 }, stream: false },
  stream_options: { include_usage: true, include_obfuscation: false },
};

/** For each call: a value for each field that Weft takes, and one for each that it refuses. */
const CALLS = [
  {
    fields: fieldsOf("chat/completions/completions", "ChatCompletionCreateParamsBase"),
    create: ask,
    taken: {
      ...COMMON,
      ...{ messages: [user("Hi")], max_completion_tokens: 2, logprobs: true, top_logprobs: 0, reasoning_effort: "max" },
      ...{
        tools: TOOLS,
        tool_choice: "none",
        parallel_tool_calls: false,
        functions: [{ name: "f" }],
        function_call: "none",
      },
      ...{ metadata: { a: "b" }, safety_identifier: "me", service_tier: "flex", prompt_cache_key: "a" },
      ...{ prompt_cache_retention: "24h", prompt_cache_options: { mode: "explicit" } },
      prediction: { type: "content", content: "Hello" },
      response_format: { type: "json_schema", json_schema: { name: "anything" } },
    },
    refused: {
      ...{ audio: { format: "wav", voice: "alloy" }, modalities: ["audio"], moderation: { model: "any" } },
      ...{ store: true, verbosity: "low", web_search_options: {} },
    },
  },
  {
    fields: fieldsOf("completions", "CompletionCreateParamsBase"),
    create: (fields) => model.completions.create({ prompt: "a", max_tokens: 2, ...fields }),
    taken: { ...COMMON, prompt: null, best_of: 2, echo: true, logprobs: 5, suffix: "" },
    refused: {},
  },
  {
    fields: fieldsOf("responses/responses", "ResponseCreateParamsBase"),
    create: (fields) => model.responses.create({ input: "a", max_output_tokens: 2, ...fields }),
    taken: {
      ...{ model: "gpt-4o", user: "me", input: [user("Hi")], instructions: "Be brief", max_output_tokens: 2 },
      ...{ temperature: 1, top_p: 0.5, top_logprobs: 2, include: ["reasoning.encrypted_content"], truncation: "auto" },
      ...{
        tools: [{ type: "function", name: "f", parameters: null, strict: null }],
        tool_choice: "none",
        parallel_tool_calls: false,
      },
      ...{
        text: { format: { type: "json_object" }, verbosity: "medium" },
        reasoning: { effort: "low", summary: "auto" },
      },
      ...{ stream: false, stream_options: { include_obfuscation: false }, store: true, metadata: { a: "b" } },
      ...{ safety_identifier: "me", service_tier: "flex", prompt_cache_key: "a", prompt_cache_retention: "24h" },
      prompt_cache_options: { mode: "explicit" },
    },
    refused: {
      ...{ background: true, context_management: [{ type: "compaction" }], conversation: "conv_1" },
      ...{ moderation: { model: "any" }, previous_response_id: "resp_1", prompt: { id: "pmpt_1" } },
    },
  },
  {
    fields: fieldsOf("embeddings", "EmbeddingCreateParams"),
    create: (fields) => model.embeddings.create({ input: "a", ...fields }),
    taken: { input: [[1, 2]], model: "any", dimensions: 8, encoding_format: "base64", user: "me" },
    refused: {},
  },
];

test("each field of a request is taken, or refused with its name and a way out", async () => {
  for (const { fields, create, taken, refused } of CALLS) {
    assert.deepEqual(Object.keys({ ...taken, ...refused }).sort(), fields.sort());
    for (const [name, value] of Object.entries(taken)) await create({ [name]: value });
    for (const [param, value] of Object.entries(refused)) {
      await assert.rejects(create({ [param]: value }), { code: "unsupported", param, message: /: (?!leave it out)/ });
    }
  }
});

test("a field in the wrong place or spelling is pointed to the right one", async () => {
  const create = (fields) => model.chat.completions.create({ messages: [user("Hi")], ...fields });
  await assert.rejects(create({ signal: AbortSignal.timeout(9) }), { param: "signal", message: /second argument/ });
  await assert.rejects(create({ maxTokens: 3 }), { param: "maxTokens", message: /max_tokens/ });
});

test("an error has the path of the field that is at fault", async (t) => {
  const custom = { type: "custom", custom: { name: "f" } };
  for (const [param, fields] of [
    ["messages[0].content[1]", { messages: [user([{ type: "text", text: "" }, { type: "input_audio" }])] }],
    ["messages[1].content", { messages: [user("Hi"), { role: "user" }] }],
    ["tools[1].type", { tools: [TOOLS[0], custom] }],
    ["tool_choice", { tools: TOOLS, tool_choice: custom }],
    ["response_format", { response_format: { type: "json_schema", json_schema: { schema: { type: "text" } } } }],
    ["stream_options.include_obfuscation", { stream_options: { include_obfuscation: true } }],
    ["temperature", { temperature: -1 }],
    ["repeat_penalty", { repeat_penalty: 0 }],
    ["logit_bias", { logit_bias: { 9999: 1 } }],
    ["functions", { functions: [{ name: "f" }], tools: TOOLS }],
  ]) {
    await assert.rejects(ask(fields), { param });
  }
  const { chat } = await loadFor(t, untiedFile({ metadata: { "tokenizer.chat_template": undefined } }));
  await assert.rejects(chat.completions.create({ messages: [user("Hi")] }), { message: /`chat_template`/ });
  await chat.completions.create({ messages: [user("Hi")], chat_template: "{{ messages[0].content }}", max_tokens: 1 });
});

test("a refusal is text, as a part and as a field", async () => {
  const promptOf = (turn) => model.tokenizeChat([user("Hi"), { role: "assistant", ...turn }, user("Why?")]);
  const expected = await promptOf({ content: "No." });
  assert.deepEqual(await promptOf({ content: [{ type: "refusal", refusal: "No." }] }), expected);
  assert.deepEqual(await promptOf({ content: null, refusal: "No.", audio: null, annotations: [] }), expected);
});

test("with include_usage, the other chunks have a usage of null", async () => {
  const chunks = await all(await ask({ stream: true, stream_options: { include_usage: true } }));
  assert.equal(chunks.pop().usage.completion_tokens, 2);
  assert.deepEqual([...new Set(chunks.map(({ usage }) => usage))], [null]);
  assert.ok((await all(await ask({ stream: true }))).every((chunk) => !("usage" in chunk)));
});

test("functions, the older form of tools, are called and answered in that form", async () => {
  const request = { functions: TOOLS.map((tool) => tool.function), function_call: { name: "plan" }, max_tokens: 400 };
  const [{ message, finish_reason }] = (await ask(request)).choices;
  assert.deepEqual(
    [finish_reason, message.function_call.name, message.tool_calls],
    ["function_call", "plan", undefined],
  );
  assertFits(TOOLS[0].function.parameters, message.function_call.arguments);

  const lengthOf = async (turn, result, fields) =>
    (await ask({ messages: [user("Hi"), turn, result], ...fields })).usage.prompt_tokens;
  const newer = { role: "assistant", tool_calls: [{ id: "1", type: "function", function: message.function_call }] };
  assert.equal(
    await lengthOf(message, { role: "function", name: "plan", content: "Booked" }, { functions: request.functions }),
    await lengthOf(newer, { role: "tool", tool_call_id: "1", content: "Booked" }, { tools: TOOLS }),
  );
});

test("OpenAI's types compile against Weft's", () => {
  const options = { strict: true, skipLibCheck: true, module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022 };
  const program = ts.createProgram([fileURLToPath(new URL("openai-types.mts", import.meta.url))], options);
  const errors = ts
    .getPreEmitDiagnostics(program)
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n"));
  assert.deepEqual(errors, []);
});
