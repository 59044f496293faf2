// The clients that speak the Responses API, and LangChain, each as it comes.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { ChatOpenAI, OpenAIEmbeddings } from "@langchain/openai";
import * as agents from "@openai/agents";
import { embedMany, generateText, Output, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { createFetch, loadModel } from "weft-llm";
import { z } from "zod";
import { all, only, user } from "../support/chat.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";

const [model, embedder] = await Promise.all(
  [toolModelFile(), familyFile("bert-mean")].map((file) => loadModel(file, { threads: 1 })),
);
after(() => Promise.all([model.dispose(), embedder.dispose()]));

const fetch = createFetch({ chat: model, embed: embedder });
const openai = new OpenAI({ apiKey: "none", fetch });
const provider = createOpenAI({ apiKey: "none", fetch });

const Forecast = z.object({ city: z.enum(["Oslo", "Århus"]), days: z.int().min(1).max(9) });
const TEXTS = ["hello", "the thing"];
const vectors = (await embedder.embeddings.create({ input: TEXTS })).data.map(({ embedding }) => embedding);

/** No client has a seed for this API, so all ask for the likeliest tokens. */
async function answerTo(...messages) {
  const { choices } = await model.chat.completions.create({ messages, temperature: 0, max_tokens: 20 });
  return choices[0].message.content;
}
const FIRST = await answerTo(user("hello"));
const SECOND = await answerTo(user("hello"), { role: "assistant", content: FIRST }, user("more"));

test("openai answers, streams and goes on", async () => {
  const request = { model: "chat", input: "hello", temperature: 0, max_output_tokens: 20 };
  const { output, output_text } = await openai.responses.create(request);
  assert.equal(output_text, FIRST);
  const [stream, texts] = [
    openai.responses.stream({ ...request, input: [user("hello"), ...output, user("more")] }),
    [],
  ];
  stream.on("response.output_text.delta", ({ delta }) => texts.push(delta));
  assert.deepEqual([(await stream.finalResponse()).output_text, texts.join("")], [SECOND, SECOND]);
  await assert.rejects(openai.responses.create({ ...request, previous_response_id: "resp_1" }), {
    status: 400,
    param: "previous_response_id",
  });
});

test("openai gets a typed object, and a typed call", async () => {
  const request = { model: "chat", input: "hello" };
  const { output_parsed } = await openai.responses.parse({
    ...request,
    text: { format: zodTextFormat(Forecast, "day") },
  });
  assert.deepEqual(Object.keys(output_parsed), ["city", "days"]);
  const tools = [zodResponsesFunction({ name: "weather", parameters: Forecast })];
  const stream = openai.responses.stream({ ...request, tools, tool_choice: "required", parallel_tool_calls: false });
  assert.deepEqual(Object.keys((await stream.finalResponse()).output[0].parsed_arguments), ["city", "days"]);
});

test("the AI SDK's default provider streams, and goes on from a reply that it names by its id", async () => {
  const call = { model: provider("chat"), temperature: 0, maxOutputTokens: 20 };
  const first = streamText({ ...call, prompt: "hello" });
  assert.equal((await all(first.textStream)).join(""), FIRST);
  const messages = [user("hello"), ...(await first.response).messages, user("more")];
  for (const store of [undefined, false]) {
    const { text, request, warnings } = await generateText({
      ...call,
      messages,
      providerOptions: { openai: { store } },
    });
    assert.deepEqual([text, warnings], [SECOND, []]);
    assert.equal(request.body.input[1].type === "item_reference", store === undefined);
  }
});

test("the AI SDK's default provider calls a tool, gets a typed object and embeds", async () => {
  const call = { model: provider("chat"), prompt: "hello" };
  const steps = await streamText({
    ...call,
    tools: { weather: tool({ inputSchema: Forecast, execute: ({ city }) => `rain in ${city}` }) },
    toolChoice: { type: "tool", toolName: "weather" },
    stopWhen: stepCountIs(2),
  }).steps;
  assert.deepEqual(
    steps.map(({ finishReason }) => finishReason),
    ["tool-calls", "tool-calls"],
  );
  for (const { toolResults } of steps) assert.match(toolResults[0].output, /^rain in (Oslo|Århus)$/);
  const { output } = await generateText({ ...call, output: Output.object({ schema: Forecast }) });
  assert.deepEqual(Object.keys(output), ["city", "days"]);
  assert.deepEqual((await embedMany({ model: provider.embedding("embed"), values: TEXTS })).embeddings, vectors);
});

test("an agent calls its tool, and then gives a typed answer", async () => {
  // Traces would be sent to OpenAI.
  agents.setTracingDisabled(true);
  agents.setDefaultOpenAIClient(openai);
  for (const stream of [false, true]) {
    const cities = [];
    const weather = agents.tool({
      name: "weather",
      description: "Forecasts",
      parameters: Forecast,
      execute: ({ city }) => `${cities.push(city)}`,
    });
    const agent = new agents.Agent({
      ...{ name: "Guide", instructions: "Be brief", model: "chat", tools: [weather], outputType: Forecast },
      // A model with random weights is as likely to call again as to answer, unless it is kept from that.
      modelSettings: { toolChoice: "weather", providerData: { logit_bias: only("{") } },
    });
    const result = await agents.run(agent, "hello", { stream });
    await result.completed;
    assert.deepEqual(
      result.history.map(({ type }) => type),
      ["message", "function_call", "function_call_result", "message"],
    );
    assert.deepEqual([cities.length, Object.keys(result.finalOutput)], [1, ["city", "days"]]);
  }
});

for (const useResponsesApi of [false, true]) {
  test(`LangChain chats, streams, calls a tool and gets a typed object, ${useResponsesApi ? "in" : "without"} that API`, async () => {
    const settings = { model: "chat", apiKey: "none", configuration: { fetch }, temperature: 0, useResponsesApi };
    const [brief, chat] = [new ChatOpenAI({ ...settings, maxTokens: 20 }), new ChatOpenAI(settings)];
    const first = await brief.invoke("hello");
    assert.equal(first.text, FIRST);
    const chunks = await all(await brief.stream([user("hello"), first, user("more")]));
    assert.equal(chunks.map(({ text }) => text).join(""), SECOND);

    const { tool_calls } = await chat
      .bindTools([{ name: "weather", schema: Forecast }], { tool_choice: "weather" })
      .invoke("hello");
    assert.deepEqual(
      tool_calls.map(({ name, args }) => [name, Forecast.safeParse(args).success]),
      [["weather", true]],
    );
    assert.deepEqual(Object.keys(await chat.withStructuredOutput(Forecast).invoke("hello")), ["city", "days"]);
  });
}

test("LangChain embeds", async () => {
  const embeddings = new OpenAIEmbeddings({ model: "embed", apiKey: "none", configuration: { fetch } });
  assert.deepEqual(await embeddings.embedDocuments(TEXTS), vectors);
  assert.deepEqual(await embeddings.embedQuery(TEXTS[0]), vectors[0]);
});
