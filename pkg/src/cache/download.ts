// Writes a download into the cache: what it reuses or resumes of earlier downloads, and what it leaves for later ones.

import { WeftError, type WeftErrorCode } from "../shared/errors.js";
import type { Piece } from "../sources/bytes.js";
import { OPTIONAL_FILES } from "../sources/checkpoint.js";
import { StartOver } from "../sources/file.js";
import type { FileCache, RemoteFile } from "../sources/http.js";
import { isResumable } from "../sources/version.js";
import type { FolderWriter } from "./folder-writer.js";
import { Damaged, type FileRecord, isDocument, newId } from "./format.js";

/** The errors with which a model is refused by its header. */
const REFUSALS: readonly WeftErrorCode[] = ["unsupported", "out-of-memory", "invalid-argument"];

/** What an earlier attempt of the same load has found wrong with the stored version. */
export interface Doubts {
  damaged?: FileRecord;
  /** Set if none of the stored files may be reused. */
  all?: boolean;
}

/**
 * Serves a download's files from the cache where it can, and stores the rest. It ends in `commit` or `abandon`. An
 * older version stays whole until the commit, and its unchanged files are reused.
 */
export class CachingDownload implements FileCache {
  /** Whether an earlier download left bytes from which this one can resume. */
  readonly inherited: boolean;
  /** What is wrong with the older version, if anything is. */
  readonly damage?: string;
  readonly #writer: FolderWriter;
  /** The older version's files that may be reused, by path. */
  readonly #older = new Map<string, FileRecord>();
  readonly #reused = new Set<FileRecord>();
  /** The files that were read to their end, by path. */
  readonly #finished = new Map<string, { file: FileRecord; remote: RemoteFile }>();

  constructor(writer: FolderWriter, { damaged, all }: Doubts = {}) {
    this.#writer = writer;
    if (damaged) writer.discard(damaged);
    if (writer.lost) this.damage = "the stored model's record is damaged";
    for (const file of writer.record.files) {
      if (writer.lengthOf(file) !== file.size) this.damage = new Damaged(file).message;
      else if (!all) this.#older.set(file.path, file);
    }
    writer.update({ pending: this.#resumableFiles() });
    this.inherited = writer.record.pending.length > 0;
  }

  /** Why the model is not being stored, if it is not. */
  get failure(): WeftError | undefined {
    return this.#writer.failure;
  }

  async *read(remote: RemoteFile): AsyncGenerator<Piece> {
    const writer = this.#writer;
    await writer.settled;
    const file = (await this.#reuse(remote)) ?? this.#resume(remote) ?? this.#begin(remote);
    const stored = writer.lengthOf(file);
    yield* writer.read(file);
    if (!this.#reused.has(file)) {
      for await (const chunk of writer.append(file, remote.read(stored))) {
        const isFirst = file.validators === undefined;
        file.validators = remote.validators;
        if (isFirst && !isDocument(file.path)) writer.save();
        yield chunk;
      }
    }
    this.#finished.set(file.path, { file, remote });
  }

  /** Makes the files at `paths` the stored version, after a load has accepted them. `checksum` is the engine's. */
  async commit(paths: string[], checksum?: string): Promise<void> {
    const finished = paths.map((path) => this.#finished.get(path)!);
    await this.#writer.settled;
    const files = finished.map(({ file, remote }) => ({ ...file, ...remote.version }));
    this.#writer.update({ files, pending: [], checksums: checksum ? [checksum] : [], sought: OPTIONAL_FILES });
    await this.#writer.close();
  }

  /** Ends a download that failed, and keeps the bytes from which the next one can resume. */
  async abandon(error: unknown): Promise<void> {
    const pending = this.#isSpoiltBy(error) ? [] : this.#resumableFiles();
    if (pending.length + this.#writer.record.files.length === 0) this.#writer.remove();
    else this.#writer.update({ pending });
    await this.#writer.close();
  }

  #isSpoiltBy(error: unknown): boolean {
    // One shard that has changed casts doubt on the others.
    if (error instanceof StartOver) return error.stale !== undefined && !isDocument(error.stale);
    if (!(error instanceof WeftError)) return false;
    // The header of a model that was refused is not worth keeping, but earlier loads' work is.
    return error.code === "invalid-model" || (REFUSALS.includes(error.code) && !this.inherited);
  }

  /** Small text files are never resumed: servers compress them, so a range of one comes with other validators. */
  #resumableFiles(): FileRecord[] {
    return this.#writer.record.pending.filter(
      (file) => !isDocument(file.path) && isResumable(file, file.validators) && this.#writer.lengthOf(file) > 0,
    );
  }

  async #reuse(remote: RemoteFile): Promise<FileRecord | undefined> {
    const file = this.#older.get(remote.path);
    // Probing a small file takes as long as fetching it, so it is reused only if the hub lists its hash.
    if (!file || (isDocument(file.path) && !(remote.listed.oid ?? remote.listed.sha256))) return undefined;
    if (!this.#reused.has(file) && (await remote.compare(file)) !== "same") {
      this.#older.delete(file.path);
      return undefined;
    }
    this.#reused.add(file);
    remote.useCached(file);
    return file;
  }

  #resume(remote: RemoteFile): FileRecord | undefined {
    const { size, sha256 } = remote.listed;
    const file = this.#resumableFiles().find(({ path }) => path === remote.path);
    if (!file || file.size !== size || file.sha256 !== sha256 || file.oid !== remote.listed.oid) return undefined;
    remote.validators ??= file.validators;
    return file;
  }

  #begin({ path, listed }: RemoteFile): FileRecord {
    const { record } = this.#writer;
    const file = { path, id: newId(), ...listed };
    const others = record.pending.filter((other) => other.path !== path);
    if (others.length < record.pending.length) this.#writer.update({ pending: others });
    record.pending.push(file);
    return file;
  }
}
