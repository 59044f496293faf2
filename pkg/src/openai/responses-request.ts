// From a request of the Responses API to a chat's.

import * as check from "../shared/check.js";
import { withOwnPaths } from "../shared/errors.js";
import { Fields } from "../shared/fields.js";
import type { ChatMessage, ChatTool, ContentPart, ImageDetail } from "../shared/types.js";
import type * as api from "./responses-types.js";
import type { ChatCompletionRequest, ToolCall } from "./types.js";

/** A chat's fields that this API has other names for. They would otherwise pass, as the samplers' fields do. */
const NOT_HERE = ["n", "n_cmpl", "functions", "response_format", "reasoning_effort", "logprobs", "verbosity"];

const CALL_FIELDS = ["call_id", "name", "arguments"] as const;

/** Enough for the conversations that a page has open. */
const MOST_RECENT_ITEMS = 10_000;

/**
 * The items of recent replies by their ids, the least recently used first. The AI SDK sends only the ids of earlier
 * answers, unless it is told that they are not stored.
 */
const recentItems = new Map<string, api.ResponseInputItem>();

export function remember(id: string, item: api.ResponseInputItem): api.ResponseInputItem {
  recentItems.delete(id);
  if (recentItems.set(id, item).size > MOST_RECENT_ITEMS) recentItems.delete(recentItems.keys().next().value!);
  return item;
}

function recall(path: string, id: string): api.ResponseInputItem {
  const item = recentItems.get(id);
  const wayOut = "send the item itself, which the AI SDK does with providerOptions: { openai: { store: false } }";
  return item ? remember(id, item) : check.refuseField(`${path}.id`, `names no item of a recent reply; ${wayOut}`);
}

function contentOf(path: string, content: unknown): string | ContentPart[] {
  if (typeof content === "string") return content;
  return check.records(path, content as api.InputPart[]).map((part, index) => {
    const at = `${path}[${index}]`;
    check.oneOf(
      `${at}.type`,
      part.type ?? null,
      ["input_text", "output_text", "refusal", "input_image"],
      "unsupported",
    );
    if (part.type === "input_image") {
      const url = check.string(`${at}.image_url`, part.image_url);
      return { type: "image_url", image_url: { url, detail: part.detail as ImageDetail } };
    }
    return { type: "text", text: check.string(`${at}.text`, part.type === "refusal" ? part.refusal : part.text) };
  });
}

/** Returns the messages, and for each the path of the item that it began with. */
function messagesOf(input: api.ResponseRequest["input"]): [ChatMessage[], string[]] {
  const [messages, origins] = [[] as ChatMessage[], [] as string[]];
  const items = typeof input === "string" ? [{ role: "user", content: input }] : check.records("input", input);
  for (const [index, given] of (items as api.ResponseInputItem[]).entries()) {
    const path = `input[${index}]`;
    const isReference = given.type === "item_reference" || (!given.type && !("role" in given) && "id" in given);
    const item = isReference ? recall(path, (given as { id: string }).id) : given;
    const types = ["message", "function_call", "function_call_output", "reasoning"];
    check.oneOf(`${path}.type`, item.type ?? undefined, types, "unsupported");
    const add = (message: ChatMessage) => (origins.push(path), messages.push(message), message);
    // A reply's reasoning, text and calls are items of their own, and one message in a chat.
    const last = messages.at(-1)?.role === "assistant" ? messages.at(-1) : undefined;
    const isOpen = last && (last.tool_calls !== undefined || last.content === null);
    const reply = (joins = isOpen) => (joins ? last! : add({ role: "assistant", content: null }));

    if (item.type === "function_call") {
      const [id, name, text] = CALL_FIELDS.map((field) => check.string(`${path}.${field}`, item[field]));
      ((reply(!!last).tool_calls ??= []) as ToolCall[]).push({
        id,
        type: "function",
        function: { name, arguments: text },
      });
    } else if (item.type === "function_call_output") {
      add({ role: "tool", tool_call_id: item.call_id, content: contentOf(`${path}.output`, item.output) });
    } else if (item.type === "reasoning") {
      const name = item.content?.length ? "content" : "summary";
      const text = check
        .records<{ text: string }>(`${path}.${name}`, item[name] ?? [])
        .map(({ text }) => text)
        .join("");
      if (!text) continue;
      const message = reply();
      message.reasoning_content = (message.reasoning_content ?? "") + text;
    } else if (item.type !== "item_reference") {
      const content = contentOf(`${path}.content`, item.content);
      if (item.role === "assistant" && last?.content === null) last.content = content;
      else add({ role: item.role, content });
    }
  }
  return [messages, origins];
}

function toolOf(tool: api.FunctionTool, path: string): ChatTool {
  const { type, name, description, parameters, strict } = tool;
  if ("function" in tool) check.refuseField(`${path}.function`, "is a chat's form; here its fields stand beside type");
  check.oneOf(`${path}.type`, type ?? null, ["function"], "unsupported");
  return {
    type,
    function: { name, description: description ?? undefined, parameters: parameters ?? undefined, strict },
  };
}

function choiceOf(choice: api.FunctionChoice | undefined): ChatCompletionRequest["tool_choice"] {
  if (typeof choice !== "object") return choice;
  if (choice.type !== "allowed_tools") return toolOf(choice as api.FunctionTool, "tool_choice");
  const given = check.records("tool_choice.tools", choice.tools as object[] as api.FunctionTool[]);
  const tools = given.map((tool, index) => toolOf(tool, `tool_choice.tools[${index}]`));
  return { type: choice.type, allowed_tools: { mode: choice.mode, tools } };
}

function translate(request: api.ResponseRequest): [ChatCompletionRequest, string[]] {
  const fields = new Fields<api.ResponseRequest & { stream_options?: object; messages?: never }>(request);
  if (fields.has("messages")) check.refuseField("messages", "is called input here", "unsupported");
  const instructions = fields.string("instructions");
  const [messages, origins] = messagesOf(fields.take("input"));
  if (instructions) {
    messages.unshift({ role: "system", content: instructions });
    origins.unshift("instructions");
  }
  const [text, reasoning] = [
    new Fields(fields.take("text"), "text"),
    new Fields(fields.take("reasoning"), "reasoning"),
  ];
  const { type = "text", ...schema } = check.record("text.format", text.take("format"));
  const [effort, include] = [reasoning.take("effort"), fields.take("include") ?? []];
  if (!Array.isArray(include)) check.refuse("include", "an array", include);
  reasoning.take("summary");
  fields.flag("store");
  for (const nested of [text, reasoning, new Fields(fields.take("stream_options"), "stream_options")])
    nested.refuseRest();

  const tools = check.records("tools", (fields.take("tools") ?? []) as api.FunctionTool[]);
  const chat = {
    messages,
    tools: tools.map((tool, index) => toolOf(tool, `tools[${index}]`)),
    tool_choice: choiceOf(fields.take("tool_choice") as api.FunctionChoice),
    response_format: type === "json_schema" ? { type, json_schema: schema } : { type, ...schema },
    reasoning_effort: effort,
    max_completion_tokens: fields.take("max_output_tokens"),
    logprobs: include.includes("message.output_text.logprobs") || fields.has("top_logprobs", [0]),
  };
  const rest = fields.takeRest();
  const foreign = NOT_HERE.find((name) => name in rest);
  if (foreign) check.refuseField(foreign, "is a field of chat.completions, and not of responses", "unsupported");
  return [{ ...chat, ...rest } as ChatCompletionRequest, origins];
}

function ownPath(path: string, origins: string[]): string {
  return path
    .replace(/^messages\[(\d+)].*/, (_, index) => origins[Number(index)])
    .replace(/^messages$/, "input")
    .replace(/\.(function|allowed_tools)\b/g, "")
    .replace(/^response_format(\.json_schema)?/, "text.format")
    .replace("reasoning_effort", "reasoning.effort")
    .replace("max_completion_tokens", "max_output_tokens");
}

/** Runs a request as a chat's. An error names the field that the client sent. */
export async function asChat<T>(
  request: api.ResponseRequest,
  run: (chat: ChatCompletionRequest) => Promise<T>,
): Promise<T> {
  const [chat, origins] = translate(request);
  return withOwnPaths(run(chat), (path) => ownPath(path, origins));
}
