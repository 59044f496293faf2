// From a request of Anthropic's Messages API to a chat's.

import type { ChatCompletionRequest } from "../openai/types.js";
import * as check from "../shared/check.js";
import { withOwnPaths } from "../shared/errors.js";
import { Fields } from "../shared/fields.js";
import type { ChatMessage, ChatTool, ContentPart } from "../shared/types.js";

type Block =
  | { type: "text"; text: string }
  | { type: "image"; source: { type: string; media_type?: string; data?: string; url?: string } }
  | { type: "thinking"; thinking: string }
  | { type: "tool_use"; id: string; name: string; input: object }
  | { type: "tool_result"; tool_use_id: string; content?: Content; is_error?: boolean };
type Content = string | Block[];

export interface MessagesRequest extends Pick<ChatCompletionRequest, "lora" | "steering"> {
  messages: { role: string; content: Content }[];
  system?: Content;
  tools?: { type?: string | null; name: string; description?: string; input_schema: object; strict?: boolean }[];
  tool_choice?: { type: "auto" | "any" | "none" | "tool"; name?: string; disable_parallel_tool_use?: boolean };
  thinking?: { type: string };
  output_config?: {
    effort?: ChatCompletionRequest["reasoning_effort"];
    format?: { type: string; schema: object } | null;
  };
  cache_control?: object;
  stop_sequences?: string[];
  max_tokens?: number;
  temperature?: number;
  top_p?: number;
  top_k?: number;
  seed?: number;
  stream?: boolean;
}

function blocksOf(path: string, content: Content | undefined, types: Block["type"][]): Block[] {
  const blocks: Block[] =
    typeof content === "string" ? [{ type: "text", text: content }] : check.records(path, content);
  blocks.forEach(({ type }, index) => check.oneOf(`${path}[${index}].type`, type ?? null, types, "unsupported"));
  return blocks;
}

const textsOf = (blocks: Block[]) =>
  blocks.flatMap((block) => (block.type === "text" ? { type: block.type, text: block.text } : []));

/** The texts and the pictures. */
function partsOf(path: string, blocks: Block[]): ContentPart[] {
  return blocks.flatMap((block, index): ContentPart | ContentPart[] => {
    if (block.type !== "image") return textsOf([block]);
    const within = `${path}[${index}].source`;
    const { type, data, url } = check.record(within, block.source) as typeof block.source;
    const isUrl = check.oneOf(`${within}.type`, type ?? null, ["base64", "url"], "unsupported") === "url";
    const address = isUrl ? check.string(`${within}.url`, url) : `data:;base64,${check.string(`${within}.data`, data)}`;
    return { type: "image_url", image_url: { url: address } };
  });
}

/** Each result of a tool becomes a message of its own, before the user's text. */
function userMessages(path: string, content: Content): ChatMessage[] {
  const blocks = blocksOf(path, content, ["text", "image", "tool_result"]);
  const results = blocks.flatMap((block, index): ChatMessage | [] => {
    if (block.type !== "tool_result") return [];
    const within = `${path}[${index}].content`;
    const texts = partsOf(within, blocksOf(within, block.content ?? "", ["text", "image"]));
    const warning = block.is_error ? [{ type: "text" as const, text: "Error: " }] : [];
    return { role: "tool", tool_call_id: block.tool_use_id, content: [...warning, ...texts] };
  });
  return results.length < blocks.length ? [...results, { role: "user", content: partsOf(path, blocks) }] : results;
}

function assistantMessage(path: string, content: Content): ChatMessage {
  const blocks = blocksOf(path, content, ["text", "thinking", "tool_use"]);
  const reasoning = blocks.map((block) => (block.type === "thinking" ? block.thinking : "")).join("");
  const calls = blocks.flatMap((block) =>
    block.type === "tool_use"
      ? { id: block.id, type: "function" as const, function: { name: block.name, arguments: block.input } }
      : [],
  );
  return {
    role: "assistant",
    content: textsOf(blocks),
    ...(reasoning && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

function toolsOf(tools: MessagesRequest["tools"] = []): ChatTool[] {
  return check.records("tools", tools).map(({ type, name, description, input_schema, strict }, index) => {
    check.oneOf(`tools[${index}].type`, type ?? undefined, ["custom"], "unsupported");
    return { type: "function", function: { name, description, parameters: input_schema, strict } };
  });
}

function readOutputConfig(given: MessagesRequest["output_config"]) {
  const fields = new Fields(given, "output_config");
  const [effort, format] = [fields.take("effort"), fields.take("format")];
  fields.refuseRest();
  if (format) {
    check.oneOf("output_config.format.type", format.type ?? null, ["json_schema"]);
    if (!format.schema) check.refuse("output_config.format.schema", "a JSON Schema", format.schema);
  }
  return { effort, schema: format?.schema };
}

/** Returns the chat's request, and for each of its messages the path of the one that it came from. */
function translate(request: MessagesRequest): [ChatCompletionRequest, string[]] {
  const fields = new Fields(request);
  const system = fields.take("system");
  const origins = system ? ["system"] : [];
  const turns = check.records("messages", fields.take("messages")).flatMap(({ role, content }, index) => {
    const path = `messages[${index}]`;
    const isUsers = check.oneOf(`${path}.role`, role ?? null, ["user", "assistant"]) === "user";
    const messages = [(isUsers ? userMessages : assistantMessage)(`${path}.content`, content)].flat();
    origins.push(...messages.map(() => path));
    return messages;
  });
  const { type, name, disable_parallel_tool_use } = check.record("tool_choice", fields.take("tool_choice"));
  const mode = check.oneOf("tool_choice.type", type, ["auto", "any", "none", "tool"]);
  const { effort, schema } = readOutputConfig(fields.take("output_config"));
  const thinking = check.record("thinking", fields.take("thinking")).type;
  check.oneOf("thinking.type", thinking, ["enabled", "disabled", "adaptive", "between_tools"]);
  const chat: ChatCompletionRequest = {
    messages: [
      ...(system ? [{ role: "system", content: textsOf(blocksOf("system", system, ["text"])) }] : []),
      ...turns,
    ],
    // In this API, a last message of the assistant's is the start of the reply.
    continue_final_message: turns.at(-1)?.role === "assistant",
    tools: fields.has("tools") ? toolsOf(fields.take("tools")) : undefined,
    tool_choice: mode === "tool" ? { type: "function", function: { name: name! } } : mode === "any" ? "required" : mode,
    parallel_tool_calls: !disable_parallel_tool_use,
    reasoning_effort: thinking === "disabled" ? "none" : (effort ?? (thinking === undefined ? undefined : "high")),
    json_schema: schema,
    stop: fields.take("stop_sequences"),
  };
  const same = (["max_tokens", "temperature", "top_p", "top_k", "seed", "stream", "lora", "steering"] as const).map(
    (name) => [name, fields.take(name)] as const,
  );
  fields.take("cache_control");
  fields.refuseRest();
  return [{ ...chat, ...Object.fromEntries(same) }, origins];
}

function ownPath(path: string, origins: string[]): string {
  return path
    .replace(/^messages\[(\d+)].*/, (_, index) => origins[Number(index)])
    .replace(/^stop\b/, "stop_sequences")
    .replace(".function.parameters", ".input_schema")
    .replace(/\.function\b/, "")
    .replace(/^(json_schema|response_format).*/, "output_config.format.schema")
    .replace("reasoning_effort", "output_config.effort");
}

/** Runs a request as a chat's. An error names the field that the client sent. */
export async function asChat<T>(
  request: MessagesRequest,
  run: (chat: ChatCompletionRequest) => Promise<T>,
): Promise<T> {
  const [chat, origins] = translate(request);
  return withOwnPaths(run(chat), (path) => ownPath(path, origins));
}
