// What tells one version of a file from another.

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

/** A stretch of a file, and the start of its SHA-256. */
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
