// Anthropic's Messages API, which llama.cpp's server also speaks: a chat's replies and chunks in its shapes.

import { createChatCompletion } from "../openai/chat.js";
import type { ServedModel } from "../openai/request.js";
import { flatMapped } from "../openai/stream.js";
import type * as api from "../openai/types.js";
import type { FinishReason, JobOptions } from "../shared/types.js";
import { asChat, type MessagesRequest } from "./anthropic-request.js";
import { renderChat } from "./tokens.js";

function ending(reason: FinishReason | null, stop: string | undefined): object {
  const name = reason === "length" ? "max_tokens" : reason === "tool_calls" ? "tool_use" : "end_turn";
  return { stop_reason: reason && (stop === undefined ? name : "stop_sequence"), stop_sequence: stop ?? null };
}

function usageOf(usage: api.Usage | null | undefined): object {
  const cached = usage?.prompt_tokens_details.cached_tokens ?? 0;
  const input_tokens = (usage?.prompt_tokens ?? 0) - cached;
  return { input_tokens, cache_read_input_tokens: cached, output_tokens: usage?.completion_tokens ?? 0 };
}

function emptyMessage({ id, model, unenforced }: api.ChatCompletion | api.ChatCompletionChunk): object {
  const header = { id: id.replace("chatcmpl-", "msg_"), type: "message", role: "assistant", model };
  return { ...header, content: [], ...ending(null, undefined), usage: usageOf(undefined), unenforced };
}

/** A call that was cut short has no input that a program could act on. */
function inputOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

function wholeMessage(reply: api.ChatCompletion): object {
  const [{ message, finish_reason, stop_reason }] = reply.choices;
  const content = [
    ...(message.reasoning_content ? [{ type: "thinking", thinking: message.reasoning_content, signature: "" }] : []),
    ...(message.content ? [{ type: "text", text: message.content }] : []),
    ...(message.tool_calls ?? []).map(({ id, function: { name, arguments: text } }) => {
      return { type: "tool_use", id, name, input: inputOf(text) };
    }),
  ];
  return { ...emptyMessage(reply), content, ...ending(finish_reason, stop_reason), usage: usageOf(reply.usage) };
}

/** Returns a function that turns each chunk into events. One block of content is open at a time. */
function eventWriter(): (chunk: api.ChatCompletionChunk) => object[] {
  let [index, open, end] = [-1, "", {}];
  const close = () => (open ? [{ type: "content_block_stop", index }] : []);

  /** `key` tells the blocks apart, and `block` is how one starts. */
  function write(key: string, block: object, delta: object): object[] {
    const start =
      key === open ? [] : [...close(), { type: "content_block_start", index: ++index, content_block: block }];
    open = key;
    return [...start, { type: "content_block_delta", index, delta }];
  }

  return (chunk) => {
    if (chunk.usage) {
      return [...close(), { type: "message_delta", delta: end, usage: usageOf(chunk.usage) }, { type: "message_stop" }];
    }
    const [{ delta, finish_reason, stop_reason }] = chunk.choices;
    if (delta.role) return [{ type: "message_start", message: emptyMessage(chunk) }];
    end = ending(finish_reason, stop_reason);
    const { reasoning_content: thinking, content: text, tool_calls: calls = [] } = delta;
    return [
      thinking
        ? write("thinking", { type: "thinking", thinking: "", signature: "" }, { type: "thinking_delta", thinking })
        : [],
      text ? write("text", { type: "text", text: "" }, { type: "text_delta", text }) : [],
      ...calls.map(({ index, id, function: { name, arguments: partial_json } }) =>
        write(`call ${index}`, { type: "tool_use", id, name, input: {} }, { type: "input_json_delta", partial_json }),
      ),
    ].flat();
  };
}

export async function createMessage(model: ServedModel, request: MessagesRequest, job: JobOptions): Promise<object> {
  const reply = await asChat(request, (chat) =>
    createChatCompletion(model, { ...chat, stream_options: { include_usage: true } }, job),
  );
  return Symbol.asyncIterator in reply ? flatMapped(reply, eventWriter()) : wholeMessage(reply);
}

export async function countMessageTokens(
  model: ServedModel,
  request: MessagesRequest,
  job: JobOptions,
): Promise<object> {
  return { input_tokens: (await asChat(request, (chat) => renderChat(model, chat, job))).tokenCount };
}
