// The requests and replies of `chat.completions` and `completions`: OpenAI's, with llama.cpp's additions.

import type { SamplingFields } from "../sampling/types.js";
import type {
  AdapterUse,
  AnyMessage,
  AnyTool,
  ChatTool,
  FinishReason,
  JobOptions,
  Unenforced,
  SteeringVector,
} from "../shared/types.js";

/** Constrains a reply to JSON, to a JSON Schema, to a regular expression or to a GBNF grammar. */
export type ResponseFormat =
  | { type: "text" }
  /** llama.cpp takes a schema beside the type. */
  | { type: "json_object" | "json_schema"; schema?: object }
  | {
      type: "json_schema";
      json_schema: { schema?: object; name?: string; description?: string; strict?: boolean | null };
    }
  | { type: "regex"; regex: string }
  /** As a schema's `pattern`: in JavaScript's syntax, and with a match anywhere. */
  | { type: "pattern"; pattern: string }
  | { type: "gbnf"; gbnf: string };

/** The fields that chats and completions have in common. As for OpenAI, null is the same as leaving a field out. */
export interface GenerationFields extends SamplingFields {
  /** Accepted for the sake of OpenAI's clients, and ignored. */
  model?: string | null;
  /** Whether the call resolves to a stream of chunks, in place of the whole reply. */
  stream?: boolean | null;
  /** `include_usage` adds a last chunk, which has `usage` and no choices. */
  stream_options?: { include_usage?: boolean | null; include_obfuscation?: boolean } | null;
  /** How many choices to generate for each prompt. Default 1, and at most 128 in a request. */
  n?: number | null;
  /**
   * The most tokens in a choice, or -1 for as many as the context holds. Default: -1 for a chat, 16 for a completion.
   */
  max_tokens?: number | null;
  /** Other names for `max_tokens`: OpenAI's newer one, and llama.cpp's. */
  max_completion_tokens?: number | null;
  n_predict?: number | null;
  /** llama.cpp's name for `n`. */
  n_cmpl?: number | null;
  /** llama.cpp's way to ask for log-probabilities, with this many alternatives. */
  n_probs?: number | null;
  /** Whether generated tokens get their probabilities after the samplers, in place of the model's own. */
  post_sampling_probs?: boolean | null;
  /** Whether each chunk has `timings`. */
  timings_per_token?: boolean | null;
  /** Whether a stream reports the prompt's evaluation, in chunks with `prompt_progress`. */
  return_progress?: boolean | null;
  /** Up to 64 strings that end a choice. The string itself is left out of the text. */
  stop?: string | readonly string[] | null;
  response_format?: ResponseFormat | null;
  /** llama.cpp's names for a `response_format` of GBNF, and of a schema. */
  grammar?: string | null;
  json_schema?: object | null;
  /** As in llama.cpp's server: the adapters from `model.loadAdapter` that apply to this request. Default: none. */
  lora?: readonly AdapterUse[] | null;
  /** Vectors to add to the residual stream, in the prompt and in the reply. */
  steering?: readonly SteeringVector[] | null;
  /** Whether to reuse the start of a prompt that an earlier request left in the KV cache. Default true. */
  cache_prompt?: boolean | null;
  /** Whether to use speculative decoding, which guesses ahead where that saves time. Default true. */
  speculate?: boolean | null;
  /** Labels and hints, which are accepted and change nothing. */
  user?: string | null;
  safety_identifier?: string | null;
  service_tier?: string | null;
  prompt_cache_key?: string | null;
  prompt_cache_options?: object | null;
  prompt_cache_retention?: string | null;
}

/** Whether the model may call tools ("auto"), must not, must call any, must call one by name, or may call only some. */
export type ToolChoice =
  | "auto"
  | "none"
  | "required"
  | { type: "function"; function: { name: string } }
  | { type: "allowed_tools"; allowed_tools: { mode: "auto" | "required"; tools: readonly object[] } };

/** The request of `model.chat.completions.create`. */
export interface ChatCompletionRequest extends GenerationFields {
  messages: readonly AnyMessage[];
  tools?: readonly AnyTool[] | null;
  tool_choice?: ToolChoice | { type: "custom"; custom: object } | null;
  /** OpenAI's older form of `tools` and `tool_choice`. The reply then has a `function_call`. */
  functions?: readonly ChatTool["function"][] | null;
  function_call?: "auto" | "none" | { name: string } | null;
  /** Whether a reply may have several tool calls. Default true. */
  parallel_tool_calls?: boolean | null;
  /** Whether to report the log-probability of each generated token. */
  logprobs?: boolean | null;
  /** How many of the likeliest tokens to list at each place, up to 100. It needs `logprobs`. */
  top_logprobs?: number | null;
  /** With "none", a reasoning model answers without thinking first. Any other effort switches reasoning on. */
  reasoning_effort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | null;
  /** With "none", reasoning stays in `content`, with its markers. */
  reasoning_format?: "auto" | "deepseek" | "none" | null;
  /** A Jinja template to use in place of the model's. */
  chat_template?: string | null;
  /** More variables for the template. */
  chat_template_kwargs?: Record<string, unknown> | null;
  /** Whether the reply continues the last message, instead of opening a new turn. */
  continue_final_message?: boolean | null;
  /** Whether the prompt ends by opening the assistant's turn. Default true, unless a message is continued. */
  add_generation_prompt?: boolean | null;
  /**
   * With "auto", a chat that outgrows the context loses its oldest turns, but never a system message. Default "disabled", which
   * refuses it.
   */
  truncation?: "auto" | "disabled" | null;
  metadata?: Record<string, string> | null;
  /** A hint, which is accepted. Weft guesses ahead from the prompt by itself. */
  prediction?: object | null;
}

/** The request of `model.completions.create`. */
export interface CompletionRequest extends GenerationFields {
  /** A text, in which control tokens may be spelt out; or token ids, with texts among them; or a list of such prompts. */
  prompt: string | ArrayLike<number | string> | readonly (string | ArrayLike<number | string>)[] | null;
  /** How many of the likeliest tokens to list at each place, up to 100. */
  logprobs?: number | null;
  /** Whether each choice's text starts with its prompt. With `logprobs`, the prompt's tokens have theirs too. */
  echo?: boolean | null;
  /** Generates this many choices, and returns the `n` with the highest log-probability per token. */
  best_of?: number | null;
  /** The text after the gap that is to be filled. The model must have tokens for that. */
  suffix?: string | null;
  /** Takes back the prompt's last tokens, and holds the reply to their text, so that "retur" goes on as "n". */
  token_healing?: boolean | null;
}

/** The tokens of a request. Each prompt counts once, however many choices it has. */
export interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details: { cached_tokens: number };
  completion_tokens_details: { reasoning_tokens: number };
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
  prompt_per_token_ms: number;
  prompt_per_second: number;
  /** Tokens that were generated. */
  predicted_n: number;
  predicted_ms: number;
  /** Each choice's first token comes with its prompt, and does not count in these two. */
  predicted_per_token_ms: number;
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
  /** With `post_sampling_probs`: its probability after the samplers, of which `logprob` is then the logarithm. */
  prob?: number;
}

/** A generated token, with the likeliest tokens for its place. */
export interface TokenLogprob extends TopLogprob {
  top_logprobs: TopLogprob[];
  /** With `post_sampling_probs`: llama.cpp's name for `top_logprobs`. */
  top_probs?: TopLogprob[];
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
  /** In place of `tool_calls`, if the request had `functions`. */
  function_call?: ToolCall["function"];
}

/** What one chunk adds to a message. Append each of its texts to what came before. */
export interface ChatDelta {
  role?: "assistant";
  content?: string;
  reasoning_content?: string;
  /** A call's first delta has its id and its name. */
  tool_calls?: { index: number; id?: string; type?: "function"; function: { name?: string; arguments: string } }[];
  function_call?: { name?: string; arguments: string };
}

export interface ReplyHeader {
  id: string;
  /** When the request was made, in seconds since the epoch. */
  created: number;
  model: string;
  /** What a seeded reply depends on beside its model: Weft's version, the back end, the build and the weights' type. */
  system_fingerprint: string;
}

/** What only some chunks of a stream have. */
export interface ChunkExtras {
  /** With `stream_options.include_usage`, it is null in every chunk but the last. */
  usage?: Usage | null;
  /** Present in the last chunk, and with `timings_per_token` in each token's. */
  timings?: Timings;
  /** With `return_progress`: `processed` of the prompt's `total` tokens are done, of which `cache` were reused. */
  prompt_progress?: { total: number; cache: number; processed: number; time_ms: number };
}

interface ChatHeader extends ReplyHeader {
  service_tier?: "default";
  /** What the tools' schemas ask that their calls are not held to, if anything. A stream has it in its first chunk. */
  unenforced?: Unenforced[];
  /** With `truncation: "auto"`: how many of the oldest messages the model has not seen. System messages are not among them. */
  truncated_messages?: number;
}

interface ChatChoice {
  index: number;
  logprobs: ChatLogprobs | null;
  /** The stop string that ended the choice, if one did. */
  stop_reason?: string;
}

/** The whole reply of `model.chat.completions.create`. */
export interface ChatCompletion extends ChatHeader {
  object: "chat.completion";
  choices: (ChatChoice & { message: AssistantMessage; finish_reason: FinishReason })[];
  usage: Usage;
  timings: Timings;
}

/** One chunk of a streamed chat reply. */
export interface ChatCompletionChunk extends ChatHeader, ChunkExtras {
  object: "chat.completion.chunk";
  choices: (ChatChoice & { delta: ChatDelta; finish_reason: FinishReason | null })[];
}

/**
 * The log-probabilities of a completion, as lists with one item for each token. With `echo`, the prompt's first token
 * has null in `token_logprobs` and `top_logprobs`, which these types leave out as OpenAI's do.
 */
export interface CompletionLogprobs {
  tokens: string[];
  token_logprobs: number[];
  /** The likeliest tokens by their texts, and the token itself. */
  top_logprobs: Record<string, number>[];
  /** Where each token starts in the choice's text, in UTF-16 code units. */
  text_offset: number[];
}

interface CompletionChoice {
  index: number;
  text: string;
  logprobs: CompletionLogprobs | null;
}

/** The whole reply of `model.completions.create`. */
export interface Completion extends ReplyHeader {
  object: "text_completion";
  choices: (CompletionChoice & { finish_reason: "stop" | "length" })[];
  usage: Usage;
  timings: Timings;
}

/** One chunk of a streamed completion. */
export interface CompletionChunk extends ReplyHeader, ChunkExtras {
  object: "text_completion";
  choices: (CompletionChoice & { finish_reason: "stop" | "length" | null })[];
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
