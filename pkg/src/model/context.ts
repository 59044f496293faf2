// The public `Context`: one KV cache on a model, and the calls that decode into it.

import type { Channel } from "../engine/channel.js";
import { type EngineClient, whenCollected } from "../engine/client.js";
import type { ServedModel } from "../openai/request.js";
import { encodeChain } from "../sampling/chain.js";
import type { Sampler } from "../sampling/types.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { jobOptions } from "../shared/job.js";
import { AUDIO_KEYS } from "../shared/protocol.js";
import { checkMagnitudes, encodeSteering } from "../shared/steering.js";
import type { AdapterUse, ContextStats, JobOptions, SteeringVector } from "../shared/types.js";
import { Batch, encode, entriesOf } from "./batch.js";
import { Memory } from "./memory.js";
import { Outputs } from "./outputs.js";

/** The options of `context.logitLens`. With neither `top` nor `targets`, each row gets all of its logits. */
export interface LensOptions extends JobOptions {
  /** So many of each row's likeliest tokens, for `getTopIth`. */
  top?: number;
  /** Tokens whose log-probabilities each row gives, for `getLogprobsIth`. */
  targets?: ArrayLike<number>;
}

export interface ContextOptions {
  /** Tokens held by all sequences together; a shared token counts once. Default: min(4096, trained size). */
  contextSize?: number;
  /** Sequence ids are 0 … sequences - 1. Default 1. */
  sequences?: number;
  /** Entries in one forward pass. Longer batches are split. Default 128, or up to 512 on a GPU. */
  microBatchSize?: number;
  /** "q8" stores keys and values in about half the memory, and changes the logits a little. Default "f16". */
  kvType?: "f16" | "q8";
  /**
   * With it, layers that have a sliding window keep only that window, and so many tokens before it. A sequence that goes
   * back further is evaluated again. Default: all is kept.
   */
  rewindLimit?: number;
  /** Backend sampler chains by sequence id. */
  samplers?: Record<number, readonly Sampler[]>;
}

/** What a context needs of its model. */
type Owner = Pick<ServedModel, "engine" | "info" | "adapters" | "vision">;

/** The most rows in one call of the logit lens. */
const MAX_LENS_ROWS = 1 << 16;

/** It comes after the calls on the context that are still pending. */
const free = (engine: EngineClient, id: number) => engine.call("disposeContext", [id], { context: id }).catch(() => {});

/** All calls on a context and its memory run in the order made, so they need not be awaited one by one. */
export class Context implements AsyncDisposable {
  readonly [Symbol.toStringTag] = "Context";
  readonly contextSize: number;
  readonly memory: Memory;
  readonly #engine: EngineClient;
  readonly #id: number;
  readonly #model: Owner;
  readonly #forget: () => void;
  #disposal?: Promise<void>;

  readonly #call: Channel["call"] = (method, args, options) =>
    this.#disposal
      ? Promise.reject(new WeftError("disposed", "the context is disposed"))
      : this.#engine.call(method, args, { ...options, context: this.#id });

  private constructor(engine: EngineClient, id: number, contextSize: number, model: Owner) {
    this.#model = model;
    this.#engine = engine;
    this.#id = id;
    this.contextSize = contextSize;
    // The memory holds this context too, through `#call`.
    this.memory = new Memory(this.#call, id);
    this.#forget = whenCollected(this, free.bind(null, engine, id));
  }

  /** @internal */
  static async create(model: Owner, options?: ContextOptions): Promise<Context> {
    const { contextSize, sequences, microBatchSize, kvType, rewindLimit, samplers } = check.options(options, [
      "contextSize",
      "sequences",
      "microBatchSize",
      "kvType",
      "rewindLimit",
      "samplers",
    ]);
    const sizes = {
      contextSize: check.optionalInteger("contextSize", contextSize, 1),
      sequences: check.optionalInteger("sequences", sequences, 1),
      microBatchSize: check.optionalInteger("microBatchSize", microBatchSize, 1),
      kvType: check.oneOf("kvType", kvType, ["f16", "q8"]),
      rewindLimit: check.optionalInteger("rewindLimit", rewindLimit),
    };
    const chains = Object.entries(check.record("samplers", samplers) as Record<string, Sampler[]>).map(
      ([seq, chain]) => [check.integer("a key of samplers", Number(seq)), encodeChain(chain)] as const,
    );
    return model.engine.use(async (engine) => {
      const { id, size } = await engine.call("createContext", [sizes, chains]);
      return new Context(engine, id, size, model);
    });
  }

  /**
   * Reads the batch at once. All or nothing: after a rejection, memory is as it was.
   * A batch whose outputs would exceed 1 GiB is refused, with a pointer to `targets` and `top`.
   */
  async decode(batch: Batch, options?: JobOptions): Promise<Outputs> {
    const entries = entriesOf(batch);
    const foreign = entries.findIndex(({ patch }) => patch && patch.encoderId !== this.#model.vision?.encoderId);
    if (foreign >= 0) {
      const cause = this.#model.vision?.encoderId
        ? "another model has encoded"
        : "the model cannot take without the option images";
      throw new WeftError("invalid-batch", `entry ${foreign} is part of a picture, which ${cause}`);
    }
    const [words, vectors] = encode(entries);
    const job = { ...jobOptions(options), transfer: [words.buffer, vectors.buffer] };
    return new Outputs(entries, await this.#call("decode", [this.#id, entries.length, words, vectors], job));
  }

  /**
   * Runs a transcriber's encoder on what `model.spectrogram` gave, for all sequences to attend to. It first empties them,
   * and after a rejection the context has no audio.
   */
  async setAudio(spectrogram: Float32Array, options?: JobOptions): Promise<void> {
    const [frames, { name, metadata }] = [check.copyOf("spectrogram", spectrogram, Float32Array), this.#model.info];
    const size = 2 * AUDIO_KEYS * Number(metadata["whisper.mel_bins"]);
    if (!size) throw new WeftError("unsupported", `${name} is no transcriber, such as Whisper`);
    if (frames.length !== size) check.refuse("the length of model.spectrogram's result", `${size}`, frames.length);
    checkMagnitudes("spectrogram", frames);
    await this.#call("setAudio", [this.#id, frames], { ...jobOptions(options), transfer: [frames.buffer] });
  }

  /** null detaches. */
  async setSampler(seq: number, chain: readonly Sampler[] | null): Promise<void> {
    await this.#call("setSampler", [this.#id, check.integer("seq", seq), chain === null ? null : encodeChain(chain)]);
  }

  /**
   * Adds each vector to the residual stream after its layer, in the sequence's later entries. Like a sampler, steering
   * belongs to the sequence's id, and is neither copied nor saved. null detaches.
   */
  async setSteering(seq: number, vectors: readonly SteeringVector[] | null): Promise<void> {
    const steering = encodeSteering("vectors", vectors === null ? [] : vectors, this.#model.info);
    await this.#call("setSteering", [this.#id, check.integer("seq", seq), steering]);
  }

  /** Applies adapters from `model.loadAdapter` to the sequence's later entries, as steering is applied. null detaches. */
  async setAdapters(seq: number, adapters: readonly AdapterUse[] | null): Promise<void> {
    const uses = this.#model.adapters.encode("adapters", adapters === null ? [] : adapters);
    await this.#model.adapters.keepDuring(this.#call("setAdapters", [this.#id, check.integer("seq", seq), uses]));
  }

  /**
   * Applies the final norm and the vocabulary projection to hidden states, which lie end to end. Output `i` belongs to row
   * `i`. No sequence is touched.
   */
  async logitLens(hiddenStates: Float32Array, options?: LensOptions): Promise<Outputs> {
    const { top, targets, ...job } = jobOptions(options, ["top", "targets"]);
    const [rows, size] = [check.copyOf("hiddenStates", hiddenStates, Float32Array), this.#model.info.embeddingSize];
    const count = rows.length / size;
    if (!Number.isInteger(count) || count < 1 || count > MAX_LENS_ROWS) {
      check.refuseField(
        "hiddenStates",
        `has ${rows.length} numbers, which is not 1 to ${MAX_LENS_ROWS} rows of the model's embeddingSize, ${size}`,
      );
    }
    checkMagnitudes("hiddenStates", rows);
    const [batch, requests] = [
      new Batch(),
      { top: check.optionalInteger("top", top), targets, logits: !top && !targets },
    ];
    for (let row = 0; row < count; row++) batch.addVector(rows.subarray(row * size, (row + 1) * size), requests);
    const entries = entriesOf(batch);
    const [words, vectors] = encode(entries);
    return new Outputs(
      entries,
      await this.#call("logitLens", [this.#id, words, vectors], { ...job, transfer: [words.buffer, vectors.buffer] }),
    );
  }

  /** Chooses from a row that the caller has edited, as the chain would at the end of `seq` (default 0). */
  async sample(logits: Float32Array, chain: readonly Sampler[], seq = 0): Promise<number> {
    const row = check.copyOf("the logits", logits, Float32Array);
    return this.#call("sample", [this.#id, row, encodeChain(chain), check.integer("seq", seq)], {
      transfer: [row.buffer],
    });
  }

  async stats(): Promise<ContextStats> {
    return this.#call("stats", [this.#id]);
  }

  /** Frees the context's memory for other contexts. Pending calls reject with "disposed". Never rejects. */
  dispose(): Promise<void> {
    if (this.#disposal) return this.#disposal;
    this.#engine.cancel(new WeftError("disposed", "the context was disposed"), this.#id);
    this.#forget();
    return (this.#disposal = free(this.#engine, this.#id));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
