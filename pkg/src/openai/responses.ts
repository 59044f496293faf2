// `responses.create`: a chat's chunks as the items and events of OpenAI's Responses API.

import * as check from "../shared/check.js";
import { jsonCopy } from "../shared/texts.js";
import type { JobOptions } from "../shared/types.js";
import { createChatCompletion } from "./chat.js";
import type { ServedModel } from "./request.js";
import { asChat, remember } from "./responses-request.js";
import type { ModelResponse, ResponseEvent, ResponseOutputItem, ResponseRequest } from "./responses-types.js";
import { flatMapped, randomId } from "./stream.js";
import type { ChatCompletionChunk, TokenLogprob, Usage } from "./types.js";

/** For each kind of text: the type of its item, the list that holds it there, and the stems of its events' names. */
const KINDS = {
  output_text: { item: "message", list: "content", part: "content_part", text: "output_text" },
  reasoning_text: { item: "reasoning", list: "content", part: "content_part", text: "reasoning_text" },
  summary_text: { item: "reasoning", list: "summary", part: "reasoning_summary_part", text: "reasoning_summary_text" },
} as const;

/** The item that is being written. */
interface OpenItem {
  /** Tells it from the next. */
  key: string;
  write(delta: string): void;
  close(status: ResponseOutputItem["status"]): void;
}

function usageOf(usage: Usage): ModelResponse["usage"] {
  return {
    input_tokens: usage.prompt_tokens,
    input_tokens_details: { ...usage.prompt_tokens_details, cache_write_tokens: 0 },
    output_tokens: usage.completion_tokens,
    output_tokens_details: usage.completion_tokens_details,
    total_tokens: usage.total_tokens,
  };
}

/** Builds a reply from a chat's chunks, and tells what each has added. One item is open at a time. */
class ResponseWriter {
  readonly response: ModelResponse;
  readonly #reasoningKind: keyof typeof KINDS;
  readonly #remembers: boolean;
  #events: ResponseEvent[] = [];
  #eventCount = 0;
  #open?: OpenItem;
  #isCutShort = false;
  /** Those of the tokens whose text has not come yet, as it is only a part of a character. */
  #logprobs: TokenLogprob[] = [];

  constructor(request: ResponseRequest) {
    const { instructions, tools, tool_choice, parallel_tool_calls, max_output_tokens, temperature, top_p, metadata } =
      request;
    this.response = jsonCopy("the request", {
      id: randomId("resp_"),
      object: "response",
      status: "in_progress",
      incomplete_details: null,
      error: null,
      output: [],
      output_text: "",
      instructions: instructions ?? null,
      tools: tools ?? [],
      tool_choice: tool_choice ?? "auto",
      parallel_tool_calls: parallel_tool_calls ?? true,
      max_output_tokens: max_output_tokens ?? null,
      temperature: temperature ?? null,
      top_p: top_p ?? null,
      metadata: metadata ?? null,
    }) as unknown as ModelResponse;
    this.#reasoningKind = request.reasoning?.summary ? "summary_text" : "reasoning_text";
    this.#remembers = request.store !== false;
  }

  readonly read = ({ choices: [choice], usage, timings, ...header }: ChatCompletionChunk): ResponseEvent[] => {
    const { response } = this;
    this.#events = [];
    if (usage) {
      const status = this.#isCutShort ? "incomplete" : "completed";
      // A reply without an item would tell an agent to ask again.
      (this.#open ?? this.#openText("output_text")).close(status);
      if (this.#isCutShort) response.incomplete_details = { reason: "max_output_tokens" };
      this.#emit(status, { response: Object.assign(response, { status, usage: usageOf(usage), timings }) });
    } else if (choice.delta.role) {
      const { created, model, truncated_messages, unenforced } = header;
      Object.assign(response, jsonCopy("the reply", { created_at: created, model, truncated_messages, unenforced }));
      for (const name of ["created", "in_progress"]) this.#emit(name, { response });
    } else {
      const { reasoning_content, content, tool_calls = [] } = choice.delta;
      this.#isCutShort ||= choice.finish_reason === "length";
      this.#logprobs.push(...(choice.logprobs?.content ?? []));
      if (reasoning_content) this.#openText(this.#reasoningKind).write(reasoning_content);
      if (content) this.#openText("output_text").write(content);
      response.output_text += content ?? "";
      for (const { id, function: part } of tool_calls)
        (id ? this.#openCall(id, part.name!) : this.#open!).write(part.arguments);
    }
    return this.#events;
  };

  /** The fields are copied, since they go on growing while the event waits for its reader. */
  #emit(name: string, fields: object): void {
    const event = { type: `response.${name}`, sequence_number: this.#eventCount++, ...structuredClone(fields) };
    this.#events.push(event as ResponseEvent);
  }

  /** Returns the item's place, and a function that ends it. */
  #add(prefix: string, fields: object) {
    this.#open?.close("completed");
    const item = { id: randomId(prefix), status: "in_progress", ...fields } as ResponseOutputItem;
    const output_index = this.response.output.push(item) - 1;
    this.#emit("output_item.added", { output_index, item });
    const end: OpenItem["close"] = (status) =>
      this.#emit("output_item.done", { output_index, item: Object.assign(item, { status }) });
    return { item, place: { item_id: item.id, output_index }, end };
  }

  #openText(type: keyof typeof KINDS): OpenItem {
    if (this.#open?.key === type) return this.#open;
    const [kind, isMessage] = [KINDS[type], type === "output_text"];
    const [parts, logprobs] = [[] as object[], [] as TokenLogprob[]];
    const fields = { type: kind.item, ...(isMessage ? { role: "assistant" } : { summary: [], content: [] }) };
    const { item, place: inItem, end } = this.#add(isMessage ? "msg_" : "rs_", { ...fields, [kind.list]: parts });
    const [place, plain] = [
      { ...inItem, [`${kind.list}_index`]: 0 },
      { type, text: "" },
    ];
    const part = { ...plain, ...(isMessage && { annotations: [], logprobs }) };
    parts.push(part);
    // What is remembered shares nothing with the caller's reply. It grows too, since a reply may be stopped.
    if (this.#remembers) remember(item.id, { ...item, [kind.list]: [plain] });
    this.#emit(`${kind.part}.added`, { ...place, part });
    return (this.#open = {
      key: type,
      write: (delta) => {
        const tokens = this.#logprobs.splice(0);
        plain.text = part.text += delta;
        logprobs.push(...tokens);
        this.#emit(`${kind.text}.delta`, { ...place, delta, ...(isMessage && { logprobs: tokens }) });
      },
      close: (status) => {
        this.#emit(`${kind.text}.done`, { ...place, text: part.text, ...(isMessage && { logprobs }) });
        this.#emit(`${kind.part}.done`, { ...place, part });
        end(status);
      },
    });
  }

  #openCall(call_id: string, name: string): OpenItem {
    const { item, place, end } = this.#add("fc_", { type: "function_call", call_id, name, arguments: "" });
    const call = item as ResponseOutputItem & { arguments: string };
    return (this.#open = {
      key: call_id,
      write: (delta) => {
        call.arguments += delta;
        if (delta) this.#emit("function_call_arguments.delta", { ...place, delta });
      },
      close: (status) => {
        if (this.#remembers) remember(call.id, { ...call });
        this.#emit("function_call_arguments.done", { ...place, name, arguments: call.arguments });
        end(status);
      },
    });
  }
}

export function createResponse(
  model: ServedModel,
  request: ResponseRequest,
  options?: JobOptions,
): Promise<ModelResponse | AsyncIterable<ResponseEvent>> {
  return asChat(request, async ({ stream, ...chat }) => {
    const [writer, streams] = [new ResponseWriter(request), check.flag("stream", stream ?? undefined)];
    const streamed = { ...chat, stream: true, stream_options: { include_usage: true } };
    const chunks = (await createChatCompletion(model, streamed, options)) as AsyncIterable<ChatCompletionChunk>;
    if (streams) return flatMapped(chunks, writer.read);
    for await (const chunk of chunks) writer.read(chunk);
    return writer.response;
  });
}
