import { messageOf, WeftError } from "../errors.js";
import { chunksOf, type Piece, piecesOf } from "./pieces.js";

/** A Blob is streamed in slices, since some runtimes would make all of one that is in memory a single chunk. */
const SLICE_BYTES = 32 << 20;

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

/** Where a source points. A list has a GGUF file, or its parts. */
export type Location = URL | ModelFile[] | Folder;

/** Finds a source that is neither on the hub nor an absolute http address. */
export type Locate = (source: string | URL) => Promise<Location>;

export function blobFile(blob: Blob, otherwiseNamed = "the file"): ModelFile {
  const name = (blob as Partial<File>).name || otherwiseNamed;
  const fail = (cause: unknown): never => {
    throw new WeftError("invalid-argument", `cannot read ${name}: ${messageOf(cause)}`, { cause });
  };
  return {
    name,
    size: blob.size,
    stage: "load",
    async *read() {
      for (let start = 0; start < blob.size; start += SLICE_BYTES) {
        yield* piecesOf(chunksOf(blob.slice(start, start + SLICE_BYTES).stream(), (read) => read.catch(fail)));
      }
    },
  };
}
