// Replies, streams and failures as HTTP responses.

import { messageOf, WeftError, type WeftErrorCode } from "../shared/errors.js";

/** The HTTP status for each error code. All other codes are 500. */
const STATUS: Partial<Record<WeftErrorCode, number>> = {
  "invalid-argument": 400,
  "context-full": 400,
  unsupported: 400,
  disposed: 410,
};

/** How a route's clients want server-sent events: OpenAI's end in "[DONE]", and Anthropic's each have a name. */
export type EventStyle = "openai" | "llama.cpp" | "anthropic";

export interface HttpFailure {
  status: number;
  code: string;
  message: string;
  param?: string | null;
}

export function failureOf(error: unknown): HttpFailure {
  const { code, param } = error instanceof WeftError ? error : ({ code: "internal", param: null } as const);
  // Clients recognise a full context by OpenAI's code for it.
  const name = code === "context-full" ? "context_length_exceeded" : code;
  return { status: STATUS[code] ?? 500, code: name, message: messageOf(error), param };
}

function errorBody({ status, code, message, param = null }: HttpFailure, style: EventStyle): object {
  const type = status < 500 ? "invalid_request_error" : style === "anthropic" ? "api_error" : "server_error";
  return { ...(style === "anthropic" && { type: "error" }), error: { message, type, param, code } };
}

export function errorResponse(failure: HttpFailure, style: EventStyle, headers?: Record<string, string>): Response {
  // Clients are told not to retry, as the same request would only fail again.
  const init = { status: failure.status, headers: { "x-should-retry": "false", ...headers } };
  return Response.json(errorBody(failure, style), init);
}

export function eventStream(stream: AsyncIterable<object>, style: EventStyle, signal?: AbortSignal): Response {
  const [chunks, encoder] = [stream[Symbol.asyncIterator](), new TextEncoder()];
  const event = (data: { type?: string }) =>
    `${style === "anthropic" ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
  const last = style === "openai" ? "data: [DONE]\n\n" : "";
  const body = new ReadableStream<Uint8Array>({
    async pull(output) {
      const { text, done } = await chunks.next().then(
        ({ value, done }) => ({ text: done ? last : event(value), done }),
        (error: unknown) => {
          signal?.throwIfAborted();
          return { text: event(errorBody(failureOf(error), style)), done: true };
        },
      );
      if (text) output.enqueue(encoder.encode(text));
      if (done) output.close();
    },
    cancel: async () => void (await chunks.return?.()),
  });
  return new Response(body, { headers: { "content-type": "text/event-stream", "cache-control": "no-cache" } });
}

/**
 * Turns each chunk of a stream into any number of others. Unlike a generator, it passes a `return` on at once, even
 * while it waits for a chunk or before the first.
 */
export function flatMapped<From, To>(stream: AsyncIterable<From>, convert: (chunk: From) => To[]): AsyncIterable<To> {
  const [chunks, ready] = [stream[Symbol.asyncIterator](), [] as To[]];
  async function next(): Promise<IteratorResult<To>> {
    while (ready.length === 0) {
      const chunk = await chunks.next();
      if (chunk.done) return { done: true, value: undefined };
      ready.push(...convert(chunk.value));
    }
    return { value: ready.shift()! };
  }
  return { [Symbol.asyncIterator]: () => ({ next, return: () => chunks.return!() as Promise<IteratorResult<To>> }) };
}
