// The requests and replies of `chat.completions` and `completions`: OpenAI's, with llama.cpp's additions.

import type { SamplingFields } from "../sampling/types.js";
import type { ChatMessage, ChatTool, FinishReason, JobOptions } from "../shared/types.js";

/** Constrains a reply to JSON, to a JSON Schema, to a regular expression or to a GBNF grammar. */
export type ResponseFormat =
  | { type: "text" }
  | { type: "json_object" }
  | {
      type: "json_schema";
      json_schema: { schema: object; name?: string; description?: string; strict?: boolean | null };
    }
  | { type: "regex"; regex: string }
  | { type: "gbnf"; gbnf: string };

/** The fields that chats and completions have in common. As for OpenAI, null is the same as leaving a field out. */
export interface GenerationFields extends SamplingFields {
  /** Accepted for the sake of OpenAI's clients, and ignored. */
  model?: string | null;
  /** Whether the call resolves to a stream of chunks, in place of the whole reply. */
  stream?: boolean | null;
  /** `include_usage` adds a last chunk, which has `usage` and no choices. */
  stream_options?: { include_usage?: boolean | null } | null;
  /** How many choices to generate for each prompt. Default 1, and at most 128 in a request. */
  n?: number | null;
  /**
   * The most tokens in a choice, or -1 for as many as the context holds. Default: -1 for a chat, 16 for a completion.
   */
  max_tokens?: number | null;
  /** Up to 64 strings that end a choice. The string itself is left out of the text. */
  stop?: string | readonly string[] | null;
  response_format?: ResponseFormat | null;
  /** llama.cpp's names for a `response_format` of GBNF, and of a schema. */
  grammar?: string | null;
  json_schema?: object | null;
  /** Whether to reuse the start of a prompt that an earlier request left in the KV cache. Default true. */
  cache_prompt?: boolean | null;
  /** Whether to use speculative decoding, which guesses ahead where that saves time. Default true. */
  speculate?: boolean | null;
  user?: string | null;
}

/** Whether the model may call tools ("auto"), must not, must call any, or must call the one that is named. */
export type ToolChoice = "auto" | "none" | "required" | { type: "function"; function: { name: string } };

/** The request of `model.chat.completions.create`. */
export interface ChatCompletionRequest extends GenerationFields {
  messages: readonly ChatMessage[];
  /** OpenAI's newer name for `max_tokens`. */
  max_completion_tokens?: number | null;
  tools?: readonly ChatTool[] | null;
  tool_choice?: ToolChoice | null;
  /** Whether a reply may have several tool calls. Default true. */
  parallel_tool_calls?: boolean | null;
  /** Whether to report the log-probability of each generated token. */
  logprobs?: boolean | null;
  /** How many of the likeliest tokens to list at each place, up to 100. It needs `logprobs`. */
  top_logprobs?: number | null;
  /** With "none", a reasoning model answers without thinking first. */
  reasoning_effort?: "none" | null;
  /** A Jinja template to use in place of the model's. */
  chat_template?: string | null;
  /** More variables for the template. */
  chat_template_kwargs?: Record<string, unknown> | null;
  /** Whether the reply continues the last message, instead of opening a new turn. */
  continue_final_message?: boolean | null;
  metadata?: Record<string, string> | null;
}

/** The request of `model.completions.create`. */
export interface CompletionRequest extends GenerationFields {
  /** A text, in which control tokens may be spelt out; or token ids; or a list of such prompts. */
  prompt: string | ArrayLike<number> | readonly (string | ArrayLike<number>)[];
  /** How many of the likeliest tokens to list at each place, up to 100. */
  logprobs?: number | null;
  /** Whether each choice's text starts with its prompt. It cannot be combined with `logprobs`. */
  echo?: boolean | null;
}

/** The tokens of a request. Each prompt counts once, however many choices it has. */
export interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details: { cached_tokens: number };
}

/**
 * Speed figures under llama.cpp's names, over all of a request's choices. Time spent waiting for a slot is left out.
 */
export interface Timings {
  /** Prompt tokens that were reused from the KV cache. */
  cache_n: number;
  /** Prompt tokens that had to be evaluated. */
  prompt_n: number;
  prompt_ms: number;
  prompt_per_second: number;
  /** Tokens that were generated. */
  predicted_n: number;
  predicted_ms: number;
  /** Each choice's first token comes with its prompt, and does not count here. */
  predicted_per_second: number;
  /** Tokens that speculative decoding drafted. */
  draft_n: number;
  /** Drafted tokens that turned out right. */
  draft_n_accepted: number;
  /** The most choices that ran together in one batch, counting those of other requests. */
  parallel_n: number;
}

/** A token and its log-probability, which is the model's own, before any sampler. */
export interface TopLogprob {
  id: number;
  token: string;
  bytes: number[];
  logprob: number;
}

/** A generated token, with the likeliest tokens for its place. */
export interface TokenLogprob extends TopLogprob {
  top_logprobs: TopLogprob[];
}

/** Covers every token of a reply but its end token, including those of reasoning, tool calls and a stop string. */
export interface ChatLogprobs {
  content: TokenLogprob[];
  refusal: null;
}

/** A call that the model asks for. Its `arguments` are JSON text. */
export interface ToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
}

/** The model's reply, which can be appended to `messages` as it is. */
export interface AssistantMessage {
  role: "assistant";
  /** The reply's text. It is null if the reply has only tool calls. */
  content: string | null;
  refusal: null;
  reasoning_content?: string;
  tool_calls?: ToolCall[];
}

/** What one chunk adds to a message. Append each of its texts to what came before. */
export interface ChatDelta {
  role?: "assistant";
  content?: string;
  reasoning_content?: string;
  /** A call's first delta has its id and its name. */
  tool_calls?: { index: number; id?: string; type?: "function"; function: { name?: string; arguments: string } }[];
}

export interface ReplyHeader {
  id: string;
  /** When the request was made, in seconds since the epoch. */
  created: number;
  model: string;
}

/** The whole reply of `model.chat.completions.create`. */
export interface ChatCompletion extends ReplyHeader {
  object: "chat.completion";
  choices: { index: number; message: AssistantMessage; logprobs: ChatLogprobs | null; finish_reason: FinishReason }[];
  usage: Usage;
  timings: Timings;
}

/** One chunk of a streamed chat reply. */
export interface ChatCompletionChunk extends ReplyHeader {
  object: "chat.completion.chunk";
  choices: { index: number; delta: ChatDelta; logprobs: ChatLogprobs | null; finish_reason: FinishReason | null }[];
  /** Present in the last chunk, if `stream_options.include_usage` is set. */
  usage?: Usage;
  /** Present in the last chunk. */
  timings?: Timings;
}

/** The log-probabilities of a completion, as lists with one item for each token. */
export interface CompletionLogprobs {
  tokens: string[];
  token_logprobs: number[];
  top_logprobs: Record<string, number>[];
  /** Where each token starts in the choice's text, in UTF-16 code units. */
  text_offset: number[];
}

/** The whole reply of `model.completions.create`. */
export interface Completion extends ReplyHeader {
  object: "text_completion";
  choices: { index: number; text: string; logprobs: CompletionLogprobs | null; finish_reason: FinishReason }[];
  usage: Usage;
  timings: Timings;
}

/** One chunk of a streamed completion. */
export interface CompletionChunk extends ReplyHeader {
  object: "text_completion";
  choices: { index: number; text: string; logprobs: CompletionLogprobs | null; finish_reason: FinishReason | null }[];
  /** Present in the last chunk, if `stream_options.include_usage` is set. */
  usage?: Usage;
  /** Present in the last chunk. */
  timings?: Timings;
}

/**
 * With `stream: true` the promise resolves once the request is accepted. A stream can be read once, and leaving its
 * `for await` stops its generation. `onProgress` follows the prompt's evaluation.
 */
export interface Create<Request, Reply, Chunk> {
  (request: Request & { stream: true }, options?: JobOptions): Promise<AsyncIterable<Chunk>>;
  (request: Request & { stream?: false | null }, options?: JobOptions): Promise<Reply>;
  (request: Request, options?: JobOptions): Promise<Reply | AsyncIterable<Chunk>>;
}
