// Files and folders on a web server: downloads that resume, and probes that check a version without a download.
// No request is conditional. From a page that would need a CORS preflight, which CDNs refuse.

import { concatenate } from "../shared/bytes.js";
import { isWebPage, type Piece, piecesOf, refusePlaceholder, SNIFFED_BYTES } from "./bytes.js";
import { namedWeights } from "./checkpoint.js";
import { displayUrl } from "./credentials.js";
import { type Folder, MissingFile, type ModelFile, Refused, StartOver, type Upstream } from "./file.js";
import {
  Backoff,
  describeResponse,
  Interruption,
  isEncoded,
  request,
  type RequestOptions,
  type RequestScope,
  retrying,
} from "./request.js";
import {
  agree,
  type CreateHash,
  type FileSample,
  hasValidators,
  isResumable,
  type Likeness,
  type ListedFile,
  needsSamples,
  plainEtag,
  sampleOf,
  type Validators,
  type Version,
  VersionHasher,
} from "./version.js";

export interface ProbeOptions extends RequestOptions {
  createHash: CreateHash;
  /** Called with the size of a file whose download has ended, if nothing shows that it was not cut. */
  onUnsizedEnd?: (bytes: number) => void;
}

interface Excerpt {
  /** The offset in the file of the first byte. It is 0 from a server that ignores ranges. */
  start: number;
  validators: Validators;
  bytes: Piece;
}

/** Fetches a few bytes of a file, and closes the connection as soon as `length` of them have arrived. */
function fetchExcerpt(url: URL, options: RequestOptions, scope: RequestScope, length: number): Promise<Excerpt> {
  return retrying(options, async () => {
    let [start, validators, arrived] = [0, {} as Validators, 0];
    const pieces: Piece[] = [];
    const inspect = (response: Response) => ([start, validators] = describeResponse(response, scope.from ?? 0));
    for await (const chunk of request(url, { ...options, cache: "no-store" }, scope, inspect)) {
      pieces.push(chunk);
      if ((arrived += chunk.length) >= length) break;
    }
    return { start, validators, bytes: concatenate(pieces).subarray(0, length) };
  });
}

/** Throws `MissingFile` or `Refused` unless the server has the file. */
async function findFile(url: URL, options: RequestOptions, length = 0): Promise<Excerpt> {
  const found = await fetchExcerpt(url, options, {}, Math.max(length, SNIFFED_BYTES));
  if (isWebPage(found.bytes)) throw new Refused("download-failed", `${displayUrl(url)} answered with an HTML page`);
  return found;
}

async function headAgrees(url: URL, options: RequestOptions, known: Version): Promise<boolean> {
  try {
    return agree(known, (await fetchExcerpt(url, { ...options, patience: "none" }, { method: "HEAD" }, 0)).validators);
  } catch {
    // Some servers do not support HEAD, and a signed address is often valid only for GET.
    return false;
  }
}

async function hasSample(url: URL, options: ProbeOptions, sample: FileSample): Promise<boolean> {
  const { start, bytes } = await fetchExcerpt(
    url,
    options,
    { from: sample.start, length: sample.length },
    sample.length,
  );
  // If the server ignores ranges, only a whole download could check this sample, so it passes.
  return start !== sample.start || sampleOf(options.createHash, start, bytes).digest === sample.digest;
}

/** Compares the server's present file with a known version, by its validators and by its samples. */
async function probe(url: URL, options: ProbeOptions, known: Version): Promise<Likeness> {
  const [first, ...others] = known.samples ?? [];
  // HEAD only saves the bytes that a GET would begin to send. If it disagrees, the GET decides.
  if (!first && hasValidators(known.validators) && (await headAgrees(url, options, known))) return "same";
  const { validators, bytes } = await findFile(url, options, first && first.length + 1);
  if (!agree(known, validators)) return "changed";
  if (!first) return hasValidators(known.validators) ? "same" : "alike";
  if (sampleOf(options.createHash, 0, bytes.subarray(0, first.length)).digest !== first.digest) return "changed";
  if (others.length === 0) return bytes.length === first.length ? "same" : "changed";
  if ((await Promise.all(others.map((sample) => hasSample(url, options, sample)))).includes(false)) return "changed";
  return hasValidators(known.validators) ? "same" : "alike";
}

const MAX_FAILED_RANGES = 2;

/** One version of a file on a server. However many requests it takes, its bytes are never mixed with another's. */
export class RemoteFile implements Upstream {
  /** The validators of the first response, which all later responses must match. */
  validators?: Validators;
  /** The size and hashes of its bytes, once all of them have passed. */
  #hashed?: Version;
  #isCached = false;
  /** Whether the latest response stated its length. Without one, a connection that is closed looks like the end. */
  #isSized = false;
  /**
   * How many ranges in a row were answered, but gave no byte. An object store serves ranges of a compressed file as it is
   * stored, and those cannot be decoded.
   */
  #failedRanges = 0;

  constructor(
    readonly url: URL,
    readonly path: string,
    readonly listed: ListedFile,
    readonly options: ProbeOptions,
  ) {}

  get version(): Version | undefined {
    const { validators, listed } = this;
    return (validators ?? this.#hashed) && { size: listed.size, sha256: listed.sha256, validators, ...this.#hashed };
  }

  /** Declares that the bytes come from a cached copy which was verified earlier, so they need not be hashed again. */
  useCached({ size, sha256, oid, validators, samples }: Version): void {
    this.#isCached = true;
    this.#hashed = { size, sha256, oid, validators, samples };
  }

  async find(): Promise<void> {
    if (this.listed.size === undefined) await findFile(this.url, this.options);
  }

  async compare(known: Version): Promise<Likeness> {
    const { size, sha256, oid } = this.listed;
    if (size !== undefined && size !== (known.size ?? size)) return "changed";
    if (sha256) return sha256 === known.sha256 ? "same" : "changed";
    if (oid && known.oid) return oid === known.oid ? "same" : "changed";
    return probe(this.url, this.options, known);
  }

  /** Yields the bytes from `offset` on. After an interruption it resumes where it was. */
  async *read(offset: number): AsyncGenerator<Piece> {
    const backoff = new Backoff(this.options);
    const startOver = (cause: unknown) => new StartOver((cause as Error).message, { cause });
    for (let lastEnd; !this.listed.sha256 || offset !== this.listed.size;) {
      try {
        for await (const chunk of this.#readOnce(offset)) {
          offset += chunk.length;
          backoff.progressed();
          yield chunk;
        }
        if (this.#isSized || this.listed.size !== undefined) return;
        // Any other file fails to load if it is cut. These must end at the same place twice.
        if (!/\.(jinja|txt)$/.test(this.path) || lastEnd === offset) return this.options.onUnsizedEnd?.(offset);
        [lastEnd, this.#failedRanges] = [offset, MAX_FAILED_RANGES];
      } catch (error) {
        if (offset > 0 && error instanceof MissingFile) throw startOver(error);
        await backoff.after(error);
        if (offset > 0 && !isResumable(this.listed, this.validators)) throw startOver(error);
      }
    }
  }

  /** Passes on the whole file, cached and downloaded bytes alike, and fails at its end unless it has the hub's hash. */
  async *verify(chunks: AsyncIterable<Piece>): AsyncGenerator<Piece> {
    const { size, sha256, oid } = this.listed;
    let hasher: VersionHasher | undefined;
    // Whether samples are needed depends on the validators, which only arrive with the first bytes.
    const begin = () =>
      new VersionHasher(this.options.createHash, {
        sha256: sha256 !== undefined,
        oidOfSize: oid === undefined ? undefined : size,
        samples: needsSamples({ sha256, validators: this.validators }),
      });
    for await (const chunk of chunks) {
      if (!this.#isCached) (hasher ??= begin()).add(chunk);
      yield chunk;
    }
    if (this.#isCached) return;
    const hashed = (hasher ?? begin()).finish();
    if (hashed.sha256 !== sha256) {
      throw new StartOver(`${displayUrl(this.url)} does not have the SHA-256 that the hub lists`, { stale: this.path });
    }
    // A wrong object id is no error: the file may be newer than the listing, or a mirror's ids may not be Git's. The id
    // is dropped, so later comparisons ask the server.
    this.#hashed = { ...hashed, oid: hashed.oid === oid ? oid : undefined };
  }

  async *#readOnce(offset: number): AsyncGenerator<Piece> {
    const { size } = this.listed;
    // A range cannot be empty. Where the file may be whole, we ask for its last byte, to learn if it is still the same.
    const mayBeWhole = offset > 0 && offset === (size ?? this.validators?.length ?? offset);
    const asked = this.#failedRanges >= MAX_FAILED_RANGES ? 0 : offset - Number(mayBeWhole);
    let [position, length] = [0, size];
    const body = request(this.url, this.options, { from: asked }, (response) => {
      const { status, headers } = response;
      const [start, validators] = describeResponse(response, asked);
      if (status === 416 ? offset > (size ?? this.validators?.length ?? 0) : status === 206 && isEncoded(headers)) {
        this.#failedRanges = MAX_FAILED_RANGES;
        throw new Interruption(`cannot download ${displayUrl(this.url)}: its ranges are of a compressed copy`);
      }
      if (status === 416 || start > asked || !this.#matches(validators, offset)) throw this.#changed();
      // A server that ignores ranges starts at 0.
      position = start;
      // A server may also send less of a range than was asked for.
      if (status === 206) length ??= validators.length;
      this.#failedRanges += Number(status === 206);
      this.#isSized = status === 206 || headers.has("content-length");
    });
    for await (const chunk of body) {
      if (asked > 0) this.#failedRanges = 0;
      if (position === 0 && size !== undefined) refusePlaceholder(displayUrl(this.url), chunk);
      const known = offset - position;
      position += chunk.length;
      if (size !== undefined && position > size) throw this.#changed();
      if (known < chunk.length) yield known > 0 ? chunk.subarray(known) : chunk;
    }
    if (position >= Math.max(offset, length ?? 0)) return;
    if (position === this.validators?.length) throw this.#changed();
    throw new Interruption(`cannot download ${displayUrl(this.url)}: it ended early, after ${position} bytes`);
  }

  /** Whether a response has the same file as the first, of which `offset` bytes have arrived. */
  #matches(now: Validators, offset: number): boolean {
    const before = (this.validators ??= now);
    // Each of the hub's CDNs has its own ETags, so a file with a listed hash is checked by that alone.
    if (this.listed.sha256) return true;
    // More bytes than a response's length show that it was compressed.
    const sameLength = now.length === undefined || (before.length ?? -1) < offset || before.length === now.length;
    const [was, is] = [before, now].map(plainEtag);
    return sameLength && was === is && (is !== undefined || before.lastModified === now.lastModified);
  }

  #changed(): StartOver {
    const how = this.listed.size === undefined ? "" : `, or lacks the ${this.listed.size} bytes that the hub lists`;
    return new StartOver(`${displayUrl(this.url)} changed while it was downloading${how}`, { stale: this.path });
  }
}

/** A repo's files, by path. */
export type Listing = Map<string, ListedFile>;

/** The model cache as a file sees it. It serves what it has of a file, and stores what has to be downloaded. */
export interface FileCache {
  /** The model's files, if all of them are cached. Nothing is requested then. */
  readonly whole?: Listing;
  /** Yields the whole file, from its start. */
  read(file: RemoteFile): AsyncGenerator<Piece>;
}

export interface HttpOptions extends ProbeOptions {
  fileCache?: FileCache;
}

export function httpFile(url: URL, options: HttpOptions, path = url.pathname, listed: ListedFile = {}): ModelFile {
  const { fileCache } = options;
  const remote = new RemoteFile(url, path, listed, options);
  const name = displayUrl(url);
  if (fileCache?.whole) return { name, size: listed.size, stage: "load", read: () => fileCache.read(remote) };
  const read = () => piecesOf(remote.verify(fileCache?.read(remote) ?? remote.read(0)));
  return { name, size: listed.size, stage: "download", upstream: remote, read };
}

export function encodePath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}

/** The folder that `url` names, or that holds the file which it names. */
export function httpFolder(url: URL, options: HttpOptions): Folder {
  const top = url.pathname.replace(/[^/]*$/, "");
  const kept = options.fileCache?.whole?.keys();
  return {
    name: url.pathname.split("/").at(-2) || url.hostname,
    names: kept && Array.from(kept, (path) => decodeURIComponent(path.slice(top.length))),
    named: namedWeights(url.pathname),
    file: (name) => httpFile(new URL(`./${encodePath(name)}${url.search}`, url), options),
  };
}
