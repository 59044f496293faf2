// `inspectModel`: the first half of a load, which ends where the weights would be allocated.

import { addressOf } from "../cache/address.js";
import { peekAt } from "../cache/claim.js";
import { isDocument } from "../cache/format.js";
import { Engine } from "../engine/engine.js";
import { sum } from "../openai/usage.js";
import { WeftError } from "../shared/errors.js";
import { deeplyFrozen } from "../shared/frozen.js";
import type { ModelInfo, ModelSource } from "../shared/types.js";
import { agree } from "../sources/version.js";
import type { OpenedFiles, Reading } from "./attempt.js";
import { readCompanion, readInTurn } from "./companion.js";
import { addEncoder, beginEncoder } from "./encoder.js";
import type { LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import type { ReadingOptions } from "./read.js";
import { readRecipe, type Recipe } from "./recipe.js";
import { beginLoad, requireWhole, type WeightFile } from "./weights.js";

/** What `inspectModel` finds. The sizes include an image encoder and a draft, if the options ask for them. */
export interface ModelInspection {
  /** What `model.info` would be. */
  info: ModelInfo;
  /** The size of its files, of which `bytes` need no download: they are stored, or on this device. */
  totalBytes: number;
  bytes: number;
  /** The weights as they would be loaded. */
  weightBytes: number;
  /** Those, and the context of `options.context` when it is full. */
  memoryBytes: number;
}

type Download = Pick<ModelInspection, "bytes" | "totalBytes">;

/** The size of a source's files, and how much of them is here. Their headers have been read. */
async function downloadOf(
  { platform, readingOptions }: Recipe,
  source: ModelSource,
  [reading, { checkpoint }, weights]: [Reading, OpenedFiles, Omit<WeightFile, "numbers">[]],
): Promise<Download> {
  await reading.confirmHeaders();
  const files = weights.map(({ reader: { file } }) => file);
  weights.forEach((one) => requireWhole(one, one.reader.file.size));
  const sizes = files.map(
    ({ size, upstream }, index) => size ?? Math.max(upstream?.version?.validators?.length ?? 0, weights[index].end),
  );
  const totalBytes = sum(sizes) + new Blob(Object.values(checkpoint?.documents ?? {})).size;
  if (files[0].stage === "load") return { bytes: totalBytes, totalBytes };

  const address = readingOptions.cache && (await addressOf(platform.locate, source, readingOptions.hubUrl));
  const { record, lengths } = (address ? await peekAt(platform.openStore, address) : undefined)?.contents ?? {};
  const byPath = new Map([...(record?.files ?? []), ...(record?.pending ?? [])].map((file) => [file.path, file]));
  const usable = [...byPath.values()].filter((stored) => {
    const { sha256, validators } =
      files.find(({ upstream }) => upstream?.path === stored.path)?.upstream?.version ?? {};
    return isDocument(stored.path) || (sha256 ? sha256 === stored.sha256 : validators && agree(stored, validators));
  });
  return { bytes: Math.min(totalBytes, sum(usable.map(({ id }) => lengths!.get(id)!))), totalBytes };
}

export async function inspect(
  platform: Platform,
  source: ModelSource,
  options?: LoadOptions,
): Promise<ModelInspection> {
  const [recipe, job] = await readRecipe(platform, source, options);
  const { encoder, draft, storedAs, context } = recipe;
  const readingOptions: ReadingOptions = {
    ...recipe.readingOptions,
    ...job,
    cache: recipe.readingOptions.cache && "read",
  };
  const engine = new Engine(platform, { ...recipe.engineOptions, backend: "cpu", threads: 1 });
  const call = engine.channel.call.bind(engine.channel);

  /** Reads the headers of the model, or of its draft. */
  async function readModel(reading: Reading, own: ModelSource, purpose: ReadingOptions["purpose"]) {
    await engine.started;
    await call("beginInspection", []);
    const opened = await reading.open();
    const weights = await beginLoad(engine, opened.readers, opened.checkpoint, storedAs);
    await addEncoder(engine, { ...recipe, encoder: undefined, readingOptions: { ...readingOptions, purpose } }, [
      reading,
      opened,
      weights,
    ]);
    return downloadOf(recipe, own, [reading, opened, weights]);
  }

  async function readEncoder(reading: Reading) {
    const opened = await reading.open();
    const { ends } = await beginEncoder(engine, opened, storedAs);
    const weights = opened.readers.map((reader, index) => ({ reader, end: ends[index] }));
    return downloadOf(recipe, encoder!, [reading, opened, weights]);
  }

  try {
    const { purpose } = readingOptions;
    const downloads = [
      await readInTurn(platform, source, readingOptions, (reading) => readModel(reading, source, purpose)),
    ];
    if (encoder !== undefined) {
      const own = { ...readingOptions, purpose: "image encoder" as const };
      downloads.push(await readCompanion(platform, "the image encoder", [source, encoder], own, readEncoder));
    }
    const models = [await call("finishInspection", [context])];
    if (draft !== undefined) {
      const own = { ...readingOptions, purpose: undefined };
      downloads.push(
        await readCompanion(platform, "the draft", [source, draft], own, (reading) =>
          readModel(reading, draft, undefined),
        ),
      );
      models.push(await call("finishInspection", [context]));
    }
    const [{ info }] = models;
    return {
      info: deeplyFrozen((purpose ?? encoder) === undefined ? info : { ...info, inputs: ["text", "image"] }),
      totalBytes: sum(downloads.map(({ totalBytes }) => totalBytes)),
      bytes: sum(downloads.map(({ bytes }) => bytes)),
      weightBytes: sum(models.map(({ weightBytes }) => weightBytes)),
      memoryBytes: sum(models.map(({ weightBytes, contextBytes }) => weightBytes + contextBytes)),
    };
  } finally {
    await engine.end(new WeftError("disposed", "the model is only being inspected"));
  }
}
