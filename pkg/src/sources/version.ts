// What tells one version of a file from another, and how that is computed from the file's bytes as they pass.

import { bytesToHex } from "@noble/hashes/utils.js";
import { concatenate } from "../shared/bytes.js";
import { type Piece } from "./bytes.js";

/** What the hub's listing says of a file. */
export interface ListedFile {
  size?: number;
  /** The SHA-256 of the content, which the hub lists for files in Git LFS. */
  sha256?: string;
  /** Git's object id, which the hub lists for all other files. */
  oid?: string;
}

/** The HTTP validators of a response. A page cannot read another origin's ETag unless the server exposes it. */
export interface Validators {
  /**
   * The length by the headers. It is not the file's size if the response is compressed, which a page cannot always
   * tell.
   */
  length?: number;
  etag?: string;
  lastModified?: string;
}

/** A range of a file, and the first 8 bytes of that range's SHA-256 in hex. */
export interface FileSample {
  start: number;
  length: number;
  digest: string;
}

export interface Version extends ListedFile {
  validators?: Validators;
  /** Samples are taken only where neither a hash nor the validators would show a change. */
  samples?: FileSample[];
}

/**
 * How a file compares with an earlier version. "alike" means that its samples match, but that the rest of it may
 * differ, as its server sends no validators.
 */
export type Likeness = "same" | "alike" | "changed";

/** Last-Modified counts whole seconds, so a file that was written a moment ago may change again under the same date. */
const RECENT_MS = 2000;

export function hasValidators(validators?: Validators): boolean {
  return Boolean(validators?.etag ?? validators?.lastModified);
}

/** Whether a download may be resumed, which needs a way to notice that the rest comes from another version. */
export function isResumable({ sha256 }: ListedFile, validators?: Validators): boolean {
  return sha256 !== undefined || hasValidators(validators);
}

/** Whether samples are the only way to notice the file's next change. */
export function needsSamples({ sha256, validators }: Version): boolean {
  if (sha256 ?? validators?.etag) return false;
  return !(Math.abs(Date.now() - Date.parse(validators?.lastModified ?? "")) > RECENT_MS);
}

/** The ETag of the file itself. When they compress a response, nginx makes it weak, and Apache and Caddy add the coding. */
export function plainEtag({ etag }: Validators): string | undefined {
  return etag?.replace(/^W\/|-(gzip|br|zstd)(?="$)/g, "");
}

/** Whether a response has the known version of a file, as far as its headers tell. */
export function agree({ validators: before = {}, size }: Version, now: Validators): boolean {
  const sameLength = before.length === undefined || [undefined, before.length, size].includes(now.length);
  const [was, is] = [before, now].map(plainEtag);
  if (was && is) return sameLength && was === is;
  return sameLength && (hasValidators(before) ? !!now.lastModified && before.lastModified === now.lastModified : true);
}

export interface Hash {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array;
}

/** Web Crypto will not do here: it hashes only what is in memory all at once, and a page without HTTPS has none. */
export type CreateHash = (algorithm: "sha1" | "sha256") => Hash;

const FIRST_SAMPLE_BYTES = 1 << 20;
const SAMPLE_BYTES = 1 << 16;

export function sampleOf(createHash: CreateHash, start: number, bytes: Uint8Array): FileSample {
  const hash = createHash("sha256");
  hash.update(bytes);
  return { start, length: bytes.length, digest: bytesToHex(hash.digest().subarray(0, 8)) };
}

/** Samples a file: its first MiB, 64 KiB from each power of two after that, and its last 64 KiB. */
class FileSampler {
  readonly #ranges = [{ start: 0, end: FIRST_SAMPLE_BYTES, pieces: [] as Piece[] }];
  #tail: Piece = new Uint8Array();

  add(chunk: Piece, offset: number): void {
    const chunkEnd = offset + chunk.length;
    for (let start; (start = FIRST_SAMPLE_BYTES * 2 ** this.#ranges.length) < chunkEnd;) {
      this.#ranges.push({ start, end: start + SAMPLE_BYTES, pieces: [] });
    }
    for (const { start, end, pieces } of this.#ranges) {
      // The bytes are copied, since the chunk's buffer will be transferred to the worker.
      if (start < chunkEnd && end > offset)
        pieces.push(concatenate([chunk.subarray(Math.max(0, start - offset), end - offset)]));
    }
    this.#tail = concatenate([this.#tail, chunk.subarray(-SAMPLE_BYTES)]).subarray(-SAMPLE_BYTES);
  }

  samples(createHash: CreateHash, size: number): FileSample[] {
    const tail = size > FIRST_SAMPLE_BYTES ? [{ start: size - SAMPLE_BYTES, pieces: [this.#tail] }] : [];
    return [...this.#ranges, ...tail].map(({ start, pieces }) => sampleOf(createHash, start, concatenate(pieces)));
  }
}

export interface WantedHashes {
  sha256: boolean;
  /** Set to the file's size to ask for Git's object id, whose hash starts with that size. */
  oidOfSize?: number;
  samples: boolean;
}

/** Takes a file's chunks in order, and computes its size and whichever hashes and samples are wanted. */
export class VersionHasher {
  #size = 0;
  readonly #createHash: CreateHash;
  readonly #sha256?: Hash;
  readonly #oid?: Hash;
  readonly #sampler?: FileSampler;

  constructor(createHash: CreateHash, { sha256, oidOfSize, samples }: WantedHashes) {
    this.#createHash = createHash;
    if (sha256) this.#sha256 = createHash("sha256");
    if (oidOfSize !== undefined) this.#oid = createHash("sha1");
    this.#oid?.update(new TextEncoder().encode(`blob ${oidOfSize}\0`));
    if (samples) this.#sampler = new FileSampler();
  }

  add(chunk: Piece): void {
    this.#sha256?.update(chunk);
    this.#oid?.update(chunk);
    this.#sampler?.add(chunk, this.#size);
    this.#size += chunk.length;
  }

  finish(): Version {
    return {
      size: this.#size,
      sha256: this.#sha256 && bytesToHex(this.#sha256.digest()),
      oid: this.#oid && bytesToHex(this.#oid.digest()),
      samples: this.#sampler?.samples(this.#createHash, this.#size),
    };
  }
}
