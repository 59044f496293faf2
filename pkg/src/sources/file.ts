// What every kind of source comes down to: files and folders, the ways in which reading them fails, and a reader.

import { WeftError, type WeftErrorCode } from "../shared/errors.js";
import { concatenate } from "../shared/bytes.js";
import { type Piece } from "./bytes.js";
import type { Likeness, Version } from "./version.js";

/**
 * The original of a file, on a server or a disk, where it may be replaced at any time. Both methods throw `MissingFile`
 * or `Refused` if it is gone.
 */
export interface Upstream {
  /** The path that identifies the file among its model's files. */
  readonly path: string;
  /** Absent until the file has been opened. */
  readonly version?: Version;
  /** Resolves if the file exists. */
  find(): Promise<unknown>;
  /** Compares the file as it is now with a version that was read earlier. */
  compare(known: Version): Promise<Likeness>;
}

export interface ModelFile {
  readonly name: string;
  /** The size in bytes, if it is known before the file is read. */
  readonly size?: number;
  /** The stage under which progress on this file is reported. */
  readonly stage: "download" | "load";
  /** A Blob has no upstream, because a Blob whose file has changed can no longer be read at all. */
  readonly upstream?: Upstream;
  /** For a GGUF file whose folder can be listed: that folder, and the file's name in it. */
  readonly place?: () => Promise<[folder: Folder, name: string]>;
  /** Reads from the start. Throws `MissingFile` if there is no such file. */
  read(): AsyncGenerator<Piece>;
}

/** The source says plainly that it has no such file: status 404, or ENOENT. */
export class MissingFile extends WeftError {}

/** The server sent a 403 or a web page, which is also how S3 and the hosts of single-page apps say "not found". */
export class Refused extends WeftError {}

/** What was read so far cannot be trusted or continued, but the whole load may succeed if it starts over. */
export class StartOver extends WeftError {
  /** The path of a file whose bytes must not be used again. */
  readonly stale?: string;

  constructor(
    message: string,
    { stale, code = "download-failed", ...options }: ErrorOptions & { stale?: string; code?: WeftErrorCode } = {},
  ) {
    super(code, message, options);
    this.stale = stale;
  }
}

/** Gives a file its `place`. */
export function placed(file: ModelFile, place: ModelFile["place"]): ModelFile {
  return Object.assign(file, { place });
}

export interface Folder {
  readonly name: string;
  /** The names of its files. Absent where a folder cannot be listed, as on a plain web server. */
  readonly names?: readonly string[];
  /** The safetensors file that the source pointed to, if any. */
  readonly named?: string;
  file(name: string): ModelFile;
}

/** Whether a folder's listing has a file. Returns undefined if only a request for the file would tell. */
export function lists({ names }: Folder, name: string): boolean | undefined {
  if (names?.includes(name)) return true;
  // A listing may name a subfolder, and not its files.
  return names && !names.some((listed) => name.startsWith(`${listed}/`)) ? false : undefined;
}

/** Where a source points: an address that is still to be examined, a GGUF file or its parts, or a folder. */
export type SourceLocation = URL | ModelFile[] | Folder;

/** The platform's way to find a source that is neither on the hub nor an absolute http(s) address. */
export type Locate = (source: string | URL) => Promise<SourceLocation>;

/** How much of a file's start is compared after a rewind. This covers the header of a shard with 500 tensors. */
const REMEMBERED_BYTES = 1 << 16;

/** Reads a file piece by piece. Its header can be peeked at first, and is then still part of what is read. */
export class PeekableReader {
  #seen: Piece[] = [];
  #rest: AsyncGenerator<Piece>;
  #closed = false;
  /** The file's first bytes as they were before the last rewind. */
  #earlier?: Piece;

  constructor(readonly file: ModelFile) {
    this.#rest = file.read();
  }

  /** Returns a copy of the first `length` bytes, or of the whole file if it is shorter. */
  async peek(length: number): Promise<Piece> {
    let available = this.#seen.reduce((total, piece) => total + piece.length, 0);
    while (available < length) {
      const next = await this.#rest.next();
      if (next.done) break;
      this.#seen.push(next.value);
      available += next.value.length;
    }
    return concatenate(this.#seen).subarray(0, length);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Piece> {
    if (this.#earlier) {
      const start = await this.peek(this.#earlier.length);
      // The engine has parsed the earlier header, and a server without validators would not reveal a new file.
      if (this.#earlier.some((byte, index) => byte !== start[index])) {
        throw new StartOver(`${this.file.name} changed while it was being read`, { stale: this.file.upstream?.path });
      }
    }
    yield* this.#seen.splice(0);
    yield* this.#rest;
  }

  /** Closes the file or its connection. The next read opens it again, from the start. */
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
