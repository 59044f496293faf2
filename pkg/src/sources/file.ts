import { messageOf, WeftError } from "../errors.js";

/** Bytes that own their whole buffer, which can therefore move to the worker. */
export type Piece = Uint8Array<ArrayBuffer>;

export const PIECE_BYTES = 4 << 20;

export interface ModelFile {
  readonly name: string;
  /** Where it is known before reading. */
  readonly size?: number;
  readonly stage: "download" | "load";
  /** Reads from the start. Throws `MissingFile` if there is no such file. */
  read(): AsyncGenerator<Piece>;
}

export class MissingFile extends WeftError {}

export interface Folder {
  readonly name: string;
  /** Absent where a folder cannot be listed, as on a plain web server. */
  readonly names?: readonly string[];
  /** The safetensors file that the source pointed to, if any. */
  readonly named?: string;
  file(name: string): ModelFile;
}

/** Where a source points. */
export type Location = URL | ModelFile | Folder;

export function blobFile(blob: Blob): ModelFile {
  const name = (blob as Partial<File>).name ?? "the file";
  const piece = async (start: number) => {
    try {
      return new Uint8Array(await blob.slice(start, start + PIECE_BYTES).arrayBuffer());
    } catch (cause) {
      throw new WeftError("invalid-argument", `cannot read ${name}: ${messageOf(cause)}`, { cause });
    }
  };
  return {
    name,
    size: blob.size,
    stage: "load",
    async *read() {
      for (let start = 0; start < blob.size; start += PIECE_BYTES) yield piece(start);
    },
  };
}

/** Of a chosen folder's files, those nearest its top count: deeper ones are exports and training leftovers. */
export function blobFolder(blobs: readonly Blob[]): Folder {
  const path = (blob: Partial<File>) => (blob.webkitRelativePath || (blob.name ?? "")).split("/");
  const deepestFirst = [...blobs].sort((a, b) => path(b).length - path(a).length);
  const files = new Map(deepestFirst.map((blob) => [path(blob).at(-1)!, blobFile(blob)]));
  return {
    name: path(blobs[0]).at(-2) ?? "the chosen files",
    names: [...files.keys()],
    file: (name) => files.get(name)!,
  };
}
