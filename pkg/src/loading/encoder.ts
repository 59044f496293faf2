// Adds an image encoder to a model whose headers have been read. So a wrong one is refused before any weights download.

import { addressOf } from "../cache/address.js";
import type { Engine } from "../engine/engine.js";
import type { VisionFacts } from "../engine/vision.js";
import * as check from "../shared/check.js";
import type { ModelSource } from "../shared/types.js";
import { PROCESSOR_FILES } from "../sources/checkpoint.js";
import type { OpenedFiles, Reading } from "./attempt.js";
import { checkCompanion, readCompanion } from "./companion.js";
import type { DownloadOptions, LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import type { ReadingOptions } from "./read.js";
import { readHeaders, streamWeights, type WeightFile } from "./weights.js";

export interface EncoderRecipe {
  platform: Platform;
  source: ModelSource;
  /** The encoder's source, if it is not the model's. */
  encoder?: ModelSource;
  storedAs: NonNullable<LoadOptions["quantize"]>;
  readingOptions: ReadingOptions;
}

/** Carries an error of the encoder's own source past the reading of the model, which would take it for the model's. */
export class EncoderFailure extends Error {}

export const unwrapped = (error: unknown): unknown => (error instanceof EncoderFailure ? error.cause : error);

/** Checks the option `images`. */
export async function readImagesOption(platform: Platform, source: ModelSource, { images, hubUrl }: DownloadOptions) {
  if (images === undefined || typeof images === "boolean") {
    return { purpose: check.flag("images", images) ? ("model and images" as const) : undefined };
  }
  await checkCompanion(platform, "images", images, hubUrl);
  const [own, other] = await Promise.all([source, images].map((one) => addressOf(platform.locate, one, hubUrl)));
  return own && own.key === other?.key ? { purpose: "model and images" as const } : { encoder: images };
}

export async function beginEncoder(
  engine: Engine,
  { readers, checkpoint }: OpenedFiles,
  storedAs: EncoderRecipe["storedAs"],
) {
  await engine.channel.call("dropHeaders", []);
  await readHeaders(engine, readers, checkpoint !== undefined);
  const only = (names: string[]) =>
    checkpoint && Object.fromEntries(names.map((name) => [name, checkpoint.documents[name]]));
  const config = checkpoint && { name: checkpoint.name, documents: only(["config.json"])! };
  const { facts, ends } = await engine.channel.call("beginEncoder", [readers.length, config, storedAs]);
  const settings = JSON.stringify([facts.metadata, only(PROCESSOR_FILES)]);
  const processor = await engine.inPictureWorker(settings, (channel) => channel.call("processorFacts", []));
  await engine.proveGpu(true);
  return { facts: { ...facts, ...processor, settings } satisfies VisionFacts, ends };
}

/**
 * An encoder from the model's own source adds to `weights`, and comes in with those. One from another source is read here.
 * `discards` is for a download, which keeps no weights.
 */
export async function addEncoder(
  engine: Engine,
  { platform, source, encoder, storedAs, readingOptions }: EncoderRecipe,
  [reading, opened, weights]: [Reading, OpenedFiles, WeightFile[]],
  { discards = false } = {},
): Promise<{ facts: VisionFacts; checksum: string } | undefined> {
  if (encoder === undefined) {
    if (!readingOptions.purpose) return undefined;
    const { projector } = opened;
    const { facts, ends } = await beginEncoder(engine, projector ? { readers: [projector] } : opened, storedAs);
    await projector?.rewind();
    if (projector) weights.push({ reader: projector, end: ends[0], numbers: [weights.length, 0] });
    else
      weights.forEach((file, index) =>
        Object.assign(file, { end: Math.max(file.end, ends[index]), numbers: [index, index] }),
      );
    return { facts, checksum: "" };
  }

  // A server would not keep the model's connection for so long.
  for (const { reader } of weights) if (reader.file.stage === "download") await reader.rewind();
  const options = {
    ...readingOptions,
    purpose: "image encoder" as const,
    signal: reading.signal,
    onProgress: reading.report,
  };
  return readCompanion(platform, "the image encoder", [source, encoder], options, async (own) => {
    const files = await own.open();
    const { facts, ends } = await beginEncoder(engine, files, storedAs);
    if (discards) await engine.channel.call("discardWeights", []);
    const its = files.readers.map((reader, index): WeightFile => ({
      reader,
      end: ends[index],
      numbers: [undefined, index],
    }));
    const checksum = await streamWeights(engine, its, own.report);
    await own.confirm(checksum);
    reading.notes.push(...own.notes.map((note) => `The image encoder: ${note}`));
    return { facts, checksum };
  }).catch((cause: unknown) => {
    throw reading.signal.aborted ? cause : new EncoderFailure("the image encoder did not load", { cause });
  });
}
