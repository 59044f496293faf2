// Replies, streams and failures as HTTP responses.

import { messageOf, WeftError, type WeftErrorCode } from "../shared/errors.js";

/** The HTTP status for each error code. All other codes are 500. */
const STATUS: Partial<Record<WeftErrorCode, number>> = {
  "invalid-argument": 400,
  "context-full": 400,
  unsupported: 400,
  disposed: 410,
};

/** How a route's clients want server-sent events: OpenAI's end in "[DONE]", and those of the last two each have a name. */
export type EventStyle = "openai" | "llama.cpp" | "anthropic" | "responses";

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

function errorBody({ status, code, message, param = null }: HttpFailure, style: EventStyle) {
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
  let count = 0;
  const event = (data: { type?: string }) =>
    `${style === "anthropic" || style === "responses" ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
  const last = style === "openai" ? "data: [DONE]\n\n" : "";
  const body = new ReadableStream<Uint8Array>({
    async pull(output) {
      const { text, done } = await chunks.next().then(
        ({ value, done }) => (count++, { text: done ? last : event(value), done }),
        (error: unknown) => {
          signal?.throwIfAborted();
          const body = errorBody(failureOf(error), style);
          // OpenAI's reference has an error's fields in the event itself, and its clients look for them in `error`.
          const more = style === "responses" && { ...body.error, type: "error", sequence_number: count };
          return { text: event({ ...body, ...more }), done: true };
        },
      );
      if (text) output.enqueue(encoder.encode(text));
      if (done) output.close();
    },
    cancel: async () => void (await chunks.return?.()),
  });
  return new Response(body, { headers: { "content-type": "text/event-stream", "cache-control": "no-cache" } });
}
