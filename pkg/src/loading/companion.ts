// Reads a source that a load names beside its model: a draft, or an image encoder.

import { addressOf } from "../cache/address.js";
import { WeftError } from "../shared/errors.js";
import { unlessAborted } from "../shared/job.js";
import type { ModelSource } from "../shared/types.js";
import { checkSource } from "../sources/resolve.js";
import type { Consume } from "./attempt.js";
import type { Platform } from "./platform.js";
import { type ReadingOptions, readSource } from "./read.js";

async function originOf({ locate }: Platform, source: ModelSource, hubUrl?: string): Promise<string | undefined> {
  const address = await addressOf(locate, source, hubUrl);
  return address && new URL(address.hubUrl ?? address.source).origin;
}

/** Refuses a source that is malformed, so that its model is not downloaded in vain. */
export async function checkCompanion(
  platform: Platform,
  option: string,
  source: ModelSource,
  hubUrl?: string,
): Promise<void> {
  await originOf(platform, checkSource(option, source), hubUrl);
}

/** Reads a source into an engine that all attempts share. Each waits until the one before has stopped writing to it. */
export function readInTurn<T>(
  platform: Platform,
  source: ModelSource,
  options: ReadingOptions,
  fill: Consume<T>,
): Promise<T> {
  let latest: Promise<unknown> = Promise.resolve();
  return readSource(platform, source, options, (reading) => {
    const filled = latest.catch(() => {}).then(() => fill(reading));
    latest = filled;
    return unlessAborted(filled, reading.signal);
  });
}

/** The options are the model's. `name` goes before the message of an error. */
export async function readCompanion<T>(
  platform: Platform,
  name: string,
  [model, companion]: [ModelSource, ModelSource],
  options: ReadingOptions,
  fill: Consume<T>,
): Promise<T> {
  const [own, others] = await Promise.all(
    [model, companion].map((source) => originOf(platform, source, options.hubUrl)),
  );
  // The headers may hold the credentials of the model's server.
  const headers = own === undefined || own === others ? options.headers : undefined;
  try {
    return await readInTurn(platform, companion, { ...options, headers }, fill);
  } catch (error) {
    if (!(error instanceof WeftError) || options.signal?.aborted) throw error;
    const wereWithheld = headers !== options.headers && error.code === "download-failed";
    const advice = wereWithheld ? " (`headers` go only to the model's origin)" : "";
    throw new WeftError(error.code, `${name}: ${error.message}${advice}`, { cause: error });
  }
}
