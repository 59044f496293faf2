// Loads a draft model into the engine of the model that it is to guess for.

import type { Engine } from "../engine/engine.js";
import type { ModelSource } from "../shared/types.js";
import { readCompanion } from "./companion.js";
import type { LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import type { ReadingOptions } from "./read.js";
import { beginLoad, reportLoaded, streamWeights } from "./weights.js";

/** Resolves to remarks for `runtime.notes`. The options are the model's. */
export function loadDraft(
  platform: Platform,
  engine: Engine,
  sources: [model: ModelSource, draft: ModelSource],
  options: ReadingOptions,
  storedAs: NonNullable<LoadOptions["quantize"]>,
): Promise<string[]> {
  return readCompanion(platform, "the draft", sources, { ...options, purpose: undefined }, async (reading) => {
    await engine.channel.call("beginDraft", []);
    const { readers, checkpoint } = await reading.open();
    const weights = await beginLoad(engine, readers, checkpoint, storedAs);
    await engine.proveGpu(true);
    await reading.confirm(await streamWeights(engine, weights, reading.report));
    reportLoaded(weights, reading.report);
    await engine.channel.call("finishDraft", []);
    return reading.notes.map((note) => `The draft: ${note}`);
  });
}
