// The public `Batch`, and the form in which its entries go to the engine.

import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { FIRST_PATCH_WORD, type ImageEntries } from "../shared/protocol.js";
import type { EncodedImage } from "../shared/types.js";
import { type OutputRequests, readRequests, type Request, REQUEST_OPTIONS } from "./output-kinds.js";
import { defaultVectorSize } from "./vector-size.js";

export interface Placement {
  /** Default: the sequence's next. An empty sequence may start anywhere; after that, each is the last plus one. */
  pos?: number;
  /** Default 0. Several ids share the entry, and must have the same history. */
  seq?: number | readonly number[];
}

/** Where one entry goes, and what it asks for. */
export interface EntryOptions extends Placement, OutputRequests {}

/** Where a run of entries starts, and which of them ask for `logits`. */
export interface RunOptions extends Placement {
  /** Default "last". */
  logits?: "last" | "all" | "none";
}

export interface VectorRunOptions extends RunOptions {
  /**
   * The numbers in each vector. It may be left out for what `tokenEmbeddings` returned, and as long as all loaded models
   * have the same `embeddingSize`.
   */
  size?: number;
}

/** @internal */
export interface Entry {
  /** A token, or the batch's own copy of a vector. */
  readonly input: number | Float32Array;
  /** For the vector of a picture: its word in `ImageEntries`, and the encoder that made it. */
  readonly patch?: { word: number; encoderId: string };
  readonly pos: number | undefined;
  readonly seq: Uint32Array;
  readonly requests: readonly Request[];
}

const CODE = "invalid-batch";
const RUN_OPTIONS = ["pos", "seq", "logits"] as const;
const ENTRY_OPTIONS = ["pos", "seq", ...REQUEST_OPTIONS] as const;

function placement({ pos, seq = 0 }: Placement): Pick<Entry, "pos" | "seq"> {
  return {
    pos: pos === undefined ? undefined : check.integer("pos", pos, 0, CODE),
    seq: check.isList(seq) ? check.integers("seq", seq, CODE) : Uint32Array.of(check.integer("seq", seq, 0, CODE)),
  };
}

/** @internal The class sets this, so that it shows its users no such member. */
export let entriesOf: (batch: Batch) => readonly Entry[];

/** Tokens, vectors or pictures to decode, each with its own place and its own requests. It can be cleared and filled again. */
export class Batch {
  readonly [Symbol.toStringTag] = "Batch";
  #entries: Entry[] = [];

  constructor(...none: never[]) {
    check.noArguments("new Batch()", none, "Batch.from(tokens)");
  }

  /** A batch of one run of tokens. */
  static from(tokens: ArrayLike<number>, options?: RunOptions): Batch {
    const batch = new Batch();
    batch.addAll(tokens, options);
    return batch;
  }

  /** The number of entries. */
  get length(): number {
    return this.#entries.length;
  }

  /** Appends a token, and returns its index in the batch. */
  add(token: number, options?: EntryOptions): number {
    return this.#addEntry(check.integer("the token", token, 0, CODE), options);
  }

  /** Appends a run of tokens, and returns the index of the last. */
  addAll(tokens: ArrayLike<number>, options?: RunOptions): number {
    const run = check.options(options, RUN_OPTIONS, CODE);
    return this.#addRun(check.integers("tokens", tokens, CODE), run);
  }

  /** Appends a copy of `model.info.embeddingSize` numbers in place of a token, and returns its index in the batch. */
  addVector(vector: Float32Array, options?: EntryOptions): number {
    const copy = check.copyOf("the vector", vector, Float32Array, CODE);
    if (copy.length === 0) throw new WeftError(CODE, "the vector is empty; it must have the model's embeddingSize");
    return this.#addEntry(copy, options);
  }

  /** Appends a run of vectors, which lie end to end as `tokenEmbeddings` gives them. Returns the index of the last. */
  addVectors(vectors: Float32Array, options?: VectorRunOptions): number {
    const { size: stated, ...run } = check.options(options, [...RUN_OPTIONS, "size"], CODE);
    const copy = check.copyOf("the vectors", vectors, Float32Array, CODE);
    const size = stated === undefined ? defaultVectorSize(vectors) : check.integer("size", stated, 1, CODE);
    if (copy.length % size !== 0) {
      throw new WeftError(
        CODE,
        `${copy.length} numbers are no whole number of vectors with an embeddingSize of ${size}`,
      );
    }
    const rows = Array.from({ length: copy.length / size }, (_, row) => copy.subarray(row * size, (row + 1) * size));
    return this.#addRun(rows, run);
  }

  /** Appends a picture from `model.encodeImage`, with its marker tokens. Returns the index of the last entry. */
  addImage(image: EncodedImage, options?: RunOptions): number {
    const run = check.options(options, RUN_OPTIONS, CODE);
    const { encoderId, words, vectors } = (image ?? {}) as ImageEntries;
    const isImage = typeof encoderId === "string" && check.classOf(words) === "Uint32Array";
    const size = isImage ? vectors?.length / words.filter((word) => word >= FIRST_PATCH_WORD).length : NaN;
    if (!Number.isInteger(size) || size === 0)
      check.refuse("the image", "what model.encodeImage has returned", image, CODE);
    const copy = check.copyOf("the image's vectors", vectors, Float32Array, CODE);
    let end = 0;
    const inputs = Array.from(words, (word) => (word < FIRST_PATCH_WORD ? word : copy.subarray(end, (end += size))));
    return this.#addRun(inputs, run, (index) =>
      words[index] < FIRST_PATCH_WORD ? undefined : { word: words[index], encoderId },
    );
  }

  clear(): void {
    this.#entries = [];
  }

  #addEntry(input: Entry["input"], options?: EntryOptions): number {
    const given = check.options(options, ENTRY_OPTIONS, CODE);
    return this.#entries.push({ input, ...placement(given), requests: readRequests(given) }) - 1;
  }

  #addRun(inputs: ArrayLike<Entry["input"]>, options: RunOptions, patchAt?: (index: number) => Entry["patch"]): number {
    const flagged = check.oneOf("logits", options.logits, ["last", "all", "none"], CODE);
    const firstFlagged = { last: inputs.length - 1, all: 0, none: inputs.length }[flagged];
    const { pos, seq } = placement(options);
    const [logits, nothing] = [readRequests({ logits: true }), []];
    for (let index = 0; index < inputs.length; index++) {
      const requests = index >= firstFlagged ? logits : nothing;
      this.#entries.push({
        input: inputs[index],
        patch: patchAt?.(index),
        pos: index === 0 ? pos : undefined,
        seq,
        requests,
      });
    }
    return this.length - 1;
  }

  static {
    entriesOf = (batch) =>
      batch instanceof Batch ? batch.#entries.slice() : check.refuse("the batch", "a Batch", batch);
  }
}

function sum<T>(items: readonly T[], size: (item: T) => number): number {
  return items.reduce((total, item) => total + size(item), 0);
}

/** @internal Writes entries as `Batch::read` in `src/batch/entries.rs` takes them: words, and all vectors end to end. */
export function encode(entries: readonly Entry[]): [Uint32Array<ArrayBuffer>, Float32Array<ArrayBuffer>] {
  const HEADER_WORDS = 5;
  const requestCount = ({ requests }: Entry) => sum(requests, ({ args }) => args.length);
  const vectorSize = ({ input }: Entry) => (typeof input === "number" ? 0 : input.length);
  const words = new Uint32Array(sum(entries, (entry) => HEADER_WORDS + entry.seq.length + 2 * requestCount(entry)));
  const vectors = new Float32Array(sum(entries, vectorSize));
  let [at, vectorAt] = [0, 0];
  for (const entry of entries) {
    const { input, patch, pos = -1, seq, requests } = entry;
    words.set(
      [typeof input === "number" ? input : (patch?.word ?? 0), vectorSize(entry), pos, seq.length, requestCount(entry)],
      at,
    );
    words.set(seq, at + HEADER_WORDS);
    at += HEADER_WORDS + seq.length;
    for (const { code, args } of requests) {
      for (let index = 0; index < args.length; index++) [words[at++], words[at++]] = [code, args[index]];
    }
    if (typeof input !== "number") vectors.set(input, vectorAt);
    vectorAt += vectorSize(entry);
  }
  return [words, vectors];
}
