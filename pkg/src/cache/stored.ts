// Reads a model that is whole in the cache, and finds damage in it.

import type { Piece } from "../sources/bytes.js";
import type { Versions } from "../sources/changes.js";
import { OPTIONAL_FILES } from "../sources/checkpoint.js";
import { MissingFile } from "../sources/file.js";
import type { FileCache, Listing, RemoteFile } from "../sources/http.js";
import { type CreateHash, needsSamples, VersionHasher } from "../sources/version.js";
import {
  Damaged,
  editionOf,
  type FolderContents,
  isDocument,
  type ModelRecord,
  readChecked,
  readRecord,
  readUnchecked,
  removeAllBut,
  writeRecord,
} from "./format.js";
import { type Store, whileLocked } from "./store.js";

/** A model has one checksum for each value of `quantize`, and a new release may change them. */
const MAX_CHECKSUMS = 8;

/**
 * Any number of loads read a stored model at once, without a lock.
 *
 * Its weights are not checked as they are read, since the engine takes a checksum of them anyway. Only if the record
 * does not know that checksum does an audit read them again, to tell damage from a change of `quantize`.
 */
export class StoredModel implements FileCache {
  readonly whole: Listing;
  readonly versions: Versions;
  readonly edition: string;
  readonly #store: Store;
  readonly #folder: string;
  readonly #record: ModelRecord;
  readonly #hasStrays: boolean;
  readonly #cleanup?: Promise<unknown>;
  #audited = false;
  #amended = false;

  /** `cleanup` is work on the cache that runs beside the load. `close` waits for it. */
  constructor(store: Store, folder: string, { record, hasStrays }: FolderContents, cleanup?: Promise<unknown>) {
    this.#store = store;
    this.#folder = folder;
    this.#record = record;
    this.#hasStrays = hasStrays;
    this.#cleanup = cleanup?.catch(() => {});
    this.edition = editionOf(record);
    this.whole = new Map(record.files.map(({ path, size }) => [path, { size }]));
    this.versions = new Map(record.files.map((file) => [file.path, file]));
  }

  /** Whether the model is from version 1 of the format, and no audit has given its parts digests yet. */
  get lacksDigests(): boolean {
    return this.#record.files.some(({ parts }) => !parts);
  }

  /** Whether the engine has accepted these very bytes before. */
  get isProven(): boolean {
    return this.#record.checksums.length > 0;
  }

  /** Whether this release looks for optional files that the source was never asked for. */
  get mayLackFiles(): boolean {
    const { files, sought } = this.#record;
    return files.some(({ path }) => isDocument(path)) && OPTIONAL_FILES.some((name) => !sought.includes(name));
  }

  async *read({ path }: RemoteFile): AsyncGenerator<Piece> {
    const file = this.#record.files.find((file) => file.path === path);
    if (!file) throw new MissingFile("download-failed", `the stored model has no ${path}`);
    yield* (isDocument(path) ? readChecked : readUnchecked)(this.#store, this.#folder, file, file.size!);
  }

  /** Checks every part, and throws `Damaged` at the first that has changed. */
  async audit(createHash: CreateHash, signal: AbortSignal): Promise<void> {
    if (this.#audited) return;
    const upgrades = this.lacksDigests;
    for (const file of this.#record.files) {
      // For a file from version 1, the hub's hash is all that can show earlier damage.
      const hasher = new VersionHasher(createHash, {
        sha256: upgrades && file.sha256 !== undefined,
        oidOfSize: upgrades && isDocument(file.path) ? file.size : undefined,
        samples: upgrades && needsSamples(file),
      });
      for await (const part of readChecked(this.#store, this.#folder, file, file.size!)) {
        signal.throwIfAborted();
        hasher.add(part);
      }
      if (!upgrades) continue;
      const hashed = hasher.finish();
      if (hashed.sha256 !== file.sha256) throw new Damaged(file);
      Object.assign(file, hashed);
    }
    this.#audited = true;
    this.#amended ||= upgrades;
  }

  knows(checksum: string): boolean {
    return this.#record.checksums.includes(checksum);
  }

  /** Remembers a checksum of bytes that have passed an audit. */
  learn(checksum: string): void {
    this.#record.checksums = [checksum, ...this.#record.checksums].slice(0, MAX_CHECKSUMS);
    this.#amended = true;
  }

  /** Records that the source still has exactly the stored files. */
  noteCurrent(): void {
    this.#amended ||= this.mayLackFiles;
    this.#record.sought = OPTIONAL_FILES;
  }

  /**
   * Saves what the load has learnt and removes stray files, if the same edition is still stored. If that fails, a later
   * load does it.
   */
  async close(): Promise<void> {
    await this.#cleanup;
    if (!this.#amended && !this.#hasStrays) return;
    await whileLocked(this.#store, this.#folder, async () => {
      const { record } = (await readRecord(this.#store, this.#folder)) ?? {};
      if (typeof record !== "object" || editionOf(record) !== this.edition) return;
      if (this.#amended) await writeRecord(this.#store, this.#folder, { ...this.#record, pending: record.pending });
      if (this.#hasStrays) await removeAllBut(this.#store, this.#folder, [...record.files, ...record.pending]);
    });
  }
}
