// The public `Model`: checks the arguments of each call, and passes it on to the model's worker.

import type { Adapters } from "../engine/adapters.js";
import { runTexts } from "../engine/embedding.js";
import type { ModelClient } from "../engine/model-client.js";
import type { Vision } from "../engine/vision.js";
import type { AudioInput } from "../openai/audio-types.js";
import { openAiCalls, type OpenAiCalls } from "../openai/calls.js";
import type { ServedModel } from "../openai/request.js";
import { sum } from "../openai/usage.js";
import { fetchFrom } from "../server/fetch.js";
import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { deeplyFrozen } from "../shared/frozen.js";
import { jobOptions } from "../shared/job.js";
import { givenImage, refusePicture } from "../shared/pictures.js";
import type { ContextSizes, ModelDescription } from "../shared/protocol.js";
import { ranked } from "../shared/ranking.js";
import { boundedText, conversation, textInput, toJson } from "../shared/texts.js";
import type * as api from "../shared/types.js";
import { Vocabulary } from "../shared/vocabulary.js";
import { type LoadSpeech, speechOf } from "./audio.js";
import { type Classifier, classify, classifyTokens } from "./classify.js";
import { Context, type ContextOptions } from "./context.js";
import { runPerplexity } from "./perplexity.js";
import { score } from "./score.js";
import { splitText } from "./split-text.js";
import { bufferSizes, modelSizes } from "./vector-size.js";

/** As for the outputs of a decode. */
const MAX_EMBEDDING_BYTES = 2 ** 30;

/** The options of `model.perplexity`. */
export interface PerplexityOptions extends api.ChunkOptions {
  /**
   * Slides a window by this many tokens at a time. Without it, chunks do not overlap, and each one's second half is
   * scored.
   */
  stride?: number;
  /** A model with the same vocabulary, from whose predictions the KL divergence is measured. */
  baseline?: Model;
  /** Called with the running estimate after each chunk. */
  onChunk?: (estimate: api.PerplexityEstimate) => void;
}

function chunking({ window, chunks }: api.ChunkOptions) {
  return { window: check.optionalInteger("window", window), chunks: check.optionalInteger("chunks", chunks, 1) };
}

function tokenizerArguments(text: string, options?: api.TokenizeOptions): [string, boolean, boolean] {
  const { addSpecial, parseSpecial } = check.options(options, ["addSpecial", "parseSpecial"]);
  const flags = [check.flag("addSpecial", addSpecial, true), check.flag("parseSpecial", parseSpecial)] as const;
  return [boundedText("the text", text), ...flags];
}

/** A loaded model, which runs in a worker of its own. `loadModel` makes one, and `dispose` frees it at once. */
export class Model implements AsyncDisposable {
  // A tag of its own keeps Vue from wrapping an object in a proxy, through which private fields cannot be read.
  readonly [Symbol.toStringTag] = "Model";
  /** Facts about the model, such as its architecture and the size of its vocabulary. */
  readonly info: api.ModelInfo;
  /** OpenAI's `chat.completions.create`, with the sampler fields of llama.cpp's server. */
  readonly chat: OpenAiCalls["chat"];
  /** OpenAI's `completions.create`, which continues a text without a chat template. */
  readonly completions: OpenAiCalls["completions"];
  /** OpenAI's `responses.create`, which is a chat in other shapes. */
  readonly responses: OpenAiCalls["responses"];
  /** OpenAI's `embeddings.create`, which turns texts into vectors. */
  readonly embeddings: OpenAiCalls["embeddings"];
  /** OpenAI's `audio.transcriptions.create` and `audio.translations.create`. The model must be a transcriber. */
  readonly audio: OpenAiCalls["audio"];
  /** Answers OpenAI's and llama.cpp's routes in process, for `new OpenAI({ fetch: model.fetch })` and its like. */
  readonly fetch: typeof globalThis.fetch;
  readonly #engine: ModelClient;
  readonly #vocabulary: Vocabulary;
  readonly #contextOptions: ContextSizes;
  readonly #adapters: Adapters;
  readonly #speech: ServedModel["speech"];
  readonly #vision?: Vision;

  /** @internal */
  constructor(
    engine: ModelClient,
    { info, tokenTable, sampling }: ModelDescription,
    context: ContextSizes,
    adapters: Adapters,
    loadSpeech: LoadSpeech,
    vision?: Vision,
  ) {
    this.#adapters = adapters;
    this.#vision = vision;
    this.info = deeplyFrozen(info);
    this.#engine = engine;
    this.#vocabulary = new Vocabulary(tokenTable);
    this.#contextOptions = context;
    const parts = {
      engine: this.#engine,
      info: this.info,
      vocabulary: this.#vocabulary,
      context,
      sampling,
      adapters,
      vision,
    };
    const served = { ...parts, speech: (this.#speech = speechOf(parts, loadSpeech)) };
    ({
      chat: this.chat,
      completions: this.completions,
      responses: this.responses,
      embeddings: this.embeddings,
      audio: this.audio,
    } = openAiCalls(served));
    this.fetch = fetchFrom(served);
    if (info.embeddingSize > 0) modelSizes.set(this.info, info.embeddingSize);
  }

  /** The back end and the threads that it runs on. This changes only if the model is loaded again, as after its GPU has failed. */
  get runtime(): api.Runtime {
    return this.#engine.runtime;
  }

  /** Turns a text into token ids. */
  async tokenize(text: string, options?: api.TokenizeOptions): Promise<number[]> {
    return toArray(await this.#engine.preprocess("tokenize", tokenizerArguments(text, options)));
  }

  /** The tokens of `tokenize`, each with the whole characters that it was made from. Those that it adds have none. */
  async tokenizeWithOffsets(text: string, options?: api.TokenizeOptions): Promise<(api.Span & { token: number })[]> {
    const triples = await this.#engine.preprocess("tokenizeWithOffsets", tokenizerArguments(text, options));
    return Array.from({ length: triples.length / 3 }, (_, index) => {
      const [token, start, end] = triples.subarray(3 * index);
      return { token, text: text.slice(start, end), start, end };
    });
  }

  /** Cuts a text into slices that each fit `maxTokens`: between paragraphs, sentences or words, where it can. */
  splitText(text: string, options?: api.SplitOptions): Promise<(api.Span & { tokenCount: number })[]> {
    const embeddable = Math.min(this.info.trainedContextSize, this.#contextOptions.contextSize ?? Infinity);
    return splitText(this.#engine, text, embeddable, options);
  }

  /**
   * Renders a conversation in the model's chat template, as token ids. Control tokens spelt in a message stay text. The
   * first picture is a -1, the second a -2 and so on, in whose places `Batch.addImage` goes.
   */
  async tokenizeChat(messages: readonly api.AnyMessage[], options?: api.ChatTemplateOptions): Promise<number[]> {
    const checked = check.options(options, ["tools", "ending", "template", "variables"]);
    check.oneOf("ending", checked.ending, ["new-turn", "continue", "none"]);
    const { chat, parts } = conversation(messages, checked);
    const lengths = parts.map(([path]) => (this.#vision ? 1 : refusePicture(path)));
    const request = toJson("the conversation", { ...chat, pictures: this.#vision?.inChat(lengths) });
    return toArray(await this.#engine.preprocess("tokenizeChat", [request])).map((token) => token | 0);
  }

  /** Turns token ids into text. Control tokens are left out, unless `special` is set. */
  async detokenize(tokens: ArrayLike<number>, options?: { special?: boolean }): Promise<string> {
    const special = check.flag("special", check.options(options, ["special"]).special);
    return this.#engine.preprocess("detokenize", [check.integers("tokens", tokens), special]);
  }

  /**
   * Returns a token's bytes at once. A token may end inside a character, so to stream text, feed the bytes to a
   * `TextDecoder` with `{ stream: true }`. A control token has no bytes, unless `special` is set.
   */
  tokenBytes(token: number, options?: { special?: boolean }): Uint8Array<ArrayBuffer> {
    return this.#vocabulary.bytesOf(token, check.flag("special", check.options(options, ["special"]).special));
  }

  /**
   * The vectors that these tokens feed to the model, `[token][info.embeddingSize]`. `Batch.addVectors` takes them in the
   * tokens' place, and gives the same logits.
   */
  async tokenEmbeddings(tokens: ArrayLike<number>): Promise<Float32Array<ArrayBuffer>> {
    const [ids, size] = [check.integers("tokens", tokens), this.info.embeddingSize];
    if (4 * ids.length * size > MAX_EMBEDDING_BYTES) {
      throw new WeftError(
        "invalid-argument",
        `${ids.length} embeddings of ${size} numbers are over the limit of 1 GiB`,
      );
    }
    const vectors = await this.#engine.call("tokenEmbeddings", [ids, size]);
    bufferSizes.set(vectors.buffer, size);
    return vectors;
  }

  /** Runs the image encoder on a picture, for `Batch.addImage`. The model must have been loaded with `images`. */
  async encodeImage(image: api.ImageInput, options?: api.ImageOptions): Promise<api.EncodedImage> {
    const { detail, ...job } = jobOptions(options, ["detail"]);
    const vision = this.#vision ?? refusePicture("image");
    const [encoded] = await vision.encode([await vision.prepare(givenImage(image, detail), job.signal)], job);
    // The original is kept for later calls, and so must not be changed.
    return structuredClone(encoded);
  }

  /** What a transcriber hears of up to 30 seconds of sound, for `context.setAudio`: `[3000 frames][mel bins]`. */
  spectrogram(audio: AudioInput, options?: api.JobOptions): Promise<Float32Array<ArrayBuffer>> {
    return this.#speech("spectrogram", audio, options) as Promise<Float32Array<ArrayBuffer>>;
  }

  /** Loads a LoRA adapter, from a PEFT folder or repo or from a GGUF file, for `setAdapters` and the field `lora`. */
  loadAdapter(source: api.ModelSource, options?: api.AdapterOptions): Promise<api.Adapter> {
    return this.#adapters.load(source, options);
  }

  /** Reads one of llama.cpp's control-vector files, for `setSteering` and the field `steering`. */
  loadControlVector(source: api.ModelSource, options?: api.AdapterOptions): Promise<api.ControlVector> {
    return this.#adapters.loadControlVector(source, options);
  }

  /** Creates a context, which decodes batches and has a KV cache of its own. */
  createContext(options?: ContextOptions): Promise<Context> {
    return Context.create(
      { engine: this.#engine, info: this.info, adapters: this.#adapters, vision: this.#vision },
      options,
    );
  }

  /** Ranks documents by their relevance to a query, best first. The model must be a reranker (a cross-encoder). */
  async rerank(query: string, documents: readonly string[], options?: api.JobOptions): Promise<api.Ranked[]> {
    if (!check.isList(documents)) check.refuse("the documents", "an array", documents);
    const texts = Array.from(documents, (text, index) => boundedText(`document ${index}`, text));
    const settings = { query: boundedText("the query", query), contextSize: this.#contextOptions.contextSize };
    return ranked((await runTexts(this.#engine, texts, settings, jobOptions(options))).results);
  }

  /** For each text or pair of texts, all of a classifier's labels, best first. */
  async classify(
    inputs: readonly (string | readonly [string, string])[],
    options?: api.JobOptions,
  ): Promise<api.Classification[][]> {
    return classify(this.#asClassifier(), inputs, jobOptions(options));
  }

  /** The entities that a token classifier finds in a text of any length, with a word's pieces joined. */
  async classifyTokens(text: string, options?: api.JobOptions): Promise<(api.Span & api.Classification)[]> {
    return classifyTokens(this.#asClassifier(), boundedText("the text", text), jobOptions(options));
  }

  #asClassifier(): Classifier {
    return {
      engine: this.#engine,
      info: this.info,
      vocabulary: this.#vocabulary,
      contextSize: this.#contextOptions.contextSize,
    };
  }

  /** Gives the log-probability of each continuation of a prompt. What earlier calls have evaluated is reused. */
  async score(
    prompt: api.TextInput,
    continuations: readonly api.TextInput[],
    options?: api.JobOptions,
  ): Promise<api.Score[]> {
    if (!check.isList(continuations)) check.refuse("the continuations", "an array", continuations);
    const texts = Array.from(continuations, (text, index) => textInput(`continuation ${index}`, text));
    const given = textInput("the prompt", prompt);
    return (await score(this.#engine, given, texts, this.#contextOptions, jobOptions(options))).map((tokens) => ({
      logprob: sum(tokens.map(({ logprob }) => logprob)),
      tokenCount: tokens.length,
      isGreedy: tokens.every(({ isGreedy }) => isGreedy),
      tokens,
      quantization: this.info.quantization,
    }));
  }

  /** Measures the model's perplexity on a text and, with a `baseline`, its KL divergence from that model. */
  async perplexity(text: api.TextInput, options?: PerplexityOptions): Promise<api.PerplexityResult> {
    const { stride, baseline, onChunk, ...rest } = jobOptions(options, [
      "window",
      "chunks",
      "stride",
      "baseline",
      "onChunk",
    ]);
    if (onChunk !== undefined && typeof onChunk !== "function") check.refuse("onChunk", "a function", onChunk);
    if (baseline !== undefined && !(baseline instanceof Model)) check.refuse("baseline", "a Model", baseline);
    if (baseline && !this.#vocabulary.equals(baseline.#vocabulary)) {
      const sizes = `${baseline.info.vocabSize} and ${this.info.vocabSize} tokens`;
      throw new WeftError("invalid-argument", `the baseline and the model have different vocabularies (${sizes})`);
    }
    const windows = { ...chunking(rest), stride: check.optionalInteger("stride", stride) };
    const subject = (model: Model) => ({ engine: model.#engine, quantization: model.info.quantization });
    return runPerplexity(subject(this), baseline && subject(baseline), textInput("the text", text), windows, {
      signal: rest.signal,
      onProgress: rest.onProgress,
      onChunk,
    });
  }

  /** Computes an importance matrix on a text, as a GGUF file that `llama-quantize --imatrix` reads. */
  async imatrix(text: api.TextInput, options?: api.ChunkOptions): Promise<Blob> {
    const { signal, onProgress, ...windows } = jobOptions(options, ["window", "chunks"]);
    const [given, sizes] = [textInput("the text", text), chunking(windows)];
    const tokens = await this.#engine.preprocess("encodeDocument", [given], signal);
    const file = await this.#engine.call("imatrix", [tokens, sizes], { signal, onProgress, transfer: [tokens.buffer] });
    return new Blob([file], { type: "application/octet-stream" });
  }

  /** Ends the worker and its threads and frees all memory. Pending calls reject with "disposed". Never rejects. */
  dispose(): Promise<void> {
    modelSizes.delete(this.info);
    return this.#engine.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
