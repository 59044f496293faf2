import { MissingFile, type Origin } from "./file.js";
import { refuseImpostor } from "./impostor.js";
import { Marker } from "./marks.js";
import type { Piece } from "./pieces.js";
import { findFile, probe, type ProbeOptions } from "./probe.js";
import { describe, label, request } from "./request.js";
import { Backoff, Interruption, StartOver } from "./retry.js";
import { isResumable, type Likeness, type Listed, needsSamples, type Validators, type Version } from "./version.js";

/** One version of a file on a server. However many requests it takes, its bytes are never mixed with another's. */
export class RemoteFile implements Origin {
  /** Those of the first response, which all later ones must match. */
  validators?: Validators;
  /** What its bytes have shown, once all have passed. */
  #marks?: Version;
  #isKept = false;

  constructor(
    readonly url: URL,
    readonly path: string,
    readonly listed: Listed,
    readonly options: ProbeOptions,
  ) {}

  get version(): Version | undefined {
    const { validators, listed } = this;
    return (validators ?? this.#marks) && { size: listed.size, sha256: listed.sha256, validators, ...this.#marks };
  }

  /** Its bytes come from a copy of this version that was verified before, and need not be hashed again. */
  useKept({ size, sha256, oid, validators, samples }: Version): void {
    this.#isKept = true;
    this.#marks = { size, sha256, oid, validators, samples };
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

  /** The bytes from `offset` on. Goes on where it was after an interruption. */
  async *read(offset: number): AsyncGenerator<Piece> {
    const backoff = new Backoff(this.options);
    const startOver = (cause: unknown) => new StartOver((cause as Error).message, { cause });
    while (!this.listed.sha256 || offset !== this.listed.size) {
      try {
        for await (const chunk of this.#readOnce(offset)) {
          offset += chunk.length;
          backoff.progressed();
          yield chunk;
        }
        return;
      } catch (error) {
        if (offset > 0 && error instanceof MissingFile) throw startOver(error);
        await backoff.after(error);
        if (offset > 0 && !isResumable(this.listed, this.validators)) throw startOver(error);
      }
    }
  }

  /** Passes on the whole file, from wherever it came, and fails at its end if it is not what the hub listed. */
  async *verify(chunks: AsyncIterable<Piece>): AsyncGenerator<Piece> {
    const { size, sha256, oid } = this.listed;
    let marker: Marker | undefined;
    // The validators come with the first bytes.
    const begin = () =>
      new Marker(this.options.createHash, {
        sha256: sha256 !== undefined,
        oidOfSize: oid === undefined ? undefined : size,
        samples: needsSamples({ sha256, validators: this.validators }),
      });
    for await (const chunk of chunks) {
      if (!this.#isKept) (marker ??= begin()).add(chunk);
      yield chunk;
    }
    if (this.#isKept) return;
    const marks = (marker ?? begin()).marks();
    if (marks.sha256 !== sha256) {
      throw new StartOver(`${label(this.url)} does not have the SHA-256 that the hub lists`, { stale: this.path });
    }
    // A small file that is not the listed one may be newer, or a mirror's ids may not be Git's. The server will tell.
    this.#marks = { ...marks, oid: marks.oid === oid ? oid : undefined };
  }

  async *#readOnce(offset: number): AsyncGenerator<Piece> {
    const { size } = this.listed;
    // A range cannot be empty. To learn whether a whole file is still the same, we ask for its last byte.
    const asked = offset > 0 && offset === (size ?? this.validators?.length) ? offset - 1 : offset;
    let [position, length] = [0, size];
    const body = request(this.url, this.options, { from: asked }, (response) => {
      const [start, validators] = describe(response, asked);
      if (response.status === 416 || start > asked || !this.#matches(validators)) throw this.#changed();
      // A server that ignores ranges starts at 0.
      position = start;
      // A server may also send less of a range than was asked for.
      if (response.status === 206) length ??= validators.length;
    });
    for await (const chunk of body) {
      if (position === 0 && size !== undefined) refuseImpostor(label(this.url), chunk);
      const known = offset - position;
      position += chunk.length;
      if (size !== undefined && position > size) throw this.#changed();
      if (known < chunk.length) yield known > 0 ? chunk.subarray(known) : chunk;
    }
    if (position >= Math.max(offset, length ?? 0)) return;
    if (position === this.validators?.length) throw this.#changed();
    throw new Interruption(`cannot download ${label(this.url)}: it ended early, after ${position} bytes`);
  }

  #matches(now: Validators): boolean {
    const before = (this.validators ??= now);
    // The hub's CDNs each have ETags of their own. The hash will tell.
    if (this.listed.sha256) return true;
    const sameLength = before.length === undefined || now.length === undefined || before.length === now.length;
    return (
      sameLength && before.etag === now.etag && (now.etag !== undefined || before.lastModified === now.lastModified)
    );
  }

  #changed(): StartOver {
    const how = this.listed.size === undefined ? "" : `, or lacks the ${this.listed.size} bytes that the hub lists`;
    return new StartOver(`${label(this.url)} changed while it was downloading${how}`, { stale: this.path });
  }
}
