// The shapes of the public API's arguments and results.

/**
 * "hf:owner/repo" (a safetensors checkpoint, or the repo's GGUF), "hf:owner/repo:Q4_K_M",
 * "hf:owner/repo/path/file.gguf", a URL, a File or the Files of a split model or checkpoint folder, or, in Node,
 * the path of a file or folder.
 */
export type ModelSource = string | URL | Blob | ArrayLike<Blob>;

export interface JobOptions {
  /** Rejects the job at once with the signal's reason. Has no effect once the job is over. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** "download" and "load" count bytes; "evaluate" counts tokens. */
export interface Progress {
  stage: "download" | "load" | "evaluate";
  done: number;
  total: number;
}

export interface DownloadOptions extends JobOptions {
  /** Where "hf:" names are looked up. Default "https://huggingface.co". */
  hubUrl?: string;
  /** Sent with each request to the model's origin, never to another, and never stored. */
  headers?: Record<string, string>;
  /** A folder with copies of the package's worker and wasm files. Needed only where a bundler loses them. */
  assetsUrl?: string | URL;
}

export interface LoadOptions extends DownloadOptions {
  /** "auto" (default) takes a hardware GPU that passes a self-check, else the CPU. "webgpu" takes any adapter or fails. */
  backend?: "auto" | "cpu" | "webgpu";
  /** An upper bound. Default: suited to the machine; 1 where the page cannot share memory. */
  threads?: number;
  /** "auto" (default) takes relaxed SIMD where the engine has it. */
  simd?: "auto" | "simd128";
  /** How a safetensors checkpoint's matrices are stored. "auto" (default) is Q8_0 but where that is too coarse. */
  quantize?: "auto" | "q8_0" | "q4_0" | "none";
  /** Read from `modelCache`, and keep downloads there for later visits. Default true. */
  cache?: boolean;
  /** The contexts behind `chat`, `completions`, `embeddings`, `rerank` and `score`. Default: 4 sequences. */
  context?: Pick<ContextOptions, "contextSize" | "sequences">;
}

export interface ModelInfo {
  readonly name: string;
  readonly architecture: string;
  readonly vocabSize: number;
  readonly embeddingSize: number;
  readonly trainedContextSize: number;
  readonly bosToken: number | null;
  /** Generation should stop at any of these. */
  readonly endTokens: readonly number[];
  /** Whether parts of a sequence can be removed, copied and shifted. */
  readonly canRewind: boolean;
  /** Only a "decoder" predicts tokens. It and an "encoder" embed, a "reranker" ranks, and a "vocabulary" tokenizes. */
  readonly kind: "decoder" | "encoder" | "reranker" | "vocabulary";
  /** As loaded, such as "Q4_K_M" or "Q8_0". "Q8_0+F16" names the layers' type and then the vocabulary's. */
  readonly quantization: string;
}

/** What was chosen, and in `notes` why anything faster was not. */
export interface Runtime {
  readonly backend: "cpu" | "webgpu";
  readonly simd: "relaxed" | "simd128";
  readonly threads: number;
  readonly notes: readonly string[];
}

/** A string, or its token ids. */
export type TextInput = string | ArrayLike<number>;

export interface ChatMessage {
  role: string;
  content?: string | null | readonly { type: "text"; text: string }[];
  name?: string;
  reasoning_content?: string;
  tool_calls?: readonly { id?: string; type?: "function"; function: { name: string; arguments: string | object } }[];
  tool_call_id?: string;
}

export interface ChatTool {
  type: "function";
  function: { name: string; description?: string; parameters?: object };
}

export interface ChatTemplateOptions {
  tools?: readonly ChatTool[];
  /** "new-turn" (default) opens the assistant's turn; "continue" leaves the last message open. */
  ending?: "new-turn" | "continue" | "none";
  /** A Jinja template to use in place of the model's. */
  template?: string;
  /** More variables for the template. */
  variables?: Record<string, unknown>;
}

export interface ContextOptions {
  /** Tokens held by all sequences together; a shared token counts once. Default: min(4096, trained size). */
  contextSize?: number;
  /** Sequence ids are 0 … sequences - 1. Default 1. */
  sequences?: number;
  /** Entries in one forward pass. Longer batches are split. Default 128. */
  microBatchSize?: number;
  /** Backend sampler chains by sequence id. */
  samplers?: Record<number, readonly Sampler[]>;
}

/** Totals since the context's creation, counted where the work happens. */
export interface ContextStats {
  tokens: number;
  /** Rows that went through the vocabulary projection. */
  outputRows: number;
  /** Bytes of raw rows that left the back end. */
  logitsBytesCopied: number;
  /** Allocations of the engine's output and sampling buffers: constant after creation. */
  outputAllocations: number;
  /** The size of the model's wasm memory, which all its contexts share. It never shrinks, so it is also the peak. */
  heapBytes: number;
}

/**
 * Applied in the order given; "greedy" and "dist" choose a token and come last.
 * A chain has no history of its own. Penalties and DRY read the tokens that the sequence holds, prompt included; a
 * grammar reads those from position `start` on (default: the first position that the chain samples).
 * A draw depends only on the seed (default random), the position and the distribution.
 */
export type Sampler =
  | { type: "logit-bias"; bias: Record<number, number> }
  | { type: "penalties"; lastN?: number; repeat?: number; frequency?: number; presence?: number }
  | {
      type: "dry";
      multiplier: number;
      base?: number;
      allowedLength?: number;
      lastN?: number;
      breakers?: readonly string[];
    }
  | { type: "grammar"; jsonSchema?: object; regex?: string; gbnf?: string; start?: number }
  | { type: "top-k"; k: number }
  | { type: "top-p" | "min-p" | "typical"; p: number }
  | { type: "top-n-sigma"; n: number }
  | { type: "xtc"; probability: number; threshold?: number; seed?: number }
  | { type: "temperature"; value: number }
  | { type: "greedy" }
  | { type: "dist"; seed?: number };

export interface Score {
  logprob: number;
  tokenCount: number;
  /** The model's `info.quantization`. */
  quantization: string;
}

export interface Ranked {
  /** The document's place in the list that was given. */
  index: number;
  score: number;
}

export interface ChunkOptions extends JobOptions {
  /** Tokens in a chunk or window, exactly. Default 512. */
  window?: number;
  /** Stop after this many chunks. */
  chunks?: number;
}

/** The estimate after `chunk` of `chunks` chunks. */
export interface PerplexityEstimate {
  perplexity: number;
  standardError: number;
  scoredTokens: number;
  chunk: number;
  chunks: number;
}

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
  /** Up to 20 places where the models differ most, worst first. `token` is the text's token number `index`. */
  worst: { index: number; token: number; divergence: number; topToken: number; baselineTopToken: number }[];
}
