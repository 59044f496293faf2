// `embeddings.create`: its request and its reply.

import { runTexts } from "../engine/embedding.js";
import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import { Fields } from "../shared/fields.js";
import { jobOptions } from "../shared/job.js";
import { boundedText, textInput } from "../shared/texts.js";
import type { JobOptions, TextInput } from "../shared/types.js";
import type { ServedModel } from "./request.js";

/** The request of `model.embeddings.create`: OpenAI's, with the settings of sentence-transformers. */
export interface EmbeddingRequest {
  /** One text or several. Token ids are taken as they are; a string gets the model's special tokens. */
  input: TextInput | readonly TextInput[];
  /** "base64" encodes each vector's little-endian 32-bit floats. Default "float". */
  encoding_format?: "float" | "base64" | null;
  /** Keeps this many of the first dimensions. Only models that were trained for it lose little. */
  dimensions?: number | null;
  /**
   * How the tokens' states become one vector. Default: the file's, or else "mean" for an encoder and "last" for a
   * decoder.
   */
  pooling?: "mean" | "cls" | "last" | null;
  /** One of a sentence-transformers model's prompts, such as "query", or "" for none. Default: the model's. */
  prompt_name?: string | null;
  /** Whether vectors get length 1. Default: they do, unless the model's similarity needs their lengths. */
  normalize?: boolean | null;
  /** llama.cpp's `normalize`: -1 for none, 0 to fill 16-bit integers, or the p of the p-norm that becomes 1. */
  embd_normalize?: number | null;
  /** "auto" cuts a text at the model's own length, such as its `max_seq_length`. Default "disabled", which refuses it. */
  truncation?: "auto" | "disabled" | null;
  /** `model` and `user` are accepted for the sake of OpenAI's clients, and ignored. */
  model?: string;
  user?: string;
}

/** The reply of `model.embeddings.create`. With the format "base64", each vector is a string. */
export interface EmbeddingResponse<Vector = number[]> {
  object: "list";
  model: string;
  /** One vector for each text, in the order of the input. */
  data: { object: "embedding"; index: number; embedding: Vector }[];
  usage: { prompt_tokens: number; total_tokens: number };
}

export interface CreateEmbeddings {
  (request: EmbeddingRequest & { encoding_format: "base64" }, options?: JobOptions): Promise<EmbeddingResponse<string>>;
  (request: EmbeddingRequest & { encoding_format?: "float" | null }, options?: JobOptions): Promise<EmbeddingResponse>;
  (request: EmbeddingRequest, options?: JobOptions): Promise<EmbeddingResponse<number[] | string>>;
}

/** Scales a vector as llama.cpp's `embd_normalize` does. Dividing by the largest number first keeps powers finite. */
function scale(vector: Float32Array, p: number): void {
  const largest = vector.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  if (largest === 0) return;
  const norm = p === 0 ? 1 / 32760 : vector.reduce((sum, x) => sum + Math.abs(x / largest) ** p, 0) ** (1 / p);
  vector.forEach((x, index) => (vector[index] = x / (largest * norm)));
}

function base64({ buffer, byteOffset, byteLength }: Float32Array): string {
  return btoa(Array.from(new Uint8Array(buffer, byteOffset, byteLength), (byte) => String.fromCharCode(byte)).join(""));
}

/** @internal */
export async function createEmbeddings(
  { engine, info, context }: ServedModel,
  request: EmbeddingRequest,
  options?: JobOptions,
): Promise<EmbeddingResponse<number[] | string>> {
  const fields = new Fields(request);
  const [input, pooling, promptName] = [fields.take("input"), fields.take("pooling"), fields.take("prompt_name")];
  const format = check.oneOf("encoding_format", fields.take("encoding_format"), ["float", "base64"]);
  const [normalize, norm] = [fields.take("normalize"), fields.integer("embd_normalize", -1)];
  if (normalize !== undefined && norm !== undefined) check.refuseField("embd_normalize", "cannot go with normalize");
  const settings = {
    dimensions: fields.integer("dimensions", 1),
    pooling: pooling === undefined ? undefined : check.oneOf("pooling", pooling, ["mean", "cls", "last"]),
    promptName: promptName === undefined ? undefined : boundedText("prompt_name", promptName),
    normalize: norm !== undefined ? false : normalize === undefined ? undefined : check.flag("normalize", normalize),
    truncates: check.oneOf("truncation", fields.take("truncation"), ["disabled", "auto"]) === "auto",
    contextSize: context.contextSize,
  };
  fields.refuseRest("invalid-argument");
  const inputs =
    Array.isArray(input) && typeof input[0] !== "number"
      ? Array.from(input, (text, index) => textInput(`input[${index}]`, text))
      : [textInput("input", input)];

  const { results, tokens } = await runTexts(engine, inputs, settings, jobOptions(options));
  const data = results.map((vector, index) => {
    if (norm !== undefined && norm >= 0) scale(vector, norm);
    return { object: "embedding" as const, index, embedding: format === "float" ? toArray(vector) : base64(vector) };
  });
  return { object: "list", model: info.name, data, usage: { prompt_tokens: tokens, total_tokens: tokens } };
}
