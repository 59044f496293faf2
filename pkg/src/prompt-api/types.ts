// The Prompt API's types, under the names of its specification: https://webmachinelearning.github.io/prompt-api/

export type Availability = "unavailable" | "downloadable" | "downloading" | "available";

export type LanguageModelSamplingMode = "balanced" | `${"most-" | "" | "slightly-"}${"predictable" | "creative"}`;

export type LanguageModelThinkingEffort = "none" | "low" | "medium" | "high";

export type LanguageModelMessageType = "text" | "image" | "audio" | "tool-call" | "tool-response";

export interface LanguageModelMessageContent {
  type: LanguageModelMessageType;
  value: string | ImageBitmapSource | BufferSource | AudioBuffer;
}

export interface LanguageModelMessage {
  role: "system" | "user" | "assistant";
  content: string | Iterable<LanguageModelMessageContent>;
  /** In the last message, if that is the assistant's: the reply goes on from it. */
  prefix?: boolean;
}

export type LanguageModelPrompt = string | Iterable<LanguageModelMessage>;

export interface LanguageModelExpected {
  type: LanguageModelMessageType;
  languages?: Iterable<string>;
}

export interface LanguageModelTool {
  name: string;
  description: string;
  /** A JSON Schema of the type "object". */
  inputSchema: object;
  /** Gets the arguments as an object, and returns what the model is to read. */
  execute(input: object): unknown;
}

export interface LanguageModelCreateCoreOptions {
  samplingMode?: LanguageModelSamplingMode;
  /** Default "none". The thinking itself is never shown. */
  thinkingEffort?: LanguageModelThinkingEffort;
  topK?: number;
  temperature?: number;
  expectedInputs?: Iterable<LanguageModelExpected>;
  expectedOutputs?: Iterable<LanguageModelExpected>;
  tools?: Iterable<LanguageModelTool>;
}

export interface LanguageModelCreateOptions extends LanguageModelCreateCoreOptions {
  /** Aborting it later destroys the session. */
  signal?: AbortSignal;
  monitor?: (monitor: CreateMonitor) => void;
  /** They stay in the context when it overflows. */
  initialPrompts?: Iterable<LanguageModelMessage>;
}

export interface LanguageModelPromptOptions {
  /** A JSON Schema, or a `RegExp`. */
  responseConstraint?: object;
  /** Whether the model is not shown the constraint. It holds all the same. */
  omitResponseConstraintInput?: boolean;
  /** Default: the session's. */
  thinkingEffort?: LanguageModelThinkingEffort;
  signal?: AbortSignal;
}

export interface CreateMonitor extends EventTarget {
  ondownloadprogress: ((event: ProgressEvent) => unknown) | null;
  addEventListener(
    type: "downloadprogress",
    listener: (event: ProgressEvent) => unknown,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...parameters: Parameters<EventTarget["addEventListener"]>): void;
}

export interface LanguageModelParams {
  readonly defaultTopK: number;
  readonly maxTopK: number;
  readonly defaultTemperature: number;
  readonly maxTemperature: number;
}

/** A session: a conversation that grows with each call. */
export interface LanguageModel extends EventTarget {
  prompt(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): Promise<string>;
  promptStreaming(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): ReadableStream<string>;
  append(input: LanguageModelPrompt, options?: { signal?: AbortSignal }): Promise<void>;
  measureContextUsage(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): Promise<number>;
  clone(options?: { signal?: AbortSignal }): Promise<LanguageModel>;
  destroy(): void;
  /** In tokens. */
  readonly contextUsage: number;
  readonly contextWindow: number;
  oncontextoverflow: ((event: Event) => unknown) | null;
  /** It is null if the session has a `topK` or a `temperature` of its own. */
  readonly samplingMode: LanguageModelSamplingMode | null;
  readonly thinkingEffort: LanguageModelThinkingEffort;
  readonly topK: number;
  readonly temperature: number;
  /** The specification's earlier names for four of the above. */
  measureInputUsage: LanguageModel["measureContextUsage"];
  readonly inputUsage: number;
  readonly inputQuota: number;
  onquotaoverflow: LanguageModel["oncontextoverflow"];
}

/** What `createLanguageModel` returns, and a browser with the Prompt API has as `LanguageModel`. */
export interface LanguageModelClass {
  create(options?: LanguageModelCreateOptions): Promise<LanguageModel>;
  availability(options?: LanguageModelCreateCoreOptions): Promise<Availability>;
  params(): Promise<LanguageModelParams | null>;
  readonly prototype: LanguageModel;
  [Symbol.hasInstance](value: unknown): value is LanguageModel;
}
