import type { Piece } from "../sources/pieces.js";

/** Folders of files that are written whole and never edited, which every platform's storage can offer. */
export interface Store {
  folders(): Promise<string[]>;
  create(folder: string): Promise<void>;
  /** Does nothing if there is no such folder. */
  remove(folder: string): Promise<void>;
  /** The sizes of a folder's files, by name. */
  sizes(folder: string): Promise<Map<string, number>>;
  read(folder: string, name: string): AsyncGenerator<Piece>;
  /** All or nothing. Fails if the folder has gone. */
  write(folder: string, name: string, pieces: Piece[]): Promise<void>;
}
