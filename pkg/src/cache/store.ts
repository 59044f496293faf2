// The storage beneath the cache, which each platform implements.

import type { Piece } from "../sources/bytes.js";

/** Never rejects. */
export type Unlock = () => Promise<void>;

/** There is no storage here at all, as on a page without HTTPS. Any other failure may hide stored models. */
export class NoStore extends Error {}

/** A write has failed for lack of space, and has changed nothing. */
export class StoreFull extends Error {
  constructor(what: string, cause: unknown) {
    super(`${what} is full; delete a stored model, or load with cache: false`, { cause });
  }
}

/** Folders of files that are written whole and never edited, which every platform's storage can offer. */
export interface Store {
  folders(): Promise<string[]>;
  create(folder: string): Promise<void>;
  /** Removes a folder, or one file of it. Does nothing if it is not there. */
  remove(folder: string, name?: string): Promise<void>;
  /** The sizes of a folder's files, by name. A folder that is not there has none. */
  sizes(folder: string): Promise<Map<string, number>>;
  read(folder: string, name: string): AsyncGenerator<Piece>;
  /** Resolves to the whole of a file, or to undefined if it is not there. */
  load(folder: string, name: string): Promise<Piece | undefined>;
  /** Writes a file atomically. Fails if the folder has been removed, and with `StoreFull`. */
  write(folder: string, name: string, bytes: Piece): Promise<void>;
  /** Resolves to undefined while another load, tab or process has the lock. A lock does not outlive its holder. */
  tryLock(folder: string): Promise<Unlock | undefined>;
}

/** Makes a change that can wait. It is left undone if someone else has the lock, or if it fails. */
export async function whileLocked(store: Store, folder: string, change: () => Promise<void>): Promise<void> {
  const ignore = () => undefined;
  const unlock = await store.tryLock(folder).catch(ignore);
  if (unlock) await change().finally(unlock).catch(ignore);
}
