import { messageOf, WeftError } from "../errors.js";
import type { Piece } from "../sources/pieces.js";
import { StartOver } from "../sources/retry.js";
import { type Contents, type FileRecord, type ModelRecord, partName, RECORD_NAME } from "./format.js";
import type { Store, Unlock } from "./store.js";

const PART_BYTES = 8 << 20;

/**
 * One model's folder. Changes are made in order and never fail: the first that goes wrong sets `failure` and removes
 * the folder, and the load goes on without it.
 */
export class Shelf {
  readonly record: ModelRecord;
  /** By id. Counts the parts that are still to be written. */
  readonly #lengths: Map<string, number>;
  failure?: WeftError;
  readonly #store: Store;
  readonly #folder: string;
  #unlock?: Unlock;
  #changes = Promise.resolve();
  #closed = false;

  constructor(store: Store, folder: string, contents: Pick<Contents, "record" | "lengths">, unlock?: Unlock) {
    this.#store = store;
    this.#folder = folder;
    this.record = contents.record;
    this.#lengths = contents.lengths;
    this.#unlock = unlock;
  }

  lengthOf({ id }: FileRecord): number {
    return this.failure ? 0 : (this.#lengths.get(id) ?? 0);
  }

  /** Resolves when the changes so far have been made, or have failed. */
  get settled(): Promise<void> {
    return this.#changes;
  }

  /** As much of the file as there is. */
  async *read(file: FileRecord): AsyncGenerator<Piece> {
    const length = this.lengthOf(file);
    try {
      for (let offset = 0; offset < length;) {
        const start = offset;
        for await (const piece of this.#store.read(this.#folder, partName(file, start))) {
          offset += piece.length;
          yield piece;
        }
        if (offset === start || offset > length) throw new Error("a part has changed");
      }
    } catch (cause) {
      throw new StartOver(`cannot read the stored ${file.path}: ${messageOf(cause)}`, { cause, stale: file.path });
    }
  }

  /** Passes chunks on, and adds them to the file. However they end, what has arrived is stored. */
  async *append(file: FileRecord, chunks: AsyncIterable<Piece>): AsyncGenerator<Piece> {
    let [part, filled] = [undefined as Piece | undefined, 0];
    let writing = Promise.resolve();
    const write = () => {
      const [offset, bytes] = [this.lengthOf(file), part!.subarray(0, filled)];
      this.#lengths.set(file.id, offset + filled);
      [part, filled] = [undefined, 0];
      // The record goes first, since a part is of no use without its file's validators.
      if (offset === 0) this.#saveRecord();
      writing = this.#change(() => this.#store.write(this.#folder, partName(file, offset), bytes));
    };
    try {
      for await (const chunk of chunks) {
        for (let taken = 0; taken < chunk.length && !this.failure;) {
          const bytes = chunk.subarray(taken, taken + PART_BYTES - filled);
          (part ??= new Uint8Array(PART_BYTES)).set(bytes, filled);
          taken += bytes.length;
          filled += bytes.length;
          if (filled === PART_BYTES) await writing.then(write);
        }
        yield chunk;
      }
    } finally {
      if (filled > 0) await writing.then(write);
    }
  }

  #saveRecord(): void {
    const bytes = new TextEncoder().encode(JSON.stringify(this.record));
    void this.#change(() => this.#store.write(this.#folder, RECORD_NAME, bytes));
  }

  /** Records `files` as the model's, and removes the parts of all others. */
  keepOnly(files: FileRecord[], { create = false } = {}): void {
    const ids = new Set(files.map(({ id }) => id));
    this.record.files = files;
    void this.#change(async () => {
      if (create) await this.#store.create(this.#folder);
      for (const name of (await this.#store.sizes(this.#folder)).keys()) {
        if (name !== RECORD_NAME && !ids.has(name.split(".")[0])) await this.#store.remove(this.#folder, name);
      }
    });
    this.#saveRecord();
  }

  remove(): void {
    void this.#change(() => this.#store.remove(this.#folder));
  }

  /** Finishes the changes that were asked for, ignores later ones, and lets the next load have the folder. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#changes;
    await this.#release();
  }

  async #release(): Promise<void> {
    const unlocked = this.#unlock?.();
    this.#unlock = undefined;
    await unlocked?.catch(() => {});
  }

  #change(change: () => Promise<void>): Promise<void> {
    if (this.#closed) return this.#changes;
    return (this.#changes = this.#changes.then(async () => {
      try {
        if (!this.failure) await change();
      } catch (cause) {
        this.failure = new WeftError("download-failed", `cannot store the model: ${messageOf(cause)}`, { cause });
        await this.#store.remove(this.#folder).catch(() => {});
        await this.#release();
      }
    }));
  }
}
