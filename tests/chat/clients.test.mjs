// The official client and the AI SDK, given `model.fetch`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { embedMany, generateText, Output, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { loadModel } from "weft-llm";
import { z } from "zod";
import { all, capitals, user } from "../support/chat.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";

const model = await loadModel(toolModelFile(), { threads: 1 });
after(() => model.dispose());

const openai = new OpenAI({ apiKey: "none", baseURL: "http://weft.invalid/v1", fetch: model.fetch });
const provider = createOpenAICompatible({
  name: "weft",
  baseURL: "http://weft.invalid/v1",
  fetch: model.fetch,
  includeUsage: true,
  supportsStructuredOutputs: true,
});

const request = { model: "any", messages: [user("hello")], seed: 1, max_tokens: 300 };
const call = { model: provider("any"), prompt: "hello", seed: 1, maxOutputTokens: 300 };
const direct = await model.chat.completions.create({ ...request, max_tokens: 30 });
const TEXTS = ["hello", "the thing"];
const vectors = (await model.embeddings.create({ input: TEXTS })).data.map(({ embedding }) => embedding);
const Forecast = z.object({ city: z.enum(["Oslo", "Århus"]), days: z.int().min(1).max(9), rain: z.boolean() });

test("openai streams", async () => {
  const stream = openai.chat.completions.stream({
    ...request,
    max_tokens: 30,
    stream_options: { include_usage: true },
  });
  const texts = [];
  stream.on("content", (text) => texts.push(text));
  const { choices, usage } = await stream.finalChatCompletion();
  assert.ok(texts.length > 1);
  assert.equal(texts.join(""), direct.choices[0].message.content);
  assert.deepEqual([choices[0].finish_reason, usage.total_tokens], ["length", direct.usage.total_tokens]);

  const completion = { model: "any", prompt: "hello", seed: 1 };
  const chunks = await all(await openai.completions.create({ ...completion, stream: true }));
  const [{ text }] = (await model.completions.create(completion)).choices;
  assert.equal(chunks.map(({ choices }) => choices[0].text).join(""), text);
});

test("openai calls a tool, and sends its result back", async () => {
  const calls = [];
  const answer = (forecast) => `day ${calls.push(forecast)}`;
  const runner = openai.chat.completions.runTools(
    {
      ...request,
      stream: true,
      tools: [zodFunction({ name: "weather", parameters: Forecast, function: answer })],
      tool_choice: "required",
      parallel_tool_calls: false,
    },
    { maxChatCompletions: 2 },
  );
  await runner.done();
  assert.deepEqual(
    runner.messages.map(({ role }) => role),
    ["user", "assistant", "tool", "assistant", "tool"],
  );
  assert.equal(calls.map((forecast) => Forecast.parse(forecast)).length, 2);
});

test("openai gets a typed object", async () => {
  const reply = await openai.chat.completions.parse({
    ...request,
    response_format: zodResponseFormat(Forecast, "day"),
  });
  assert.deepEqual(Object.keys(reply.choices[0].message.parsed), ["city", "days", "rain"]);
});

test("openai embeds, and lists the model", async () => {
  const { data } = await openai.embeddings.create({ model: "any", input: TEXTS });
  assert.deepEqual(
    data.map(({ embedding }) => Array.from(embedding)),
    vectors,
  );
  assert.deepEqual(await all(openai.models.list()), [await openai.models.retrieve("tiny")]);
});

test("openai gives its own errors for a full context and for an abort", async () => {
  const tooLong = openai.chat.completions.create({ ...request, messages: [user(capitals(5000))], stream: true });
  await assert.rejects(tooLong, { constructor: OpenAI.BadRequestError, code: "context_length_exceeded" });
  const controller = new AbortController();
  const aborted = openai.chat.completions.create({ ...request, max_tokens: -1 }, { signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted, OpenAI.APIUserAbortError);
});

test("the AI SDK streams", async () => {
  const result = streamText({ ...call, maxOutputTokens: 30 });
  const texts = await all(result.textStream);
  assert.ok(texts.length > 1);
  assert.equal(texts.join(""), direct.choices[0].message.content);
  assert.deepEqual(
    [await result.finishReason, (await result.usage).totalTokens],
    ["length", direct.usage.total_tokens],
  );
});

test("the AI SDK calls a tool, and sends its result back", async () => {
  const result = streamText({
    ...call,
    tools: { weather: tool({ inputSchema: Forecast, execute: ({ city }) => `rain in ${city}` }) },
    toolChoice: { type: "tool", toolName: "weather" },
    stopWhen: stepCountIs(2),
  });
  const steps = await result.steps;
  assert.deepEqual(
    steps.map(({ finishReason }) => finishReason),
    ["tool-calls", "tool-calls"],
  );
  for (const { toolResults } of steps) assert.match(toolResults[0].output, /^rain in (Oslo|Århus)$/);
  assert.ok(steps[1].usage.inputTokens > steps[0].usage.inputTokens);
});

test("the AI SDK gets a typed object", async () => {
  const { output } = await generateText({ ...call, output: Output.object({ schema: Forecast }) });
  assert.deepEqual(Object.keys(output), ["city", "days", "rain"]);
});

test("the AI SDK embeds", async () => {
  assert.deepEqual((await embedMany({ model: provider.embeddingModel("any"), values: TEXTS })).embeddings, vectors);
});
