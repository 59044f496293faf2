import { WeftError } from "../errors.js";
import { MissingFile } from "../sources/file.js";
import type { Keeper, Listing } from "../sources/http.js";
import type { Piece } from "../sources/pieces.js";
import { isResumable, type RemoteFile } from "../sources/remote.js";
import { StartOver } from "../sources/retry.js";
import { type FileRecord, newId } from "./format.js";
import type { Shelf } from "./shelf.js";

/** These are never resumed. Servers compress them, which gives their ranges other validators. */
const isDocument = (path: string) => /\.(json|jinja)$/.test(path);

/** What one load takes from its model's shelf, and what it leaves there. It ends in `commit` or `abandon`. */
export class Entry implements Keeper {
  readonly whole?: Listing;
  /** An earlier load left something to read. */
  readonly inherited: boolean;
  readonly #shelf: Shelf;
  /** The files that were read to their end. */
  readonly #finished: FileRecord[] = [];

  constructor(shelf: Shelf) {
    const { record } = (this.#shelf = shelf);
    if (record.complete) this.whole = new Map(record.files.map(({ path, size }) => [path, { size }]));
    else shelf.keepOnly(this.#resumableFiles(), { create: true });
    this.inherited = record.files.length > 0;
  }

  /** Why the model is not being stored, if it is not. */
  get failure(): WeftError | undefined {
    return this.#shelf.failure;
  }

  async *read(remote: RemoteFile): AsyncGenerator<Piece> {
    const shelf = this.#shelf;
    await shelf.settled;
    if (this.whole) {
      const file = shelf.record.files.find(({ path }) => path === remote.path);
      if (!file) throw new MissingFile("download-failed", `the stored model has no ${remote.path}`);
      yield* shelf.read(file);
      return;
    }
    const file = this.#resume(remote) ?? this.#begin(remote);
    let size = shelf.lengthOf(file);
    yield* shelf.read(file);
    for await (const chunk of shelf.append(file, remote.read(size))) {
      file.validators = remote.validators;
      size += chunk.length;
      yield chunk;
    }
    this.#finished.push({ ...file, size });
  }

  /** For a load that has read its files and found them good. */
  async commit(): Promise<void> {
    if (!this.whole) {
      this.#shelf.record.complete = true;
      // A small shard is read to its end twice.
      this.#shelf.keepOnly([...new Map(this.#finished.map((file) => [file.path, file])).values()]);
    }
    await this.#shelf.close();
  }

  /** For a load that failed. Keeps what the next one can go on from. */
  async abandon(error: unknown): Promise<void> {
    const files = this.whole ? this.#shelf.record.files : this.#resumableFiles();
    if (files.length === 0 || this.#isSpoiltBy(error)) this.#shelf.remove();
    else if (!this.whole) this.#shelf.keepOnly(files);
    await this.#shelf.close();
  }

  #isSpoiltBy(error: unknown): boolean {
    // One shard that has changed casts doubt on the others.
    if (error instanceof StartOver) return error.stale !== undefined && (!!this.whole || !isDocument(error.stale));
    if (!(error instanceof WeftError) || error.code === "download-failed") return false;
    // The header of a model that was refused is not worth keeping, but earlier loads' work is.
    return error.code === "invalid-model" || !this.inherited;
  }

  #resumableFiles(): FileRecord[] {
    return this.#shelf.record.files.filter(
      (file) => !isDocument(file.path) && isResumable(file, file.validators) && this.#shelf.lengthOf(file) > 0,
    );
  }

  #resume(remote: RemoteFile): FileRecord | undefined {
    const { size, sha256 } = remote.listed;
    const file = this.#resumableFiles().find(({ path }) => path === remote.path);
    if (!file || file.size !== size || file.sha256 !== sha256) return undefined;
    remote.validators ??= file.validators;
    return file;
  }

  #begin({ path, listed }: RemoteFile): FileRecord {
    const { record } = this.#shelf;
    const file = { path, id: newId(), ...listed };
    const others = record.files.filter((other) => other.path !== path);
    if (others.length < record.files.length) this.#shelf.keepOnly(others);
    record.files.push(file);
    return file;
  }
}
