// Changes one model's folder in the store.

import { digest } from "../shared/bytes.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { Piece } from "../sources/bytes.js";
import {
  type FileRecord,
  type FolderContents,
  type ModelRecord,
  partName,
  readChecked,
  removeAllBut,
  removeFolder,
  writeRecord,
} from "./format.js";
import { type Store, StoreFull, type Unlock } from "./store.js";

const PART_BYTES = 8 << 20;
/** A slow download stores smaller parts, after waiting this long. Each then adds an eighth at least, so they stay few. */
const PART_DELAY_MS = 900;
const LEAST_SHARE_OF_PART = 1 / 8;

/**
 * Holds the folder's lock. Changes are queued and never reject. The first that goes wrong sets `failure`, and the load goes
 * on without storing. What is stored by then stays for a later load, unless it has filled the store.
 */
export class FolderWriter {
  readonly record: ModelRecord;
  /** Whether the folder had a record that could not be read. */
  readonly lost: boolean;
  /** The length of each file by its id, including the parts that are queued but not yet written. */
  readonly #lengths: Map<string, number>;
  failure?: WeftError;
  readonly #store: Store;
  readonly #folder: string;
  /** The files of the whole version, as named by the record that was last written to the store. */
  #saved: FileRecord[];
  /** Whether the folder had no parts before, and the names of those that this writer has begun to add. */
  readonly #wasEmpty: boolean;
  readonly #added: string[] = [];
  #unlock?: Unlock;
  #changes = Promise.resolve();
  #closed = false;

  constructor(
    store: Store,
    folder: string,
    contents: Pick<FolderContents, "record" | "lengths"> & { lost?: boolean },
    unlock: Unlock,
  ) {
    this.#store = store;
    this.#folder = folder;
    this.record = contents.record;
    this.lost = contents.lost ?? false;
    this.#saved = contents.record.files;
    this.#lengths = contents.lengths;
    this.#wasEmpty = contents.lengths.size === 0;
    this.#unlock = unlock;
    void this.#change(() => store.create(folder));
  }

  lengthOf(file: FileRecord): number {
    return this.failure && !this.#saved.includes(file) ? 0 : (this.#lengths.get(file.id) ?? 0);
  }

  /** Resolves when the changes so far have been made, or have failed. */
  get settled(): Promise<void> {
    return this.#changes;
  }

  /** Yields as much of the file as is stored. */
  read(file: FileRecord): AsyncGenerator<Piece> {
    return readChecked(this.#store, this.#folder, file, this.lengthOf(file));
  }

  /** Passes chunks on, and appends them to the file. What has arrived is stored, even if the download then fails. */
  async *append(file: FileRecord, chunks: AsyncIterable<Piece>): AsyncGenerator<Piece> {
    let [part, filled] = [undefined as Piece | undefined, 0];
    let writing = Promise.resolve();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const write = () => {
      if (filled === 0) return;
      const [offset, bytes] = [this.lengthOf(file), part!.subarray(0, filled)];
      this.#lengths.set(file.id, offset + filled);
      clearTimeout(timer);
      [part, filled, timer] = [undefined, 0, undefined];
      writing = this.#change(async () => {
        (file.parts ??= {})[offset] = await digest(bytes);
        // The record goes first, since a part is of no use without its digest and its file's validators.
        await this.#saveRecord();
        this.#added.push(partName(file, offset));
        await this.#store.write(this.#folder, partName(file, offset), bytes);
      });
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
        if (filled > LEAST_SHARE_OF_PART * this.lengthOf(file)) timer ??= setTimeout(write, PART_DELAY_MS);
        yield chunk;
      }
    } finally {
      await writing.then(write);
    }
  }

  /** Saves the record, once the size of a file is known. */
  save(): void {
    void this.#change(() => this.#saveRecord());
  }

  /** Changes the record, and then removes the parts of the files that it no longer names. */
  update(fields: Partial<ModelRecord>): void {
    Object.assign(this.record, fields);
    void this.#change(async () => {
      await this.#saveRecord();
      await removeAllBut(this.#store, this.#folder, [...this.#saved, ...this.record.files, ...this.record.pending]);
    });
  }

  /** Removes a file's parts. The record goes on naming it, so a later load knows what it lacks. */
  discard({ id }: FileRecord): void {
    this.#lengths.set(id, 0);
    const { files, pending } = this.record;
    void this.#change(() =>
      removeAllBut(
        this.#store,
        this.#folder,
        [...files, ...pending].filter((file) => file.id !== id),
      ),
    );
  }

  remove(): void {
    void this.#change(() => removeFolder(this.#store, this.#folder));
  }

  /** Finishes the changes that were asked for, ignores later ones, and lets the next load have the folder. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#changes;
    await this.#release();
  }

  async #saveRecord(): Promise<void> {
    const { files } = this.record;
    await writeRecord(this.#store, this.#folder, this.record);
    this.#saved = files;
  }

  /** Gives back the space that this writer took for a version that can never be whole. */
  async #takeBack(): Promise<void> {
    const isSaved = (name: string) => this.#saved.some(({ id }) => name.startsWith(`${id}.`));
    if (this.#wasEmpty && this.#saved.length === 0) return removeFolder(this.#store, this.#folder);
    for (const name of this.#added.reverse()) if (!isSaved(name)) await this.#store.remove(this.#folder, name);
  }

  async #release(): Promise<void> {
    const unlocked = this.#unlock?.();
    this.#unlock = undefined;
    await unlocked;
  }

  #change(change: () => Promise<void>): Promise<void> {
    if (this.#closed) return this.#changes;
    return (this.#changes = this.#changes.then(async () => {
      try {
        if (!this.failure) await change();
      } catch (cause) {
        const reason = cause instanceof StoreFull ? cause.message : messageOf(cause);
        this.failure = new WeftError("download-failed", `cannot store the model: ${reason}`, { cause });
        if (cause instanceof StoreFull) await this.#takeBack().catch(() => {});
        await this.#release();
      }
    }));
  }
}
