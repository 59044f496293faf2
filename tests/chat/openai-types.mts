// A program that has OpenAI's types on both sides of Weft's calls. It only has to compile.

import type OpenAI from "openai";
import type { Model } from "weft-llm";

declare const model: Model;
declare const messages: OpenAI.ChatCompletionMessageParam[];
declare const tools: OpenAI.ChatCompletionTool[];

export const reply: OpenAI.ChatCompletion = await model.chat.completions.create({ messages, tools });
messages.push(reply.choices[0].message, (await model.chat.completions.create({ messages })).choices[0].message);
await model.tokenizeChat(messages, { tools });

type Answer<Request, Reply> = (request: Request) => Promise<Reply>;
export const chat: Answer<OpenAI.ChatCompletionCreateParamsNonStreaming, OpenAI.ChatCompletion> = (request) =>
  model.chat.completions.create(request);
export const chunks: Answer<OpenAI.ChatCompletionCreateParamsStreaming, AsyncIterable<OpenAI.ChatCompletionChunk>> = (
  request,
) => model.chat.completions.create(request);
export const complete: Answer<OpenAI.CompletionCreateParamsNonStreaming, OpenAI.Completion> = (request) =>
  model.completions.create(request);
export const embed: Answer<Omit<OpenAI.EmbeddingCreateParams, "encoding_format">, OpenAI.CreateEmbeddingResponse> = (
  request,
) => model.embeddings.create(request);

export const respond: Answer<OpenAI.Responses.ResponseCreateParamsNonStreaming, OpenAI.Responses.Response> = (
  request,
) => model.responses.create(request);
export const events: Answer<
  OpenAI.Responses.ResponseCreateParamsStreaming,
  AsyncIterable<OpenAI.Responses.ResponseStreamEvent>
> = (request) => model.responses.create(request);
declare const input: OpenAI.Responses.ResponseInput;
input.push(...(await model.responses.create({ input })).output);
