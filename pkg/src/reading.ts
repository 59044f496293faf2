// The reading of a source, through the cache, for a load or a download. It starts over when it cannot go on.

import { addressOf } from "./cache/address.js";
import { claimShelf, type Watcher } from "./cache/claim.js";
import { Entry } from "./cache/entry.js";
import { WeftError } from "./errors.js";
import { notify } from "./job.js";
import type { Platform } from "./platform.js";
import { parseHeaders } from "./sources/http.js";
import type { Checkpoint } from "./sources/checkpoint.js";
import { Reader } from "./sources/reader.js";
import { resolveSource } from "./sources/resolve.js";
import { StartOver } from "./sources/retry.js";
import type { DownloadOptions, ModelSource, Progress } from "./types.js";

const MAX_ATTEMPTS = 4;

export interface ReadingOptions extends DownloadOptions {
  /** With "required", reading fails as soon as the model cannot be stored. */
  cache: boolean | "required";
}

/** One attempt. Its signal aborts with the caller's, or with the failure of their progress listener. */
export interface Reading extends Watcher {
  /** The model is whole in the cache. */
  stored: boolean;
  open(): Promise<{ readers: Reader[]; checkpoint?: Checkpoint }>;
}

function watch({ signal, onProgress }: ReadingOptions): Watcher & { end: (reason?: unknown) => void } {
  const controller = new AbortController();
  const end = (reason?: unknown) => {
    signal?.removeEventListener("abort", onAbort);
    controller.abort(reason);
  };
  const onAbort = () => end(signal?.reason);
  signal?.throwIfAborted();
  signal?.addEventListener("abort", onAbort);
  function report(progress: Progress): void {
    if (!controller.signal.aborted) notify(onProgress, progress, end);
  }
  return { signal: controller.signal, report, end };
}

/** `consume` must reject when the reading's signal aborts, and may be called again after it has rejected. */
export async function readSource<T>(
  platform: Platform,
  source: ModelSource,
  options: ReadingOptions,
  consume: (reading: Reading) => Promise<T>,
): Promise<T> {
  const { cache, hubUrl } = options;
  const headers = parseHeaders(options.headers);
  const address = cache ? await addressOf(platform.locate, source, hubUrl) : undefined;

  for (let attempt = 1; ; attempt++) {
    const { signal, report, end } = watch(options);
    let entry: Entry | undefined;
    let readers: Reader[] = [];
    const closeReaders = () => (end(), Promise.all(readers.map((reader) => reader.close())));
    try {
      const shelf = address && (await claimShelf(platform.openStore, address, { signal, report }));
      const unstored = shelf instanceof WeftError;
      if (unstored && cache === "required") throw shelf;
      entry = shelf && !unstored ? new Entry(shelf) : undefined;
      const requireStoring = () => {
        if (cache === "required" && entry?.failure) throw entry.failure;
      };
      const result = await consume({
        signal,
        stored: entry?.whole !== undefined,
        report: (progress) => (requireStoring(), report(progress)),
        async open() {
          const { files, checkpoint } = await resolveSource(source, {
            hubUrl,
            headers,
            signal,
            // One copy on the disk is enough. Without ours, the browser's may help.
            cache: unstored ? "no-cache" : "no-store",
            locate: platform.locate,
            createSha256: platform.createSha256,
            keeper: entry,
          });
          signal.throwIfAborted();
          return { readers: (readers = files.map((file) => new Reader(file))), checkpoint };
        },
      });
      await closeReaders();
      await entry?.commit();
      requireStoring();
      return result;
    } catch (error) {
      await closeReaders();
      await entry?.abandon(error);
      const rotten = entry?.inherited && error instanceof WeftError && error.code === "invalid-model";
      if (attempt === MAX_ATTEMPTS || !(error instanceof StartOver || rotten)) throw error;
    }
  }
}
