// The two uses of a source: loading its model into an engine, and only downloading it into the cache.

import { profilesIn } from "../cache/gpu-profiles.js";
import { Adapters } from "../engine/adapters.js";
import { Engine, type EngineOptions } from "../engine/engine.js";
import { ModelClient } from "../engine/model-client.js";
import { Vision } from "../engine/vision.js";
import { Model } from "../model/model.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { jobOptions, unlessAborted } from "../shared/job.js";
import type { ModelSource } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import { adapterReader } from "./adapter.js";
import type { Reading } from "./attempt.js";
import { checkCompanion } from "./companion.js";
import { addEncoder, readImagesOption, unwrapped } from "./encoder.js";
import { connect, loadEngine, reloader } from "./load-engine.js";
import type { DownloadOptions, LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { readSource } from "./read.js";
import { beginLoad, streamWeights } from "./weights.js";

export async function load(platform: Platform, source: ModelSource, options?: LoadOptions): Promise<Model> {
  const {
    signal,
    onProgress,
    backend,
    threads,
    simd,
    quantize,
    draft,
    images,
    cache,
    context,
    assetsUrl,
    hubUrl,
    headers,
  } = jobOptions(options, [
    "backend",
    "threads",
    "simd",
    "quantize",
    "draft",
    "images",
    "cache",
    "context",
    "assetsUrl",
    "hubUrl",
    "headers",
  ]);
  const storedAs = check.oneOf("quantize", quantize, ["auto", "q8_0", "q4_0", "none"]);
  if (draft !== undefined) await checkCompanion(platform, "draft", draft, hubUrl);
  const { purpose, encoder } = await readImagesOption(platform, source, { images, hubUrl });
  const { contextSize, sequences, kvType, rewindLimit } = check.options(context, [
    "contextSize",
    "sequences",
    "kvType",
    "rewindLimit",
  ]);
  const contextOptions = {
    contextSize: check.optionalInteger("context.contextSize", contextSize, 1),
    sequences: check.optionalInteger("context.sequences", sequences, 1),
    kvType: check.oneOf("context.kvType", kvType, ["f16", "q8"]),
    rewindLimit: check.optionalInteger("context.rewindLimit", rewindLimit),
  };
  const readingOptions = { hubUrl, headers, purpose, cache: check.flag("cache", cache, true) };
  const engineOptions: EngineOptions = {
    backend: check.oneOf("backend", backend, ["auto", "cpu", "webgpu"]),
    threads: check.optionalInteger("threads", threads, 1),
    simd: check.oneOf("simd", simd, ["auto", "simd128"]),
    assets: assetsUrl,
    profiles: readingOptions.cache ? profilesIn(platform.openStore) : undefined,
  };
  const recipe = { platform, source, draft, encoder, storedAs, engineOptions, readingOptions };
  const loaded = await loadEngine(recipe, { signal, onProgress });
  const mayReload = loaded.engine.hasGpu && engineOptions.backend === "auto";
  const client = new ModelClient(await connect(loaded), mayReload ? reloader(recipe, loaded.checksum) : undefined);
  const { description } = loaded;
  const size = contextOptions.contextSize ?? description.defaultContextSize;
  const vision =
    loaded.vision && new Vision(client, loaded.vision, description.encoderId!, size, platform.fetchPicture);
  const adapters = new Adapters(client, adapterReader(platform, readingOptions));
  return new Model(client, description, contextOptions, adapters, vision);
}

/** Stores a model without loading it. An engine still checks the weights and takes their checksum, but keeps none. */
export async function download(platform: Platform, source: string | URL, given?: DownloadOptions): Promise<void> {
  const options = jobOptions(given, ["images", "hubUrl", "headers", "assetsUrl"]);
  const { purpose, encoder } = await readImagesOption(platform, source, options);
  const readingOptions = { ...options, purpose, cache: "required" as const };
  // The checksum depends on `quantize`, and should be the one that a load with the default will take.
  let storedAs: NonNullable<LoadOptions["quantize"]> = "auto";

  async function pass(engine: Engine, reading: Reading): Promise<void> {
    const opened = await reading.open();
    const { readers, checkpoint } = opened;
    const weights = await beginLoad(engine, readers, checkpoint, storedAs).catch((error: WeftError) => {
      if (!checkpoint || error.code !== "out-of-memory" || storedAs === "q4_0") throw error;
      // A checkpoint that fits only when quantised to Q4_0 is still worth storing.
      storedAs = "q4_0";
      throw new StartOver(error.message, { cause: error });
    });
    const recipe = { platform, source, encoder, storedAs, readingOptions };
    await addEncoder(engine, recipe, [reading, opened, weights], { discards: true });
    await engine.channel.call("discardWeights", []);
    await reading.confirm(await streamWeights(engine, weights, reading.report));
  }

  await readSource(platform, source, readingOptions, async (reading) => {
    if (reading.stored && encoder === undefined) return reading.open().then(() => reading.confirm());
    const engine = new Engine(platform, { backend: "cpu", threads: 1, simd: "auto", assets: options.assetsUrl });
    await unlessAborted(pass(engine, reading), reading.signal).finally(() =>
      engine.end(new WeftError("disposed", "the model is only being downloaded")),
    );
  }).catch((error: unknown) => {
    throw unwrapped(error);
  });
}
