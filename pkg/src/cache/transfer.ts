import { unlessAborted } from "../abort.js";
import { MissingFile } from "../sources/file.js";
import { bodyOf, type HttpOptions, request } from "../sources/http.js";
import { type Piece, skip } from "../sources/pieces.js";
import type { FileRecord } from "./format.js";
import type { Shelf } from "./shelf.js";

const PART_BYTES = 8 << 20;

export function validatorsOf({ headers }: Response): Pick<FileRecord, "etag" | "lastModified"> {
  return { etag: headers.get("etag") ?? undefined, lastModified: headers.get("last-modified") ?? undefined };
}

/**
 * The download of one file onto a shelf, which any number of readers follow. It goes only as far as the foremost
 * reader asks, and stops when the last one leaves. The last two parts stay in memory; a reader further back catches
 * up from the shelf.
 */
export class Transfer {
  /** All of the file has arrived. */
  finished = false;
  readonly #shelf: Shelf;
  readonly #file: number;
  readonly #controller = new AbortController();
  readonly #steps: AsyncGenerator<void>;
  /** The step that is under way, or that failed. */
  #step?: Promise<void>;
  #readers = 0;
  #received = 0;
  /** Pieces by offset. */
  readonly #recent = new Map<number, Piece>();
  readonly #partStarts = [0];

  constructor(shelf: Shelf, file: number, url: URL, { headers }: HttpOptions) {
    this.#shelf = shelf;
    this.#file = file;
    // One copy on the disk is enough.
    const cache = shelf.failure ? "default" : "no-store";
    this.#steps = this.#download(url, { headers, cache, signal: this.#controller.signal });
  }

  /** Its readers left before the end, so the next one must start another. */
  get abandoned(): boolean {
    return this.#controller.signal.aborted;
  }

  /** Throws `PartLost` if the reader falls behind and the shelf cannot help. */
  async *follow(signal: HttpOptions["signal"]): AsyncGenerator<Piece> {
    this.#readers++;
    try {
      for (let offset = 0; offset < this.#received || !this.finished;) {
        signal?.throwIfAborted();
        if (offset === this.#received) {
          await unlessAborted((this.#step ??= this.#steps.next().then(() => (this.#step = undefined))), signal);
          continue;
        }
        for await (const piece of this.#piecesAt(offset)) {
          offset += piece.length;
          yield piece;
        }
      }
    } finally {
      if (--this.#readers === 0) {
        this.#recent.clear();
        if (!this.finished) this.#controller.abort();
      }
    }
  }

  #piecesAt(offset: number): Iterable<Piece> | AsyncIterable<Piece> {
    const piece = this.#recent.get(offset);
    // The reader will give its piece's buffer away.
    if (piece) return [piece.slice()];
    const start = this.#partStarts.findLast((start) => start <= offset)!;
    return skip(this.#shelf.readParts(this.#file, start, offset + 1), offset - start);
  }

  /** Each step brings one more piece, or the end. */
  async *#download(url: URL, options: HttpOptions): AsyncGenerator<void> {
    const record = this.#shelf.record.files[this.#file];
    const response = await request(url, options).catch((error: unknown) => {
      if (error instanceof MissingFile) Object.assign(record, { missing: true, size: undefined });
      throw error;
    });
    Object.assign(record, validatorsOf(response));
    record.size ??= Number(response.headers.get("content-length")) || undefined;

    let part: Piece[] = [];
    let writing = Promise.resolve();
    for await (const piece of bodyOf(response, url)) {
      const start = this.#partStarts.at(-1)!;
      if (this.#received - start >= PART_BYTES) {
        await writing;
        for (const offset of this.#recent.keys()) if (offset < start) this.#recent.delete(offset);
        writing = this.#shelf.writePart(this.#file, start, part);
        this.#partStarts.push(this.#received);
        part = [];
      }
      part.push(piece);
      this.#recent.set(this.#received, piece);
      this.#received += piece.length;
      yield;
    }
    record.size = this.#received;
    await this.#shelf.writePart(this.#file, this.#partStarts.at(-1)!, part);
    this.finished = true;
  }
}
