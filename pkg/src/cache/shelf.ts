import { messageOf, WeftError } from "../errors.js";
import type { Piece } from "../sources/pieces.js";
import type { Address } from "./address.js";
import { foldersOf, inspect, type ModelRecord, newFolderName, partName, RECORD_NAME } from "./format.js";
import type { Store } from "./store.js";

/** Bytes that were stored, or should have been, cannot be had from the store. */
export class PartLost extends Error {}

/**
 * One source's folder in the store. Changes are made in order and never fail: the first that does not succeed sets
 * `failure` and clears the folder away, and later ones do nothing.
 */
export class Shelf {
  record: ModelRecord;
  /** The model was whole before this shelf was opened. */
  stored = false;
  failure?: WeftError;
  /** Nothing else may be read before this. */
  readonly opened: Promise<void>;
  #place?: { store: Store; folder: string };
  #created = false;
  #changes: Promise<void>;

  constructor(openStore: () => Promise<Store>, address: Address) {
    this.record = { version: 1, ...address, complete: false, files: [] };
    this.#changes = this.opened = this.#open(openStore, address).catch((cause: unknown) => {
      this.failure = new WeftError("unsupported", `there is nowhere to store models: ${messageOf(cause)}`, { cause });
    });
  }

  /** Takes the source's whole copy if there is one, or else starts afresh. Its other copies are cleared away. */
  async #open(openStore: () => Promise<Store>, { source, hubUrl }: Address): Promise<void> {
    const store = await openStore();
    for (const folder of await foldersOf(store, source)) {
      const contents = await inspect(store, folder);
      if (contents === "foreign" || (contents !== "damaged" && contents.record.hubUrl !== hubUrl)) continue;
      if (contents !== "damaged" && contents.whole && !this.stored) {
        [this.record, this.#place, this.stored] = [contents.record, { store, folder }, true];
      } else {
        // If another tab is still writing there, it goes on without the cache.
        await store.remove(folder).catch(() => {});
      }
    }
    this.#place ??= { store, folder: await newFolderName(source) };
  }

  writePart(file: number, offset: number, pieces: Piece[]): Promise<void> {
    return this.#change(async (store, folder) => {
      // The record goes first, so that no part is ever without one that lists it.
      if (offset === 0) await this.#writeRecord(store, folder);
      await store.write(folder, partName(file, offset), pieces);
    });
  }

  /** Reads the parts of a file that begin in [from, to). Throws `PartLost`. */
  async *readParts(file: number, from: number, to: number): AsyncGenerator<Piece> {
    for (let offset = from; offset < to;) {
      const start = offset;
      try {
        for await (const piece of this.#place!.store.read(this.#place!.folder, partName(file, start))) {
          offset += piece.length;
          yield piece;
        }
      } catch {
        throw new PartLost();
      }
      if (offset === start) throw new PartLost();
    }
  }

  markComplete(): Promise<void> {
    return this.#change((store, folder) => {
      this.record.complete = true;
      return this.#writeRecord(store, folder);
    });
  }

  /** Ends all writing, and removes what was written. */
  clear(reason: string): Promise<void> {
    return this.#change(() => Promise.reject(new Error(reason)));
  }

  async #writeRecord(store: Store, folder: string): Promise<void> {
    if (!this.#created) await store.create(folder);
    this.#created = true;
    await store.write(folder, RECORD_NAME, [new TextEncoder().encode(JSON.stringify(this.record))]);
  }

  #change(change: (store: Store, folder: string) => Promise<void>): Promise<void> {
    return (this.#changes = this.#changes.then(async () => {
      if (this.failure) return;
      const { store, folder } = this.#place!;
      try {
        await change(store, folder);
      } catch (cause) {
        this.failure = new WeftError("download-failed", `cannot store the model: ${messageOf(cause)}`, { cause });
        await store.remove(folder).catch(() => {});
      }
    }));
  }
}
