import type { ModelFile } from "./file.js";
import type { Piece } from "./pieces.js";
import { StartOver } from "./retry.js";

/** More than the header of any shard with up to 500 tensors. */
const REMEMBERED_BYTES = 1 << 16;

/** A file's pieces, of which the first few can be looked at and then still be read. */
export class Reader {
  #seen: Piece[] = [];
  #rest: AsyncGenerator<Piece>;
  #closed = false;
  /** How the file began before it was let go. */
  #earlier?: Piece;

  constructor(readonly file: ModelFile) {
    this.#rest = file.read();
  }

  /** The first `length` bytes, or as many as there are. */
  async peek(length: number): Promise<Piece> {
    let available = this.#seen.reduce((total, piece) => total + piece.length, 0);
    while (available < length) {
      const next = await this.#rest.next();
      if (next.done) break;
      this.#seen.push(next.value);
      available += next.value.length;
    }
    const start = new Uint8Array(Math.min(length, available));
    let at = 0;
    for (const piece of this.#seen) {
      start.set(piece.subarray(0, start.length - at), at);
      at = Math.min(start.length, at + piece.length);
    }
    return start;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Piece> {
    if (this.#earlier) {
      const start = await this.peek(this.#earlier.length);
      // A server without validators cannot say that the header which the engine has read is of another file.
      if (this.#earlier.some((byte, index) => byte !== start[index])) {
        throw new StartOver(`${this.file.name} changed while it was being read`, { stale: this.file.origin?.path });
      }
    }
    yield* this.#seen.splice(0);
    yield* this.#rest;
  }

  /** Lets go of the file until it is next read, from its start. */
  async rewind(): Promise<void> {
    await this.#rest.return(undefined);
    this.#earlier = this.#seen.at(0)?.slice(0, REMEMBERED_BYTES);
    this.#seen = [];
    if (!this.#closed) this.#rest = this.file.read();
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.rewind();
  }
}
