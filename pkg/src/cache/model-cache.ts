import * as check from "../check.js";
import { messageOf, WeftError } from "../errors.js";
import type { Platform } from "../platform.js";
import type { DownloadOptions } from "../types.js";
import { type Address, addressOf } from "./address.js";
import { download } from "./download.js";
import { Entry } from "./entry.js";
import { foldersOf, inspect } from "./format.js";

export interface CachedModel {
  /** An "hf:" name or an absolute URL, for `loadModel` and `delete`. */
  source: string;
  bytes: number;
  /** Equal to `bytes` only if the model is whole. Until then it is an estimate. */
  totalBytes: number;
}

/** The downloads that are kept for later. Concurrent loads of one source share a download. */
export interface ModelCache {
  /** Sorted by source. Empty where nothing can be stored. */
  list(): Promise<CachedModel[]>;
  /** Stores a model without loading it, and rejects if it cannot be stored. */
  download(source: string | URL, options?: DownloadOptions): Promise<void>;
  /** Does nothing if the model is not there. Models that are loaded, or loading, are not disturbed. */
  delete(source: string | URL): Promise<void>;
}

export function createModelCache(platform: Platform): ModelCache {
  async function remote(source: unknown, hubUrl?: string): Promise<Address> {
    const address = await addressOf(platform, source, hubUrl);
    return address ?? check.refuse("the source", 'an "hf:" name or an http(s) URL', source);
  }

  /** A store that cannot be opened holds nothing. */
  async function stored(source?: string) {
    try {
      const store = await platform.openStore();
      return (await foldersOf(store, source)).map((folder) => ({ store, folder }));
    } catch {
      return [];
    }
  }

  return {
    async list() {
      const found = await Promise.all((await stored()).map(({ store, folder }) => inspect(store, folder)));
      const models = found
        .filter((contents) => typeof contents === "object")
        .map(({ record: { source, files }, bytes, whole }) => {
          const announced = files.reduce((total, { size = 0 }) => total + size, 0);
          return { source, bytes, totalBytes: whole ? bytes : Math.max(announced, bytes + 1) };
        });
      return models.sort((a, b) => a.source.localeCompare(b.source, "en"));
    },

    download: async (source, options) => download(platform, await remote(source, options?.hubUrl), options),

    async delete(given) {
      const { source } = await remote(given);
      await Entry.stopStoring(source);
      for (const { store, folder } of await stored(source)) {
        await store.remove(folder).catch((cause: unknown) => {
          throw new WeftError("invalid-state", `cannot delete the stored model: ${messageOf(cause)}`, { cause });
        });
      }
    },
  };
}
