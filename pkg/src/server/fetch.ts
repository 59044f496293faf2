// The HTTP API, answered in process. Only the end of a URL's path counts, and nothing goes to the network.

import { createChatCompletion } from "../openai/chat.js";
import { createCompletion } from "../openai/completions.js";
import type { ServedModel } from "../openai/request.js";
import { createResponse } from "../openai/responses.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { JobOptions } from "../shared/types.js";
import { countMessageTokens, createMessage } from "./anthropic.js";
import { complete } from "./completion.js";
import { health, loraAdapters, modelCard, properties, tokenizerInfo } from "./facts.js";
import { errorResponse, eventStream, type EventStyle, failureOf } from "./http.js";
import { applyTemplate, countInputTokens, countResponseTokens, detokenize, tokenize } from "./tokens.js";
import { embedding, embeddings, rerank } from "./vectors.js";

type Handler = (model: ServedModel, body: never, options: JobOptions) => unknown;

/** The first that fits is taken. A path's `{id}` may be any name, which as in a request stands for this model. */
const ROUTES: [method: string, path: string, Handler, EventStyle?][] = [
  ["POST", "/chat/completions", createChatCompletion],
  ["POST", "/completions", createCompletion],
  ["POST", "/responses", createResponse, "responses"],
  ["POST", "/embeddings", embeddings],
  ["POST", "/audio/transcriptions", (model, form, job) => model.speech("transcribe", form, job)],
  ["POST", "/audio/translations", (model, form, job) => model.speech("translate", form, job)],
  ["GET", "/models", (model) => ({ object: "list", data: [modelCard(model)] })],
  ["POST", "/completion", complete, "llama.cpp"],
  ["POST", "/embedding", embedding],
  ["POST", "/rerank", rerank],
  ["POST", "/reranking", rerank],
  ["POST", "/tokenize", tokenize],
  ["POST", "/detokenize", detokenize],
  ["POST", "/apply-template", applyTemplate],
  ["POST", "/chat/completions/input_tokens", countInputTokens],
  ["POST", "/responses/input_tokens", countResponseTokens],
  ["GET", "/health", health],
  ["GET", "/props", properties],
  ["GET", "/lora-adapters", loraAdapters],
  ["GET", "/tokenizer_info", tokenizerInfo],
  ["POST", "/messages", createMessage, "anthropic"],
  ["POST", "/messages/count_tokens", countMessageTokens, "anthropic"],
  ["GET", "/models/{id}", modelCard],
];

/** The routes for audio take a form, since it has a file. */
export function bodyOf(request: Request, path: string): Promise<unknown> {
  const isForm = routeOf(path)?.[1].startsWith("/audio/");
  return (isForm ? request.formData() : request.json()).catch((cause: unknown) => {
    throw new WeftError("invalid-argument", `the body is not ${isForm ? "a form" : "JSON"}: ${messageOf(cause)}`);
  });
}

/** Takes the arguments of `fetch`. */
export function readRequest(input: RequestInfo | URL, init?: RequestInit) {
  // A base URL that ends in a slash makes a path that starts with two, which as a URL would name a host.
  const url = typeof input === "string" ? input.replace(/^\/+/, "/") : input;
  const request = new Request(url instanceof Request ? url : new URL(url, "http://weft.invalid"), init);
  // The caller's signal is used, since in Node a Request's own signal stops following it once the Request is collected.
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
  signal?.throwIfAborted();
  return { request, signal, path: new URL(request.url).pathname.replace(/\/$/, "") };
}

export function routeOf(path: string) {
  const withId = path.replace(/\/models\/.+/, "/models/{id}");
  return ROUTES.find(([, end]) => path.endsWith(end) || withId.endsWith(end));
}

export function fetchFrom(model: ServedModel): typeof fetch {
  return async (input, init) => {
    const { request, signal, path } = readRequest(input, init);
    const route = routeOf(path);
    if (!route) {
      const message = `there is no route ${path}, only ${ROUTES.map(([, end]) => end).join(", ")}`;
      return errorResponse({ status: 404, code: "unknown_url", message }, "openai");
    }
    const [method, , handler, style = "openai"] = route;
    if (request.method !== method) {
      const message = `${path} takes ${method}, not ${request.method}`;
      return errorResponse({ status: 405, code: "method_not_allowed", message }, style, { allow: method });
    }
    try {
      const body = (method === "POST" && (await bodyOf(request, path))) as never;
      const reply = await model.adapters.keepDuring(Promise.resolve(handler(model, body, { signal })));
      if (typeof reply === "string") return new Response(reply);
      return Symbol.asyncIterator in (reply as object)
        ? eventStream(reply as AsyncIterable<object>, style, signal)
        : Response.json(reply);
    } catch (error) {
      signal?.throwIfAborted();
      return errorResponse(failureOf(error), style);
    }
  };
}
