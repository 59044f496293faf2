// The public `modelCache`.

import { type Address, addressOf } from "../cache/address.js";
import { folderPrefix, foldersOf, measure, readRecord, removeFolder } from "../cache/format.js";
import { scanStore } from "../cache/scan.js";
import { NoStore, type Store } from "../cache/store.js";
import * as check from "../shared/check.js";
import { messageOf, WeftError } from "../shared/errors.js";
import { withoutCredentials } from "../sources/credentials.js";
import { download } from "./load.js";
import type { DownloadOptions } from "./options.js";
import type { Platform } from "./platform.js";

/** A model in the cache, whole or partly downloaded. */
export interface CachedModel {
  /**
   * The name or absolute URL by which it was first asked for, without credentials. `loadModel` and `delete` take it.
   */
  source: string;
  /** The bytes that are stored. */
  bytes: number;
  /** The model's full size. It equals `bytes` only if the model is whole, and is an estimate until then. */
  totalBytes: number;
}

/** The downloads that are kept for later. Concurrent loads of one source share a download. */
export interface ModelCache {
  /** Lists the stored models, sorted by source. Where nothing can be stored the list is empty, and where the store cannot be read this rejects. */
  list(): Promise<CachedModel[]>;
  /** Stores a model's present version without loading it, and rejects if that cannot be stored. */
  download(source: string | URL, options?: DownloadOptions): Promise<void>;
  /** Removes a model, if it is stored. Models that are loaded, or loading, are not disturbed. */
  delete(source: string | URL): Promise<void>;
}

async function list(store: Store): Promise<CachedModel[]> {
  const models: CachedModel[] = [];
  for (const { folder, record, failure } of await scanStore(store)) {
    if (failure) throw failure;
    const { bytes, totalBytes } = record ? await measure(store, folder, record) : { bytes: 0, totalBytes: 0 };
    // Nothing is known yet of a download that waits for its first answer.
    if (record && (bytes > 0 || totalBytes > 1)) models.push({ source: record.source, bytes, totalBytes });
  }
  return models.sort((a, b) => a.source.localeCompare(b.source, "en"));
}

/** The folders that hold a model, from whichever hub. Other models' records are read only if its name does not lead to it. */
async function foldersFor(store: Store, address: Address): Promise<string[]> {
  const prefix = await folderPrefix(address);
  const named = (await foldersOf(store)).filter((folder) => folder.startsWith(prefix));
  let mayHaveCopies = named.length === 0;
  for (const folder of named) {
    const record = await readRecord(store, folder).catch(() => ({ isVersion1: true }));
    mayHaveCopies ||= record?.isVersion1 ?? false;
  }
  if (!mayHaveCopies) return named;

  const found = [];
  for (const { folder, record, failure } of await scanStore(store)) {
    // A model whose own record cannot be read must not be impossible to delete.
    if (failure && !named.includes(folder)) throw failure;
    // Without a hubUrl, a page on a private hub cannot be told from a file's URL, so it is matched by its listed spelling.
    // That is unsafe with credentials, as a token may select one of several models that are listed alike.
    const isListed = !address.hasCredentials && record?.source === address.source;
    if (isListed || (record?.identity ?? folder).startsWith(prefix)) found.push(folder);
  }
  return found;
}

export function createModelCache(platform: Platform): ModelCache {
  async function remote(source: unknown, hubUrl?: string): Promise<Address> {
    const address = await addressOf(platform.locate, source, hubUrl);
    const shown = typeof source === "string" ? withoutCredentials(source) : source;
    return address ?? check.refuse("the source", 'an "hf:" name or an http(s) URL', shown);
  }

  /** Where there is no store, nothing is stored. */
  async function withStore<T>(doing: string, work: (store: Store) => Promise<T>): Promise<T | undefined> {
    try {
      return await work(await platform.openStore());
    } catch (cause) {
      if (cause instanceof NoStore) return undefined;
      throw new WeftError("invalid-state", `cannot ${doing}: ${messageOf(cause)}`, { cause });
    }
  }

  return {
    list: async () => (await withStore("list the stored models", list)) ?? [],

    async download(source, options) {
      await remote(source, options?.hubUrl);
      return download(platform, source, options);
    },

    async delete(source) {
      const address = await remote(source);
      await withStore("delete the stored model", async (store) => {
        for (const folder of await foldersFor(store, address)) await removeFolder(store, folder);
      });
    },
  };
}
