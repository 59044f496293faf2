// A model's pictures: each is cut into tiles, encoded, and kept for the later turns of its conversation.

import { messageOf, WeftError } from "../shared/errors.js";
import { unlessAborted } from "../shared/job.js";
import type { GivenPicture } from "../shared/pictures.js";
import type * as protocol from "../shared/protocol.js";
import { FIRST_PATCH_WORD, MAX_PICTURE_BYTES } from "../shared/protocol.js";
import { Semaphore } from "../shared/queue.js";
import { joinWords } from "../shared/token-lists.js";
import type { JobOptions, Runtime } from "../shared/types.js";
import type { ModelClient } from "./model-client.js";
import type { EnginePlatform } from "./platform.js";

/** With the detail "auto", a picture should take about this long. */
const AUTO_SECONDS = 3;
/** Multiply-adds a second. The CPU's are fixed, so that the same machine always gives the same reply. */
const RATES = { relaxed: 30e9, simd128: 15e9, gpu: 300e9, softwareGpu: 1e9 };
/** "auto" leaves room for so many pictures in a context. */
const PICTURES_PER_CONTEXT = 4;
/** The pictures that are kept would fill so many contexts. */
const CONTEXTS_KEPT = 2;

/** All that a load has found out about a model's image encoder. */
export interface VisionFacts extends protocol.EncoderFacts, protocol.ProcessorFacts {
  /** What a picture worker makes its processor from. */
  settings: string;
}

/** A picture whose entries are known. It has either its vectors, or the tiles that they are to be made from. */
export interface PreparedPicture {
  key: string;
  words: Uint32Array;
  tiles: protocol.Tile[];
  encoded?: protocol.ImageEntries;
}

function rateOf({ backend, simd, threads, gpu }: Runtime, workPerToken: number): number {
  if (backend === "cpu") return RATES[simd] * threads;
  if (gpu?.race) return gpu.race.prompt.webgpu * workPerToken;
  return gpu?.tuning === "skipped" ? RATES.softwareGpu : RATES.gpu;
}

const vectorCount = (tiles: protocol.Tile[]) => tiles.reduce((count, [, , rows, columns]) => count + rows * columns, 0);

export class Vision {
  /** By the key of their content, the least recently used first. */
  readonly #kept = new Map<string, protocol.ImageEntries>();
  /** One picture is encoded at a time. That bounds the memory, and spares the same picture in two requests a second run. */
  readonly #turns = new Semaphore(1);
  readonly #allowance: protocol.PictureRequest["allowance"];

  constructor(
    readonly engine: ModelClient,
    readonly facts: VisionFacts,
    readonly encoderId: string,
    readonly contextSize: number,
    readonly fetchPicture: EnginePlatform["fetchPicture"],
  ) {
    const [patch, pair, projector, text] = facts.work;
    const [work, vectors] = [AUTO_SECONDS * rateOf(engine.runtime, text), contextSize / PICTURES_PER_CONTEXT];
    this.#allowance = { work, vectors, costs: [patch, pair, projector + text] };
  }

  /** The engine's `Pictures`, for a chat whose pictures take so many entries each. */
  inChat(lengths: number[]): object {
    return { placeholder: this.facts.placeholder, margin: this.facts.margin, lengths };
  }

  /** Decodes and cuts a picture, unless it has been encoded before. */
  async prepare({ path, source: given, detail }: GivenPicture, signal?: AbortSignal): Promise<PreparedPicture> {
    try {
      const source = await this.#opened(await given, signal);
      // A copy, since other calls may drop pictures meanwhile.
      const kept = new Map(this.#kept);
      const request = { source, detail, allowance: this.#allowance, known: [...kept.keys()] };
      const { key, parts } = await this.engine.use(
        (client) => client.cutPicture(this.facts.settings, request, signal),
        signal,
      );
      const encoded = kept.get(key);
      if (encoded) return { key, words: encoded.words, tiles: [], encoded };
      const words = parts.map(async (part) => {
        if (typeof part === "string") return this.engine.preprocess("tokenize", [part, false, true], signal);
        const [, , rows, columns] = part;
        return Array.from(
          { length: rows * columns },
          (_, at) => FIRST_PATCH_WORD + (Math.floor(at / columns) << 15) + (at % columns),
        );
      });
      return {
        key,
        words: joinWords(await Promise.all(words)),
        tiles: parts.filter((part) => typeof part !== "string"),
      };
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof WeftError) || error.code === "disposed") throw error;
      throw new WeftError(error.code, `${path}: ${error.message}`, { cause: error, param: path });
    }
  }

  /** Gives each picture its vectors. Progress counts those of the pictures that were not kept. */
  async encode(pictures: PreparedPicture[], { signal, onProgress }: JobOptions): Promise<protocol.ImageEntries[]> {
    const total = vectorCount(pictures.flatMap(({ tiles }) => tiles));
    const [images, levels] = [[] as protocol.ImageEntries[], Float32Array.from(this.facts.levels)];
    let before = 0;

    const encodeTiles = async ({ words, tiles }: PreparedPicture): Promise<protocol.ImageEntries> => {
      const { vectorSize } = this.facts;
      const vectors = new Float32Array(vectorCount(tiles) * vectorSize);
      for (const [index, tile] of tiles.entries()) {
        const first = vectorCount(tiles.slice(0, index));
        const report: JobOptions["onProgress"] = ({ done }) =>
          onProgress?.({ stage: "encode", done: before + first + done, total });
        const options = { signal, onProgress: report, transfer: [tile[0].buffer] };
        vectors.set(await this.engine.call("encodeTile", [tile, levels, vectorSize], options), first * vectorSize);
      }
      return { length: words.length, encoderId: this.encoderId, words, vectors };
    };

    for (const picture of pictures) {
      const { key, encoded, tiles } = picture;
      const inTurn = async () => {
        signal?.throwIfAborted();
        // The same picture may have been encoded since it was prepared, for this request or another.
        const meanwhile = this.#kept.get(key);
        if (meanwhile)
          await Promise.resolve(onProgress?.({ stage: "encode", done: before + vectorCount(tiles), total }));
        return this.#keep(key, meanwhile ?? (await encodeTiles(picture)));
      };
      images.push(encoded ? this.#keep(key, encoded) : await unlessAborted(this.#turns.run(inTurn), signal));
      before += vectorCount(tiles);
    }
    return images;
  }

  #keep(key: string, image: protocol.ImageEntries): protocol.ImageEntries {
    this.#kept.delete(key);
    let entries = [...this.#kept.values(), image].reduce((count, { length }) => count + length, 0);
    for (const [oldest, { length }] of this.#kept) {
      if (entries <= CONTEXTS_KEPT * this.contextSize) break;
      this.#kept.delete(oldest);
      entries -= length;
    }
    this.#kept.set(key, image);
    return image;
  }

  async #opened(given: Blob | protocol.PictureSource, signal?: AbortSignal): Promise<protocol.PictureSource> {
    const source = typeof given === "string" && !/^\s*data:/i.test(given) ? await this.#fetched(given, signal) : given;
    const bytes = typeof source === "string" ? 0.75 * source.length : source instanceof Blob ? source.size : 0;
    if (bytes > MAX_PICTURE_BYTES) {
      throw new WeftError("invalid-argument", `the file is over the limit of ${MAX_PICTURE_BYTES >> 20} MiB`);
    }
    if (!(source instanceof Blob)) return source;
    return unlessAborted(source.arrayBuffer(), signal).catch((cause: unknown) => {
      throw new WeftError("invalid-argument", `the file cannot be read: ${messageOf(cause)}`, { cause });
    });
  }

  #fetched(source: string, signal?: AbortSignal): Promise<Blob> {
    if (!this.fetchPicture) {
      throw new WeftError(
        "unsupported",
        "in Node a picture's URL must be a data: URL, so read the file and send its bytes",
      );
    }
    if (!/^\s*(blob|https?):/i.test(source)) {
      throw new WeftError("invalid-argument", "a picture's URL must start with data:, blob:, http: or https:");
    }
    const { disposal } = this.engine;
    const either = AbortSignal.any(signal ? [signal, disposal] : [disposal]);
    return this.fetchPicture(source, either).catch((cause: unknown) => {
      disposal.throwIfAborted();
      throw new WeftError("download-failed", `cannot fetch the picture: ${messageOf(cause)}`, { cause });
    });
  }
}
