// The options of `loadModel` and `modelCache.download`.

import type { ContextOptions } from "../model/context.js";
import type { JobOptions, ModelSource } from "../shared/types.js";

/** The options of `modelCache.download`, which `loadModel` takes too. */
export interface DownloadOptions extends JobOptions {
  /**
   * Also takes the image encoder, so that the model sees: with true, the checkpoint's own or the `mmproj` file beside the
   * model. A source names another. Default false.
   */
  images?: boolean | ModelSource;
  /** Where "hf:" names are looked up. Default "https://huggingface.co". */
  hubUrl?: string;
  /** HTTP headers, such as Authorization. They go only to the model's origin, and are never stored. */
  headers?: Record<string, string>;
  /** A folder with copies of the package's worker and wasm files. Needed only where a bundler loses them. */
  assetsUrl?: string | URL;
}

/** The options of `loadModel`. */
export interface LoadOptions extends DownloadOptions {
  /**
   * "auto" (default) takes a GPU that computes this model rightly and clearly faster, else the CPU. "webgpu" takes any
   * adapter that computes it rightly, or fails.
   */
  backend?: "auto" | "cpu" | "webgpu";
  /**
   * The most CPU threads to use. The default suits the machine, and is 1 on a page that is not cross-origin isolated.
   */
  threads?: number;
  /** "auto" (default) takes relaxed SIMD where the JavaScript engine has it. "simd128" never does. */
  simd?: "auto" | "simd128";
  /**
   * The type in which a safetensors checkpoint's matrices are held in memory. "auto" (default) is Q8_0, except where
   * that is too coarse. GGUF files stay as they are.
   */
  quantize?: "auto" | "q8_0" | "q4_0" | "none";
  /**
   * A smaller model with the same vocabulary, which guesses ahead for `chat` and `completions`. On the CPU it never changes
   * a reply.
   */
  draft?: ModelSource;
  /** Whether to read from `modelCache`, and to keep downloads there for later loads. Default true. */
  cache?: boolean;
  /**
   * The sizes of the contexts behind `chat`, `completions`, `embeddings`, `rerank` and `score`. Default: 4 sequences.
   * `kvType` and `rewindLimit` apply to `chat`, `completions` and `score`.
   */
  context?: Pick<ContextOptions, "contextSize" | "sequences" | "kvType" | "rewindLimit">;
}
