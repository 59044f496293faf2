import type { Piece } from "../sources/pieces.js";

export type Unlock = () => Promise<void>;

/** Folders of files that are written whole and never edited, which every platform's storage can offer. */
export interface Store {
  folders(): Promise<string[]>;
  create(folder: string): Promise<void>;
  /** Removes a folder, or one file of it. Does nothing if it is not there. */
  remove(folder: string, name?: string): Promise<void>;
  /** The sizes of a folder's files, by name. */
  sizes(folder: string): Promise<Map<string, number>>;
  read(folder: string, name: string): AsyncGenerator<Piece>;
  /** All or nothing. Fails if the folder has gone. */
  write(folder: string, name: string, bytes: Piece): Promise<void>;
  /** Gives nothing while another load, tab or process has the lock. The lock does not outlive its holder. */
  tryLock(folder: string): Promise<Unlock | undefined>;
}
