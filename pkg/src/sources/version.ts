// What tells one version of a file from another.

import { digest, hex } from "../hex.js";
import { joined, type Piece } from "./pieces.js";

/** What the hub's listing says of a file. */
export interface Listed {
  size?: number;
  /** For a large file. */
  sha256?: string;
  /** For a small file: the hash by which Git knows it. */
  oid?: string;
}

/** What a response says of a file. A page cannot read another origin's ETag unless the server exposes it. */
export interface Validators {
  /** Of a compressed response, this is not the file's size; and a page cannot always tell that it is compressed. */
  length?: number;
  etag?: string;
  lastModified?: string;
}

/** A stretch of a file, and the digest of its bytes. */
export interface Sample {
  start: number;
  length: number;
  digest: string;
}

export interface Version extends Listed {
  validators?: Validators;
  /** Only where neither a hash nor the validators would show a change. */
  samples?: Sample[];
}

/** "alike" says that a large file's samples are the same, and that its server gives nothing better to go by. */
export type Likeness = "same" | "alike" | "changed";

export interface Sha256 {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array;
}

const FIRST_SAMPLE_BYTES = 1 << 20;
const SAMPLE_BYTES = 1 << 16;
/** The hub keeps larger files outside Git. */
const MAX_GIT_BYTES = 16 << 20;
/** Last-Modified counts whole seconds, so a file that was written a moment ago may change again under the same date. */
const RECENT_MS = 2000;

export function hasValidators(validators?: Validators): boolean {
  return Boolean(validators?.etag ?? validators?.lastModified);
}

/** Whether we would notice if the rest of a file came from another version. */
export function isResumable({ sha256 }: Listed, validators?: Validators): boolean {
  return sha256 !== undefined || hasValidators(validators);
}

export function needsSamples({ sha256, validators }: Version): boolean {
  if (sha256 ?? validators?.etag) return false;
  return !(Math.abs(Date.now() - Date.parse(validators?.lastModified ?? "")) > RECENT_MS);
}

/** Whether a response is of the known version, as far as its headers tell. */
export function agree({ validators: before = {}, size }: Version, now: Validators): boolean {
  const sameLength = before.length === undefined || [undefined, before.length, size].includes(now.length);
  // A server that compresses a response makes its ETag weak.
  const [was, is] = [before, now].map(({ etag }) => etag?.replace(/^W\//, ""));
  if (was && is) return sameLength && was === is;
  return sameLength && (hasValidators(before) ? !!now.lastModified && before.lastModified === now.lastModified : true);
}

/** Keeps a file's first MiB, 64 KiB from each power of two after that, and its end, as the bytes pass. */
class Sampler {
  readonly #stretches = [{ start: 0, end: FIRST_SAMPLE_BYTES, pieces: [] as Piece[] }];
  #tail: Piece = new Uint8Array();

  add(chunk: Piece, offset: number): void {
    const end = offset + chunk.length;
    for (let start; (start = FIRST_SAMPLE_BYTES * 2 ** this.#stretches.length) < end;) {
      this.#stretches.push({ start, end: start + SAMPLE_BYTES, pieces: [] });
    }
    for (const { start, end: last, pieces } of this.#stretches) {
      if (start < end && last > offset) pieces.push(chunk.slice(Math.max(0, start - offset), last - offset));
    }
    this.#tail = joined([this.#tail, chunk.subarray(-SAMPLE_BYTES)]).subarray(-SAMPLE_BYTES);
  }

  samples(size: number): Promise<Sample[]> {
    const tail = size > FIRST_SAMPLE_BYTES ? [{ start: size - SAMPLE_BYTES, pieces: [this.#tail] }] : [];
    return Promise.all(
      [...this.#stretches, ...tail].map(async ({ start, pieces }) => {
        const bytes = joined(pieces);
        return { start, length: bytes.length, digest: await digest(bytes) };
      }),
    );
  }
}

/** Works out from a file's bytes, as they pass, those marks of its version that are wanted. */
export class Marker {
  #size = 0;
  readonly #hash?: Sha256;
  readonly #sampler?: Sampler;
  #pieces?: Piece[];

  constructor(wanted: { hash?: Sha256; oid: boolean; samples: boolean }) {
    this.#hash = wanted.hash;
    if (wanted.samples) this.#sampler = new Sampler();
    if (wanted.oid) this.#pieces = [];
  }

  add(chunk: Piece): void {
    this.#hash?.update(chunk);
    this.#sampler?.add(chunk, this.#size);
    this.#size += chunk.length;
    if (this.#size > MAX_GIT_BYTES) this.#pieces = undefined;
    this.#pieces?.push(chunk.slice());
  }

  async marks(): Promise<Version> {
    const size = this.#size;
    const object = this.#pieces && joined([new TextEncoder().encode(`blob ${size}\0`), ...this.#pieces]);
    return {
      size,
      sha256: this.#hash && hex(this.#hash.digest()),
      oid: object && hex(new Uint8Array(await crypto.subtle.digest("SHA-1", object))),
      samples: await this.#sampler?.samples(size),
    };
  }
}
