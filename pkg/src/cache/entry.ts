import { WeftError } from "../errors.js";
import type { Platform } from "../platform.js";
import { MissingFile, type ModelFile } from "../sources/file.js";
import { bodyOf, type HttpOptions, type Keeper, label, request } from "../sources/http.js";
import { type Piece, skip } from "../sources/pieces.js";
import type { Address } from "./address.js";
import { PartLost, Shelf } from "./shelf.js";
import { Transfer, validatorsOf } from "./transfer.js";

/** The entries that loads are using. */
const inUse = new Map<string, Entry>();

/** A source in the cache, which all its concurrent loads share. */
export class Entry implements Keeper {
  readonly #key: string;
  readonly #shelf: Shelf;
  /** By file number. */
  readonly #transfers: Transfer[] = [];
  #users = 0;

  private constructor(key: string, shelf: Shelf) {
    this.#key = key;
    this.#shelf = shelf;
  }

  /** Never fails. Each call needs its `leave`. */
  static async join(platform: Platform, address: Address, { headers }: HttpOptions): Promise<Entry> {
    // A load must not fail for another's want of a token.
    const key = JSON.stringify([address, [...new Headers(headers)]]);
    let entry = inUse.get(key);
    if (!entry || entry.failure) inUse.set(key, (entry = new Entry(key, new Shelf(platform.openStore, address))));
    entry.#users++;
    await entry.#shelf.opened;
    return entry;
  }

  /** Loads that are under way go on, and store nothing. */
  static async stopStoring(source: string): Promise<void> {
    const shelves = Array.from(inUse.values(), (entry) => entry.#shelf).filter(
      ({ record }) => record.source === source,
    );
    await Promise.all(shelves.map((shelf) => shelf.clear("it was deleted meanwhile")));
  }

  /** The model was whole in the cache before these loads began. */
  get stored(): boolean {
    return this.#shelf.stored;
  }

  /** Why the model is not being stored, if it is not. */
  get failure(): WeftError | undefined {
    return this.#shelf.failure;
  }

  /** For a load that has read its files and found them good. */
  async commit(): Promise<void> {
    const arrived = this.#shelf.record.files.every(({ missing }, file) => missing || this.#transfers[file]?.finished);
    if (arrived && !this.#shelf.record.complete) await this.#shelf.markComplete();
  }

  /** For a load that failed. A stored model that has gone bad must not fail the next load too. */
  async blame(error: unknown): Promise<void> {
    const damaged = error instanceof WeftError && error.code === "invalid-model";
    if (damaged && this.stored) await this.#shelf.clear("it is damaged");
  }

  async leave(): Promise<void> {
    if (--this.#users > 0) return;
    if (inUse.get(this.#key) === this) inUse.delete(this.#key);
    if (!this.#shelf.record.complete) await this.#shelf.clear("its download ended early");
  }

  async listing(list: () => Promise<Map<string, number>>): Promise<Map<string, number>> {
    const { record } = this.#shelf;
    const sizes = record.listing ? [] : await list();
    record.listing ??= Array.from(sizes, ([path, size]) => ({ path, size }));
    return new Map(record.listing.map(({ path, size }) => [path, size]));
  }

  keep(file: ModelFile, url: URL, options: HttpOptions): ModelFile {
    const bareUrl = url.origin + url.pathname;
    const { files, complete } = this.#shelf.record;
    const numberOf = () => files.findIndex((known) => known.url === bareUrl);
    if (complete && numberOf() < 0) return file;
    const read = () => {
      const number = numberOf() < 0 ? files.push({ url: bareUrl, size: file.size }) - 1 : numberOf();
      return this.#read(number, url, options);
    };
    return { ...file, stage: this.stored ? "load" : "download", read };
  }

  async *#read(file: number, url: URL, options: HttpOptions): AsyncGenerator<Piece> {
    const { missing, size = 0 } = this.#shelf.record.files[file];
    if (missing) throw new MissingFile("download-failed", `${label(url)} answered with status 404`);
    if (!this.stored && (this.#transfers[file]?.abandoned ?? true)) {
      this.#transfers[file] = new Transfer(this.#shelf, file, url, options);
    }
    const pieces = this.stored ? this.#shelf.readParts(file, 0, size) : this.#transfers[file].follow(options.signal);
    let offset = 0;
    try {
      for await (const piece of pieces) {
        offset += piece.length;
        yield piece;
      }
    } catch (error) {
      if (!(error instanceof PartLost)) throw error;
      yield* this.#downloadAgain(file, url, options, offset);
    }
  }

  async *#downloadAgain(file: number, url: URL, options: HttpOptions, offset: number): AsyncGenerator<Piece> {
    const response = await request(url, options);
    const [before, now] = [this.#shelf.record.files[file], validatorsOf(response)];
    if (now.etag !== before.etag || now.lastModified !== before.lastModified) {
      throw new WeftError("download-failed", `${label(url)} changed while it was loading; load it again`);
    }
    yield* skip(bodyOf(response, url), offset);
  }
}
