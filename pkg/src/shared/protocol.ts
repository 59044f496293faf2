// The messages between the caller's thread and its workers, and the data that they carry.

import type { WeftError, WeftErrorCode } from "./errors.js";
import type { TokenLists } from "./token-lists.js";
import type { EncodedImage, GpuReport, ImageDetail, KernelVariant, ModelInfo } from "./types.js";

export type WorkerRequest =
  /** Calls that name a `context` run in the order made. */
  | { kind: "call"; id: number; method: string; args: unknown[]; context?: number; abortable: boolean }
  /** The caller ends every abortable call with a verdict. If the result crossed an abort on its way, it is undone. */
  | { kind: "verdict"; id: number; aborted: boolean };

export type WorkerReply =
  | { kind: "result"; id: number; value: unknown }
  | { kind: "progress"; id: number; done: number; total: number }
  | { kind: "event"; id: number; event: unknown }
  | { kind: "error"; id: number; code: WeftErrorCode; message: string; param?: string; tokens?: WeftError["tokens"] }
  /** The worker's memory can no longer be trusted. */
  | { kind: "fatal"; message: string };

/** One output of an entry, as `Output::to_words` in `src/batch/outputs.rs` makes it. */
export interface EncodedOutput {
  /** A code from `model/output-kinds.ts`. */
  kind: number;
  /** Tells an entry's outputs of one kind apart. It is the sequence of a sampler's result, or a layer. */
  key: number;
  words: Uint32Array<ArrayBuffer>;
}

/** The result of a decode. */
export interface Decoded {
  /** The position that each entry got. */
  positions: Int32Array<ArrayBuffer>;
  /** How many of its sequence's entries each one sees, which is the length of a head's attention weights. */
  keys: Int32Array<ArrayBuffer>;
  /** All raw rows, `[row][vocabSize]`. The outputs of that kind are views of it. */
  logits: Float32Array<ArrayBuffer>;
  /** The outputs of each entry that has any, by its index in the batch. */
  outputs: Map<number, EncodedOutput[]>;
}

/** What the caller's thread keeps of a loaded model. */
export interface ModelDescription {
  info: ModelInfo;
  tokenTable: TokenTable;
  /** What a text worker makes its preprocessor from. */
  preprocessorHeader: Uint8Array<ArrayBuffer>;
  /**
   * The file's defaults: each `general.sampling.NAME` under its NAME, and the tokens to ban under "suppress_tokens".
   */
  sampling: Record<string, unknown>;
  defaultContextSize: number;
  /** How many positions it has learned, if it has a table of them. */
  positions?: number;
  /** A hash of its image encoder's weights, if it has one. */
  encoderId?: string;
}

/** What is known of a LoRA adapter or a control vector while it is read. */
export interface AdapterFacts {
  /** Where its weights end in its file. */
  end: number;
  /** Of the bytes so far. */
  checksum: string;
  rank: number;
  baseModel: string | null;
  /** A control vector's layers, in the order of its vectors. */
  layers: number[];
}

/** Ascending layers, and their vectors end to end. */
export type EncodedSteering = [layers: Uint32Array, vectors: Float32Array];

/** What the headers of an image encoder show. */
export interface EncoderFacts {
  metadata: Record<string, unknown>;
  /** The numbers in each vector that it makes. */
  vectorSize: number;
  /** Multiply-adds: for a patch, for a pair of patches, for a vector in the projector, and for one in the text model. */
  work: [patch: number, pair: number, projector: number, text: number];
}

/** What the settings of an image processor come to. `crates/images/src/processor.rs` explains the fields. */
export interface ProcessorFacts {
  placeholder: string;
  margin: string;
  levels: number[];
  largestGrid: number;
}

/** A picture on its way to the picture worker. A string is a `data:` URL, and a buffer holds a file. */
export type PictureSource =
  string | ArrayBuffer | ImageBitmap | { data: Uint8Array<ArrayBuffer>; width: number; height: number };

export interface PictureRequest {
  source: PictureSource;
  detail: ImageDetail;
  /** What "auto" may cost: `Allowance` in `crates/images/src/processor.rs`. */
  allowance: { work: number; vectors: number; costs: number[] };
  /** The keys of the pictures that need no tiles. */
  known: string[];
}

/** A tile's RGB bytes and its width in pixels, and the rows and columns of the vectors that it becomes. */
export type Tile = [pixels: Uint8Array<ArrayBuffer>, width: number, rows: number, columns: number];

/** All that an `EncodedImage` holds. */
export interface ImageEntries extends EncodedImage {
  encoderId: string;
  /** For each entry, a token or a word of `Patch::to_word` in `crates/core/src/input.rs`. */
  words: Uint32Array;
  /** The vectors of the patches, end to end. */
  vectors: Float32Array;
}

/** Each word from this one up stands for a patch. Its row is in the 15 bits above those of its column. */
export const FIRST_PATCH_WORD = 0xc000_0000;
/** What a rendered prompt has in the place of each of the first picture's entries. Each further picture has one less. */
export const PICTURE_TOKEN = 0xffff_ffff;
/** The largest file of a picture. */
export const MAX_PICTURE_BYTES = 256 << 20;

/** The entries that a transcriber's encoder makes of its 30 seconds. Each stands for two frames of the spectrogram. */
export const AUDIO_KEYS = 1500;

/** The bytes of all tokens end to end, with each token's length and the ids of the control tokens. */
export interface TokenTable {
  bytes: Uint8Array<ArrayBuffer>;
  lengths: Uint32Array;
  controlTokens: Uint32Array;
}

/** All of a safetensors checkpoint but its weights. */
export interface Checkpoint {
  name: string;
  /** The text of each small file, such as config.json, by name. */
  documents: Record<string, string>;
  /** Overrules `tie_word_embeddings`, once a load has found that the two matrices differ. */
  unties?: boolean;
}

/** A string or token ids, after `textInput` has checked it. */
export type CheckedText = string | Uint32Array;

export interface EmbedOptions {
  /** What is to be labelled. Without it, a reranker ranks and any other model embeds. */
  labels?: "texts" | "tokens";
  pooling?: string;
  dimensions?: number;
  normalize?: boolean;
}

export interface SplitSettings {
  maxTokens: number;
  overlap: number;
  promptName?: string;
}

/** A chat or completion, once its prompts are tokens. The texts are JSON. */
export interface GenerationRequest {
  prompts: TokenLists;
  /** The numbers of the patches in the prompts, and how many each has. */
  vectors: Float32Array;
  vectorSize: number;
  /** The engine's `ReplySpec` and its `GenerationSettings`. */
  reply: string;
  settings: string;
  chain: EncodedChain;
  /** The steering, and the id and the scale of each adapter. */
  interventions: [...EncodedSteering, adapters: Float64Array];
  /** How many choices each prompt gets. */
  n: number;
}

export interface WindowOptions {
  window?: number;
  stride?: number;
  chunks?: number;
}

/** The sizes of a context, and the form of its KV cache. Each that is absent gets the engine's default. */
export interface ContextSizes {
  contextSize?: number;
  sequences?: number;
  microBatchSize?: number;
  kvType?: "f16" | "q8";
  rewindLimit?: number;
}

/** A sampler chain as the JSON text that `src/sampling/spec.rs` reads. */
export type EncodedChain = string;

/** The kinds of GPU kernel that have variants, in the engine's order. */
export const KERNEL_FAMILIES = ["matVec", "matMul", "attention"] as const;
export type KernelFamily = (typeof KERNEL_FAMILIES)[number];

export interface GpuFacts {
  adapter: GpuReport["adapter"];
  isSoftware: boolean;
  /** Whether shaders may use these. A GPU that has packed dot products may still only emulate them. */
  subgroups: boolean;
  packedDot: boolean;
  browser: string;
  /** A hash of the shaders. */
  shaders: number;
}

export interface GpuCheck {
  /** The variants that have passed, by family. */
  profile: KernelVariant[];
  trials: number;
  rejected: string[];
}

/** Milliseconds for a token, on the CPU and on the GPU. */
export interface GpuRace {
  prompt: [number, number];
  generation: [number, number] | null;
}

/** The message of a fatal reply, where an allocation has failed that the engine had not made sure of. */
export const OUT_OF_MEMORY = "out of memory";
