// The types of the public API that several layers use.

/**
 * Where a model comes from:
 * - "hf:owner/repo", for the repo's safetensors checkpoint or else its GGUF file
 * - "hf:owner/repo:Q4_K_M" or "hf:owner/repo/path/file.gguf", for one GGUF file
 * - a URL, or in Node the path of a file or folder
 * - a `File` or `Blob`, or the `File`s of a split model or of a checkpoint's folder
 */
export type ModelSource = string | URL | Blob | ArrayLike<Blob>;

/** The options that every long call takes. */
export interface JobOptions {
  /** Aborting it rejects the call at once, with the signal's reason. It has no effect once the call is over. */
  signal?: AbortSignal;
  /** Called as the work advances. If it throws, the call is aborted and rejects with that error. */
  onProgress?: (progress: Progress) => void;
}

/**
 * How far a call has come. The stages "download" and "load" count bytes, "encode" counts the vectors of pictures,
 * "evaluate" counts tokens, and "transcribe" counts seconds of sound.
 */
export interface Progress {
  stage: "download" | "load" | "encode" | "evaluate" | "transcribe";
  done: number;
  total: number;
}

/** Facts about a loaded model. */
export interface ModelInfo {
  readonly name: string;
  /** The model's family by its GGUF name, such as "llama" or "qwen3". */
  readonly architecture: string;
  /** The number of tokens, which is also the length of a row of logits. */
  readonly vocabSize: number;
  /** The length of a hidden state. */
  readonly embeddingSize: number;
  /** The most tokens in a sequence that the model was trained for. */
  readonly trainedContextSize: number;
  /** The beginning-of-sequence token, if the vocabulary has one. */
  readonly bosToken: number | null;
  /** The tokens at which generation should stop, such as end of sequence and end of turn. */
  readonly endTokens: readonly number[];
  /** Whether parts of a sequence can be removed, copied and shifted. A model with recurrent layers cannot do that. */
  readonly canRewind: boolean;
  /**
   * What the model can do. A "decoder" predicts tokens and embeds, an "encoder" embeds, a "reranker" ranks, a
   * "classifier" labels texts or their tokens, a "transcriber" turns speech into text, and a "vocabulary" has no weights
   * and only tokenizes.
   */
  readonly kind: "decoder" | "encoder" | "reranker" | "classifier" | "vocabulary" | "transcriber";
  /** A classifier's labels, in the order of its logits. */
  readonly labels: readonly string[];
  /** What an embedder takes as `prompt_name`. */
  readonly promptNames: readonly string[];
  /** The weights' type as loaded, such as "Q4_K_M". "Q8_0+F16" names the layers' type and then the vocabulary's. */
  readonly quantization: string;
  /** What a prompt can hold. */
  readonly inputs: readonly ("text" | "image" | "audio")[];
  readonly layerCount: number;
  /** The layers that have attention, counted from 0. The others are recurrent. */
  readonly attentionLayers: readonly number[];
  /** The query heads of an attention layer; the most, if layers differ. */
  readonly headCount: number;
  /** How many numbers the loaded weights hold. A table that serves for input and output counts once. */
  readonly parameterCount: number;
  /** The model's own Jinja template. */
  readonly chatTemplate: string | null;
  /** The tokens that the model's files name: "bos", "eos", "eot", "pad", "sep", "mask", "fimPrefix" and so on. */
  readonly specialTokens: Readonly<Record<string, number>>;
  /** GGUF's keys, without the vocabulary's long lists. A checkpoint's settings come under the same names. */
  readonly metadata: Readonly<Record<string, unknown>>;
}

/** How a model runs on this machine. */
export interface Runtime {
  readonly backend: "cpu" | "webgpu";
  /** Which of the two WebAssembly builds is in use. */
  readonly simd: "relaxed" | "simd128";
  /** The number of CPU threads. It is 1 on a GPU. */
  readonly threads: number;
  /** The most tokens that a chat or a completion can have, with its reply. */
  readonly contextSize: number;
  /** Sentences for people, which say why anything faster was not chosen, or why a stored version was used. */
  readonly notes: readonly string[];
  /** What a GPU has shown of itself, if one passed its check. The CPU may still have won the race. */
  readonly gpu?: GpuReport;
}

export interface GpuReport {
  /** As WebGPU names it. A browser leaves some of these empty. */
  readonly adapter: Readonly<Record<"vendor" | "architecture" | "device" | "description", string>>;
  /** The variants that run. */
  readonly kernels: GpuKernels;
  /** Where they came from: this load's measurements, an earlier one's, or the defaults, as on a software adapter. */
  readonly tuning: "measured" | "stored" | "skipped";
  /** How many comparisons with the CPU they have passed. */
  readonly checks: number;
  /** Why each variant that gave way to a plainer one did so. */
  readonly rejected: readonly string[];
  /** The tokens a second that "auto" expects of each back end. An encoder has no generation. */
  readonly race?: { readonly prompt: RaceResult; readonly generation?: RaceResult };
}

export type RaceResult = Readonly<Record<Runtime["backend"], number>>;

export type GpuKernels = Readonly<Record<"matVec" | "matMul" | "attention", KernelVariant>>;

export interface KernelVariant {
  /** The size of a workgroup. */
  readonly threads: number;
  /** What a workgroup takes at a time: the rows of a mat-vec, the tokens of a mat-mul, or the keys of attention. */
  readonly tile: number;
  readonly subgroups: boolean;
  /** Whether quantised weights are multiplied by activations that are rounded to bytes, as on the CPU. */
  readonly packedDot: boolean;
}

/** A string, or its token ids. */
export type TextInput = string | ArrayLike<number>;

/**
 * A picture: a file's bytes in a `Blob`, anything that a browser can draw, or rows of pixels with 1 (grey), 3 (RGB) or 4
 * (RGBA) bytes each.
 */
export type ImageInput =
  Blob | ImageBitmapSource | { data: Uint8Array | Uint8ClampedArray; width: number; height: number };

/** "low" is one tile, or the model's smallest budget. "high" is its publisher's default. "auto" suits the back end's speed. */
export type ImageDetail = "auto" | "low" | "high";

/** The options of `model.encodeImage`. */
export interface ImageOptions extends JobOptions {
  /** Default "auto". */
  detail?: ImageDetail;
}

/** A picture as a model takes it, for `Batch.addImage`. It is plain data, so it needs no disposal. */
export interface EncodedImage {
  /** The entries that it takes in a batch, with its marker tokens. */
  readonly length: number;
}

/** The options of `model.loadAdapter` and `model.loadControlVector`. */
export interface AdapterOptions extends JobOptions {
  /** Where "hf:" names are looked up. Default: as for the model. */
  hubUrl?: string;
  /** HTTP headers, such as Authorization. The model's own are not sent. */
  headers?: Record<string, string>;
  /** Whether to read from `modelCache`, and to keep downloads there. Default: as for the model. */
  cache?: boolean;
}

/** A LoRA adapter, from `model.loadAdapter`. It changes nothing until a sequence or a request names it. */
export interface Adapter extends AsyncDisposable {
  /** A model counts these from 0, and uses none twice. */
  readonly id: number;
  /** The highest, if its matrices differ. */
  readonly rank: number;
  /** The model that its files say it was trained on. */
  readonly baseModel: string | null;
  /** No later call can name it. Its memory is freed once no sequence has it, and no running reply. Never rejects. */
  dispose(): Promise<void>;
}

/** `scale` defaults to 1, so an `Adapter` is one. */
export interface AdapterUse {
  id: number;
  scale?: number;
}

/** `scale` times `vector` is added to the residual stream after `layer`, which counts from 0. `scale` defaults to 1. */
export interface SteeringVector {
  layer: number;
  vector: ArrayLike<number>;
  scale?: number;
}

/** The directions in one of llama.cpp's control-vector files, by ascending layer. */
export type ControlVector = { layer: number; vector: Float32Array<ArrayBuffer> }[];

/** A part of a message's content. */
export type ContentPart =
  | { type: "text"; text: string }
  /** The URL may be `data:` anywhere, and `blob:` or `http(s):` in a browser. */
  | { type: "image_url"; image_url: { url: string; detail?: ImageDetail } }
  | { type: "image"; image: ImageInput; detail?: ImageDetail };

/** A message of a conversation, in OpenAI's form. */
export interface ChatMessage {
  /** Usually "system", "user", "assistant" or "tool". The model's chat template decides which roles it takes. */
  role: string;
  content?: string | null | readonly ContentPart[];
  name?: string;
  /** What an assistant thought before it answered. */
  reasoning_content?: string;
  /** What an assistant said in place of an answer. */
  refusal?: string | null;
  tool_calls?: readonly { id?: string; type?: "function"; function: { name: string; arguments: string | object } }[];
  /** In a message of the role "tool", the id of the call that it answers. */
  tool_call_id?: string;
}

/** A `ChatMessage`, or whatever else OpenAI's types allow. Parts of sound or files, and custom calls, are refused. */
export type AnyMessage =
  | ChatMessage
  | (Omit<ChatMessage, "content" | "tool_calls"> & {
      content?: string | null | readonly (ContentPart | { type: string; refusal?: string })[];
      tool_calls?: readonly { type: "function" | "custom" }[];
      function_call?: { name: string; arguments: string } | null;
    });

/** A function that the model may call. Its `parameters` are a JSON Schema. */
export interface ChatTool {
  type: "function";
  function: {
    name: string;
    description?: string;
    parameters?: object;
    /** Refuses a schema that cannot be enforced in full, and keeps the arguments in the schema's order. */
    strict?: boolean | null;
  };
}

/** A `ChatTool`, or one of OpenAI's custom tools, which are refused. */
export type AnyTool = ChatTool | { type: "custom"; custom: object };

/** A part of a tool's schema that its calls are not held to. */
export interface Unenforced {
  tool: string;
  /** Where in the tool's `parameters` it is. */
  path: string;
  reason: string;
}

/** How `model.tokenizeChat` renders a conversation. */
export interface ChatTemplateOptions {
  tools?: readonly AnyTool[];
  /**
   * "new-turn" (default) opens the assistant's turn, "continue" leaves the last message open, and "none" adds nothing.
   */
  ending?: "new-turn" | "continue" | "none";
  /** A Jinja template to use in place of the model's. */
  template?: string;
  /** More variables for the template. */
  variables?: Record<string, unknown>;
}

/** What a context has done since it was created. */
export interface ContextStats {
  /** Entries that were decoded. */
  tokens: number;
  /** Rows that went through the vocabulary projection. */
  outputRows: number;
  /** Bytes of logits that were copied out of the back end as whole rows. */
  logitsBytesCopied: number;
  /** Allocations of the engine's output and sampling buffers: constant after creation. */
  outputAllocations: number;
  /** The size of the model's wasm memory, which all its contexts share. It never shrinks, so it is also the peak. */
  heapBytes: number;
}

/** Why a reply ended: at an end token or a stop string, at a limit on its length, or to call tools. */
export type FinishReason = "stop" | "length" | "tool_calls" | "function_call";

/** How likely one continuation is, from `model.score`. */
export interface Score {
  /** The sum of its tokens' log-probabilities, in nats. */
  logprob: number;
  tokenCount: number;
  /** Whether each of its tokens was the likeliest for its place, so that greedy decoding would write it. */
  isGreedy: boolean;
  tokens: { id: number; logprob: number; isGreedy: boolean }[];
  /** The model's `info.quantization`. */
  quantization: string;
}

/** One document's result from `model.rerank`. */
export interface Ranked {
  /** The document's place in the list that was given. */
  index: number;
  /** The document's relevance to the query. Higher is better. */
  score: number;
}

/** A part of a string: `text` is its `slice(start, end)`. */
export interface Span {
  text: string;
  start: number;
  end: number;
}

/** The options of `model.splitText`. */
export interface SplitOptions {
  /** The most tokens in a slice, with the special tokens and the prompt of an embedding. Default: what the model can embed. */
  maxTokens?: number;
  /** Up to so many tokens from the end of each slice also open the next. Default 0, and at most half of `maxTokens`. */
  overlap?: number;
  /** The `prompt_name` with which the slices are going to be embedded. Default: the model's. */
  promptName?: string;
  signal?: AbortSignal;
}

/** One of a classifier's labels, from `model.classify` or `model.classifyTokens`. */
export interface Classification {
  label: string;
  /** Its probability, unless the model is a regression. */
  score: number;
}

/** The options of `model.tokenize` and `model.tokenizeWithOffsets`. */
export interface TokenizeOptions {
  /** Adds tokens such as BOS where the vocabulary asks for them. Default true. */
  addSpecial?: boolean;
  /** Makes a control token of each that the text spells out. Default false. */
  parseSpecial?: boolean;
}

/** How `perplexity` and `imatrix` cut a text into chunks. */
export interface ChunkOptions extends JobOptions {
  /** The number of tokens in each chunk or sliding window. Default 512. */
  window?: number;
  /** Stop after this many chunks. */
  chunks?: number;
}

/** The running estimate of `model.perplexity`, after `chunk` of its `chunks` chunks. */
export interface PerplexityEstimate {
  perplexity: number;
  standardError: number;
  scoredTokens: number;
  chunk: number;
  chunks: number;
}

/** The result of `model.perplexity`. */
export interface PerplexityResult {
  perplexity: number;
  standardError: number;
  scoredTokens: number;
  /** Rows that went through the vocabulary projection. */
  outputRows: number;
  /** The running estimate after each chunk. */
  running: number[];
  /** The model's `info.quantization`. */
  quantization: string;
  /** Present if a `baseline` was given. */
  divergence?: Divergence;
}

/** Kullback-Leibler divergence from the baseline, in nats, over the scored tokens. */
export interface Divergence {
  mean: number;
  p99: number;
  max: number;
  /** The share of tokens at which both models have the same likeliest token, from 0 to 1. */
  sameTopToken: number;
  baselinePerplexity: number;
  baselineQuantization: string;
  /**
   * Up to 20 places where the models differ most, worst first. `index` counts the text's tokens, and `token` is the one
   * there.
   */
  worst: { index: number; token: number; divergence: number; topToken: number; baselineTopToken: number }[];
}
