// The chunks of a stream, between their arrival and their reader.

import { WeftError } from "../shared/errors.js";
import { Queue } from "../shared/queue.js";

export class ChunkQueue<T> {
  #chunks = new Queue<T>();
  /** The reads that wait for a chunk or the end. */
  readonly #reads = new Queue<() => void>();
  /** Set once no more chunks will come. */
  #ending?: Promise<unknown>;

  push(chunk: T): void {
    this.#chunks.push(chunk);
    this.#reads.shift()?.();
  }

  /** The stream ends when `work` settles. If that rejects, so does the read after the last chunk. */
  endWith(work: Promise<unknown>): void {
    const end = () => {
      this.#ending ??= work;
      while (this.#reads.length > 0) this.#reads.shift()!();
    };
    work.then(end, end);
  }

  /** `stop` is called if the reader leaves early. */
  readOnce(signal: AbortSignal | undefined, stop: () => void): AsyncIterable<T> {
    let isRead = false;
    const iterator: AsyncIterator<T> = {
      next: async () => {
        while (this.#chunks.length === 0 && !this.#ending) await new Promise<void>((wake) => this.#reads.push(wake));
        if (this.#chunks.length === 0) return this.#ending!.then(() => ({ done: true, value: undefined }));
        // An abort must also stop a slow reader, which may still have chunks to read when the worker is long done.
        signal?.throwIfAborted();
        return { done: false, value: this.#chunks.shift()! };
      },
      return: () => {
        [this.#chunks, this.#ending] = [new Queue(), Promise.resolve()];
        stop();
        return Promise.resolve({ done: true, value: undefined });
      },
    };
    return {
      [Symbol.asyncIterator]() {
        if (isRead) throw new WeftError("invalid-state", "a stream can be read only once");
        isRead = true;
        return iterator;
      },
    };
  }
}
