// The requests, replies and events of `responses.create`: OpenAI's, as far as Weft has them.

import type { SamplingFields } from "../sampling/types.js";
import type { AdapterUse, SteeringVector, Unenforced } from "../shared/types.js";
import type { ChatCompletionRequest, Timings, TokenLogprob } from "./types.js";

type Status = "in_progress" | "completed" | "incomplete";

/** Whatever else OpenAI's types allow in this place. It is refused by name. */
interface Other {
  type?: string | null;
}

export type InputPart =
  | { type: "input_text" | "output_text"; text: string }
  | { type: "refusal"; refusal: string }
  | { type: "input_image"; image_url?: string | null; detail?: string | null };

/** An item of a request's `input`. Each item of a reply's `output` is one. */
export type ResponseInputItem =
  | { type?: "message"; role: string; content: string | readonly (InputPart | Other)[] }
  | { type: "function_call_output"; call_id: string; output: string | readonly (InputPart | Other)[] }
  | { type: "item_reference"; id: string }
  | ResponseOutputItem;

export interface FunctionTool {
  type: "function";
  name: string;
  description?: string | null;
  parameters: Record<string, unknown> | null;
  strict: boolean | null;
}

export type FunctionChoice =
  | "auto"
  | "none"
  | "required"
  | { type: "function"; name: string }
  | { type: "allowed_tools"; mode: "auto" | "required"; tools: Record<string, unknown>[] };

/** The request of `model.responses.create`. It also takes the fields of a chat's samplers. */
export interface ResponseRequest extends SamplingFields {
  /** A user's message, or the whole conversation. */
  input?: string | readonly (ResponseInputItem | Other)[];
  /** A system message, which goes first. */
  instructions?: string | null;
  tools?: readonly (Partial<FunctionTool> | Other)[];
  tool_choice?: FunctionChoice | Other;
  parallel_tool_calls?: boolean | null;
  /** `format` holds the reply to JSON, or to a schema. */
  text?: {
    format?: { type: string; name?: string; description?: string; schema?: object; strict?: boolean | null };
    verbosity?: string | null;
  };
  /** With a `summary`, the reasoning comes as that, and not as `content`. */
  reasoning?: { effort?: ChatCompletionRequest["reasoning_effort"]; summary?: string | null } | null;
  max_output_tokens?: number | null;
  truncation?: "auto" | "disabled" | null;
  /** "message.output_text.logprobs" adds log-probabilities, as `top_logprobs` does. */
  include?: readonly string[] | null;
  top_logprobs?: number | null;
  stream?: boolean | null;
  /** With false, a later request cannot name the reply's items in an `item_reference`. */
  store?: boolean | null;
  lora?: readonly AdapterUse[] | null;
  steering?: readonly SteeringVector[] | null;
  /** The reply has it again. */
  metadata?: Record<string, string> | null;
  /** Accepted for the sake of OpenAI's clients, and ignored. */
  model?: string;
}

export interface OutputText {
  type: "output_text";
  text: string;
  annotations: never[];
  logprobs: TokenLogprob[];
}
export type ReasoningText = { type: "reasoning_text"; text: string };
export type SummaryText = { type: "summary_text"; text: string };

/** An item of a reply's `output`: its reasoning, its text, or one of its calls. */
export type ResponseOutputItem = { id: string; status: Status } & (
  | { type: "reasoning"; summary: SummaryText[]; content: ReasoningText[] }
  | { type: "message"; role: "assistant"; content: OutputText[] }
  | { type: "function_call"; call_id: string; name: string; arguments: string }
);

/** The whole reply of `model.responses.create`. */
export interface ModelResponse {
  id: string;
  object: "response";
  created_at: number;
  model: string;
  /** "incomplete" if it has reached `max_output_tokens`, or the end of the context. */
  status: Status;
  incomplete_details: { reason: "max_output_tokens" } | null;
  error: null;
  output: ResponseOutputItem[];
  /** The text of its messages. */
  output_text: string;
  /** These two come when it has ended. */
  usage?: {
    input_tokens: number;
    input_tokens_details: { cached_tokens: number; cache_write_tokens: number };
    output_tokens: number;
    output_tokens_details: { reasoning_tokens: number };
    total_tokens: number;
  };
  timings?: Timings;
  /** As in a chat's reply. Reasoning, text and calls that follow one another count as one message. */
  truncated_messages?: number;
  unenforced?: Unenforced[];
  /** The rest repeat the request. */
  instructions: string | null;
  tools: FunctionTool[];
  tool_choice: FunctionChoice;
  parallel_tool_calls: boolean;
  max_output_tokens: number | null;
  temperature: number | null;
  top_p: number | null;
  metadata: Record<string, string> | null;
}

type InItem = { item_id: string; output_index: number };
type InContent = InItem & { content_index: number };
type InSummary = InItem & { summary_index: number };

/** Makes a type of its own for each name, as in OpenAI's types. */
type Events<Name, Fields> = Name extends string
  ? Fields & { type: `response.${Name}`; sequence_number: number }
  : never;

/** One event of a streamed reply. The last is "response.completed" or "response.incomplete". */
export type ResponseEvent =
  | Events<"created" | "in_progress" | "completed" | "incomplete", { response: ModelResponse }>
  | Events<"output_item.added" | "output_item.done", { output_index: number; item: ResponseOutputItem }>
  | Events<"content_part.added" | "content_part.done", InContent & { part: OutputText | ReasoningText }>
  | Events<"output_text.delta", InContent & { delta: string; logprobs: TokenLogprob[] }>
  | Events<"output_text.done", InContent & { text: string; logprobs: TokenLogprob[] }>
  | Events<"reasoning_text.delta", InContent & { delta: string }>
  | Events<"reasoning_text.done", InContent & { text: string }>
  | Events<"reasoning_summary_part.added" | "reasoning_summary_part.done", InSummary & { part: SummaryText }>
  | Events<"reasoning_summary_text.delta", InSummary & { delta: string }>
  | Events<"reasoning_summary_text.done", InSummary & { text: string }>
  | Events<"function_call_arguments.delta", InItem & { delta: string }>
  | Events<"function_call_arguments.done", InItem & { name: string; arguments: string }>;
