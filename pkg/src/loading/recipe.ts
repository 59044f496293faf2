// Checks the options of a load.

import { profilesIn } from "../cache/gpu-profiles.js";
import type { EngineOptions } from "../engine/engine.js";
import * as check from "../shared/check.js";
import { jobOptions } from "../shared/job.js";
import type { ContextSizes } from "../shared/protocol.js";
import type { JobOptions, ModelSource } from "../shared/types.js";
import { parseHeaders } from "../sources/request.js";
import { checkSource } from "../sources/resolve.js";
import { checkCompanion } from "./companion.js";
import { type EncoderRecipe, readImagesOption } from "./encoder.js";
import type { LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";

/** All that a load was told, apart from its signal and its listener. */
export interface Recipe extends EncoderRecipe {
  draft?: ModelSource;
  engineOptions: EngineOptions;
  context: ContextSizes;
}

export async function readRecipe(
  platform: Platform,
  source: ModelSource,
  options?: LoadOptions,
): Promise<[Recipe, JobOptions]> {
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
  const recipe = { platform, source, draft, encoder, storedAs, engineOptions, readingOptions, context: contextOptions };
  return [recipe, { signal, onProgress }];
}

/** For loading the same model again. By then a relative address may lead elsewhere, and the caller may have changed its lists. */
export function keptForLater({ platform, source, draft, encoder, readingOptions, ...rest }: Recipe): Recipe {
  return {
    ...rest,
    platform: { ...platform, locate: platform.locateFromHere() },
    source: checkSource("the source", source),
    draft: draft && checkSource("draft", draft),
    encoder: encoder && checkSource("images", encoder),
    readingOptions: {
      ...readingOptions,
      headers: Object.fromEntries(parseHeaders(readingOptions.headers)),
      keepsStored: true,
    },
  };
}
