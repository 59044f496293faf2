// What the browser and the Node entry points both export. Each name here is kept for good, and docs/api.md lists it.

/// <reference lib="esnext.disposable" preserve="true" />

export { Batch, type EntryOptions, type Placement, type RunOptions } from "./batch.js";
export type { Context } from "./context.js";
export { withoutCredentials } from "./credentials.js";
export type { EmbeddingRequest, EmbeddingResponse } from "./embeddings.js";
export { WeftError, type WeftErrorCode } from "./errors.js";
export type {
  AssistantMessage,
  ChatCompletion,
  ChatCompletionChunk,
  ChatCompletionRequest,
  ChatDelta,
  ChatLogprobs,
  Completion,
  CompletionChunk,
  CompletionLogprobs,
  CompletionRequest,
  FinishReason,
  ResponseFormat,
  Timings,
  TokenLogprob,
  ToolCall,
  ToolChoice,
  TopLogprob,
  Usage,
} from "./generation/types.js";
export type { Memory } from "./memory.js";
export type { Model, PerplexityOptions } from "./model.js";
export type { CachedModel, ModelCache } from "./model-cache.js";
export type { Outputs } from "./outputs.js";
export type * from "./types.js";
