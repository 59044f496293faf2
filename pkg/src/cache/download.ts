// A load without the loading: the model's headers are checked, and its weights only pass by on their way to the store.

import { unlessAborted } from "../abort.js";
import { jobOptions } from "../channel.js";
import { Engine } from "../engine.js";
import { WeftError } from "../errors.js";
import { beginLoad, streamWeights } from "../load.js";
import type { Platform } from "../platform.js";
import { httpOptions } from "../sources/http.js";
import { Reader } from "../sources/reader.js";
import { resolveSource } from "../sources/resolve.js";
import type { DownloadOptions } from "../types.js";
import type { Address } from "./address.js";
import { Entry } from "./entry.js";

export async function download(platform: Platform, address: Address, options?: DownloadOptions): Promise<void> {
  const { signal, onProgress, hubUrl, headers, assetsUrl } = jobOptions(options, ["hubUrl", "headers", "assetsUrl"]);
  const reading = new AbortController();
  const http = httpOptions(headers, true, reading.signal);
  const entry = await Entry.join(platform, address, http);
  const throwIfNotStoring = () => {
    if (entry.failure) throw entry.failure;
  };

  let engine: Engine | undefined;
  let readers: Reader[] = [];
  const endEngine = () => engine?.end(new WeftError("disposed", "the model is only being downloaded"));
  const run = async () => {
    throwIfNotStoring();
    engine = new Engine(platform, { backend: "cpu", threads: 1, simd: "auto", assets: assetsUrl });
    const { files, checkpoint } = await resolveSource(platform, address.source, { hubUrl, ...http, keeper: entry });
    readers = files.map((file) => new Reader(file));
    // The smallest form, so that nothing is refused which could be loaded.
    const weights = await beginLoad(engine, readers, checkpoint, "q4_0");
    await endEngine();
    await streamWeights(
      weights,
      () => Promise.resolve(throwIfNotStoring()),
      (progress) => reading.signal.aborted || onProgress?.(progress),
    );
  };

  try {
    if (!entry.stored) await unlessAborted(run(), signal);
    await entry.commit();
    throwIfNotStoring();
  } finally {
    reading.abort();
    await Promise.all([endEngine(), ...readers.map((reader) => reader.close())]);
    await entry.leave();
  }
}
