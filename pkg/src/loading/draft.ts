// Loads a draft model into the engine of the model that it is to guess for.

import { addressOf } from "../cache/address.js";
import type { Engine } from "../engine/engine.js";
import { WeftError } from "../shared/errors.js";
import { unlessAborted } from "../shared/job.js";
import type { ModelSource } from "../shared/types.js";
import { checkSource } from "../sources/resolve.js";
import type { Reading } from "./attempt.js";
import type { LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { type ReadingOptions, readSource } from "./read.js";
import { beginLoad, reportLoaded, streamWeights } from "./weights.js";

async function originOf({ locate }: Platform, source: ModelSource, hubUrl?: string): Promise<string | undefined> {
  const address = await addressOf(locate, source, hubUrl);
  return address && new URL(address.hubUrl ?? address.source).origin;
}

/** Refuses a draft that is malformed, so that its model is not downloaded in vain. */
export async function checkDraft(platform: Platform, draft: ModelSource, hubUrl?: string): Promise<void> {
  await originOf(platform, checkSource("draft", draft), hubUrl);
}

/** Resolves to remarks for `runtime.notes`. The options are the model's. */
export async function loadDraft(
  platform: Platform,
  engine: Engine,
  [model, draft]: [ModelSource, ModelSource],
  options: ReadingOptions,
  storedAs: NonNullable<LoadOptions["quantize"]>,
): Promise<string[]> {
  /** Attempts share the engine, so each waits until the one before has stopped writing to it. */
  let latest: Promise<unknown> = Promise.resolve();

  async function fill(reading: Reading, earlier: Promise<unknown>): Promise<string[]> {
    await earlier.catch(() => {});
    await engine.channel.call("beginDraft", []);
    const { readers, checkpoint } = await reading.open();
    const weights = await beginLoad(engine, readers, checkpoint, storedAs);
    await engine.proveGpu(true);
    await reading.confirm(await streamWeights(engine, weights, reading.report));
    reportLoaded(weights, reading.report);
    await engine.channel.call("finishDraft", []);
    return reading.notes.map((note) => `The draft: ${note}`);
  }

  const [own, others] = await Promise.all([model, draft].map((source) => originOf(platform, source, options.hubUrl)));
  // The headers may hold the credentials of the model's server.
  const headers = own === undefined || own === others ? options.headers : undefined;
  try {
    return await readSource(platform, draft, { ...options, headers }, (reading) => {
      const filled = fill(reading, latest);
      latest = filled;
      return unlessAborted(filled, reading.signal);
    });
  } catch (error) {
    if (!(error instanceof WeftError) || options.signal?.aborted) throw error;
    const wereWithheld = headers !== options.headers && error.code === "download-failed";
    const advice = wereWithheld ? " (`headers` go only to the model's origin)" : "";
    throw new WeftError(error.code, `the draft: ${error.message}${advice}`, { cause: error });
  }
}
