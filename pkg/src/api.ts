// What the browser and the Node entry points both export. Each name here is kept for good, and docs/api.md lists it.

/// <reference lib="esnext.disposable" preserve="true" />

export { Batch, type EntryOptions, type Placement, type RunOptions, type VectorRunOptions } from "./model/batch.js";
export type { Context, ContextOptions, LensOptions } from "./model/context.js";
export { withoutCredentials } from "./sources/credentials.js";
export type { EmbeddingRequest, EmbeddingResponse } from "./openai/embeddings.js";
export { WeftError, type WeftErrorCode } from "./shared/errors.js";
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
  ResponseFormat,
  Timings,
  TokenLogprob,
  ToolCall,
  ToolChoice,
  TopLogprob,
  Usage,
} from "./openai/types.js";
export type {
  ModelResponse,
  ResponseEvent,
  ResponseInputItem,
  ResponseOutputItem,
  ResponseRequest,
} from "./openai/responses-types.js";
export type {
  AudioInput,
  AudioSamples,
  Transcription,
  TranscriptionEvent,
  TranscriptionLogprob,
  TranscriptionRequest,
  TranscriptionSegment,
  TranscriptionWord,
  VerboseTranscription,
} from "./openai/audio-types.js";
export { toSubtitles } from "./shared/subtitles.js";
export { createFetch } from "./server/router.js";
export type { ModelInspection } from "./loading/inspect.js";
export type { Memory } from "./model/memory.js";
export type { Model, PerplexityOptions } from "./model/model.js";
export type { CachedModel, ModelCache } from "./loading/model-cache.js";
export type { Outputs } from "./model/outputs.js";
export type { DownloadOptions, LoadOptions } from "./loading/options.js";
export type { Sampler } from "./sampling/types.js";
export type * from "./shared/types.js";
