// `chat.completions.create`: the fields that only a chat has, and the shapes of its chunks and its reply.

import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import type { DeltaEvent } from "../shared/events.js";
import { Fields } from "../shared/fields.js";
import { jobOptions } from "../shared/job.js";
import { givenPart, refusePicture } from "../shared/pictures.js";
import { conversation, jsonCopy } from "../shared/texts.js";
import type { ChatTemplateOptions, JobOptions } from "../shared/types.js";
import { Conversation } from "./chat-prompt.js";
import { readTools, withToolCalls } from "./functions.js";
import { tokenLogprob } from "./logprobs.js";
import * as common from "./request.js";
import { type ChunkFormat, collect, randomId, startStream } from "./stream.js";
import { truncate } from "./truncation.js";
import type * as api from "./types.js";

type ChatChunkChoice = api.ChatCompletionChunk["choices"][number];
type ChatFields = Fields<api.ChatCompletionRequest>;

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/** Templates differ in what they call the switch for reasoning. Some also read the effort itself. */
function readVariables(fields: ChatFields): Record<string, unknown> {
  const [effort, given] = [fields.take("reasoning_effort"), fields.take("chat_template_kwargs")];
  const variables = check.record("chat_template_kwargs", given);
  if (effort === undefined) return variables;
  if (check.oneOf("reasoning_effort", effort, EFFORTS) === "none") {
    return { thinking: false, ...variables, enable_thinking: false };
  }
  const isOn = variables.enable_thinking ?? true;
  return { enable_thinking: isOn, thinking: isOn, reasoning_effort: effort, ...variables };
}

function readEnding(fields: ChatFields): ChatTemplateOptions["ending"] {
  const continues = fields.flag("continue_final_message");
  const opensTurn = fields.flag("add_generation_prompt", !continues);
  if (continues && opensTurn) check.refuseField("add_generation_prompt", "cannot go with continue_final_message");
  return continues ? "continue" : opensTurn ? "new-turn" : "none";
}

/** Reads all of a chat's request. Its `prompt` has the messages that the model gets to see. */
export async function checkChat(model: common.ServedModel, request: api.ChatCompletionRequest, signal?: AbortSignal) {
  const fields = new Fields(request);
  const { tools, choice, isParallel, isOlderForm } = readTools(fields);
  const { chat, parts } = conversation(withToolCalls(fields.take("messages")!), {
    tools,
    ending: readEnding(fields),
    template: fields.string("chat_template"),
    variables: readVariables(fields),
  });
  const [logprobs, top] = [fields.flag("logprobs"), fields.integer("top_logprobs", 0, common.MAX_TOP_LOGPROBS) ?? 0];
  if (top > 0 && !logprobs) check.refuseField("top_logprobs", "needs logprobs: true");
  const isRaw =
    check.oneOf("reasoning_format", fields.take("reasoning_format"), ["auto", "deepseek", "none"], "unsupported") ===
    "none";
  const given = parts.map(([path, part]) => (model.vision ? givenPart(path, part) : refusePicture(path)));
  const truncates = check.oneOf("truncation", fields.take("truncation"), ["disabled", "auto"]) === "auto";
  const whole = new Conversation(model, jsonCopy("the request", chat), given, signal);
  const own = {
    reply: { tool_choice: choice, parallel_tool_calls: isParallel, raw_reasoning: isRaw },
    n: common.readChoiceCount(fields),
    maxTokens: common.readMaxTokens(fields),
    topLogprobs: common.readProbabilityCount(fields, logprobs ? top : undefined),
  };
  const checked = await common.checkRequest(fields, own, model);
  const prompt = await (truncates ? truncate(whole, checked.settings.n_predict) : whole.from(0));
  return { ...checked, prompt, truncates, hasLogprobs: own.topLogprobs !== undefined, isRaw, isOlderForm };
}

type CheckedChat = Awaited<ReturnType<typeof checkChat>>;

function chatDelta({ reasoning, content, calls }: DeltaEvent["delta"], { isRaw, isOlderForm }: CheckedChat) {
  const delta: api.ChatDelta = {};
  if (reasoning && !isRaw) delta.reasoning_content = reasoning;
  if (content || (reasoning && isRaw)) delta.content = isRaw ? reasoning + content : content;
  const parts = calls.map(({ index, name, ...text }) =>
    name === null
      ? { index, function: text }
      : { index, id: randomId("call_"), type: "function" as const, function: { name, ...text } },
  );
  if (parts.length === 0) return delta;
  if (!isOlderForm) return { ...delta, tool_calls: parts };
  return { ...delta, function_call: { ...parts[0].function, arguments: calls.map((call) => call.arguments).join("") } };
}

function chunkFormat(
  { vocabulary, info }: common.ServedModel,
  checked: CheckedChat,
): ChunkFormat<"chat.completion.chunk", ChatChunkChoice> {
  const empty = (index: number) => ({ index, delta: {}, logprobs: null, finish_reason: null });
  return {
    object: "chat.completion.chunk",
    idPrefix: "chatcmpl-",
    header: { service_tier: "default", ...(checked.truncates && { truncated_messages: checked.prompt.leftOut }) },
    empty,
    opening: (index) => ({ ...empty(index), delta: { role: "assistant", content: "" } }),
    delta: ({ choice, delta, logprobs }) => ({
      ...empty(choice),
      delta: chatDelta(delta, checked),
      logprobs:
        logprobs && !info.endTokens.includes(logprobs.drawn[0])
          ? { content: [tokenLogprob(vocabulary, logprobs, checked.reportsCandidates)], refusal: null }
          : null,
    }),
    closing: ({ choice, reason, stop }) => ({
      ...empty(choice),
      finish_reason: reason === "tool_calls" && checked.isOlderForm ? "function_call" : reason,
      ...(stop !== null && { stop_reason: stop }),
    }),
  };
}

/** Joins the deltas of one choice into its message. */
function message(deltas: api.ChatDelta[]): api.AssistantMessage {
  const joined = (key: "content" | "reasoning_content") => deltas.map((delta) => delta[key] ?? "").join("");
  const calls: api.ToolCall[] = [];
  for (const { index, id, function: part } of deltas.flatMap((delta) => delta.tool_calls ?? [])) {
    calls[index] ??= { id: id!, type: "function", function: { name: part.name!, arguments: "" } };
    calls[index].function.arguments += part.arguments;
  }
  const older = deltas.flatMap((delta) => delta.function_call ?? []);
  const olderCall = { name: older.at(0)?.name ?? "", arguments: older.map((part) => part.arguments).join("") };
  const [content, reasoning] = [joined("content"), joined("reasoning_content")];
  return {
    role: "assistant",
    content,
    refusal: null,
    ...(reasoning && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { content: content || null, tool_calls: calls }),
    ...(older.length > 0 && { content: content || null, function_call: olderCall }),
  };
}

function withTruncationAdvice(error: unknown, truncates: boolean): unknown {
  if (!(error instanceof WeftError && error.code === "context-full")) return error;
  const advice = truncates ? "no earlier turn is left to cut" : 'truncation: "auto" would cut earlier turns';
  return new WeftError(error.code, `${error.message}; ${advice}`, { param: error.param, tokens: error.tokens });
}

export async function createChatCompletion(
  model: common.ServedModel,
  request: api.ChatCompletionRequest,
  options?: JobOptions,
): Promise<api.ChatCompletion | AsyncIterable<api.ChatCompletionChunk>> {
  const job = jobOptions(options);
  const checked = await checkChat(model, request, job.signal);
  const stream = await startStream(model, checked.prompt, checked, chunkFormat(model, checked), job).catch(
    (error: unknown) => {
      throw withTruncationAdvice(error, checked.truncates);
    },
  );
  if (checked.streams) return stream;

  const reply = await collect(stream, (parts, index) => {
    const { finish_reason, stop_reason } = parts.at(-1)!;
    const content = parts.flatMap(({ logprobs }) => logprobs?.content ?? []);
    return {
      index,
      message: message(parts.map(({ delta }) => delta)),
      logprobs: checked.hasLogprobs ? { content, refusal: null } : null,
      finish_reason: finish_reason!,
      ...(stop_reason !== undefined && { stop_reason }),
    };
  });
  return { ...reply, object: "chat.completion" };
}
