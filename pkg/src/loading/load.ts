// The two uses of a source: loading its model into an engine, and only downloading it into the cache.

import { Adapters, type ReadAdapter } from "../engine/adapters.js";
import { Engine } from "../engine/engine.js";
import { ModelClient } from "../engine/model-client.js";
import { Vision } from "../engine/vision.js";
import { loadSpeech } from "../engine/workers.js";
import { Model } from "../model/model.js";
import { WeftError } from "../shared/errors.js";
import { jobOptions, unlessAborted } from "../shared/job.js";
import type { JobOptions, ModelSource } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import { adapterReader } from "./adapter.js";
import type { Reading } from "./attempt.js";
import { addEncoder, readImagesOption, unwrapped } from "./encoder.js";
import { connect, type LoadedFacts, loadEngine, reloader } from "./load-engine.js";
import type { DownloadOptions, LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { readSource } from "./read.js";
import { readRecipe, type Recipe } from "./recipe.js";
import { beginLoad, streamWeights } from "./weights.js";

export function modelOf(
  { platform, context, engineOptions }: Recipe,
  facts: LoadedFacts,
  client: ModelClient,
  readAdapter: ReadAdapter,
): Model {
  const { description } = facts;
  const vision =
    facts.vision &&
    new Vision(client, facts.vision, description.encoderId!, client.runtime.contextSize, platform.fetchPicture);
  const speech = () => loadSpeech(platform, engineOptions.assets);
  return new Model(client, description, context, new Adapters(client, readAdapter), speech, vision);
}

export async function loadRecipe(recipe: Recipe, job: JobOptions): Promise<Model> {
  const { engine, facts } = await loadEngine(recipe, job);
  const mayReload = engine.hasGpu && recipe.engineOptions.backend === "auto";
  const client = new ModelClient(connect(engine, facts), mayReload ? reloader(recipe, facts.checksum) : undefined);
  const { hubUrl, cache } = recipe.readingOptions;
  return modelOf(recipe, facts, client, adapterReader(recipe.platform, { hubUrl, cache: cache === true }));
}

export async function load(platform: Platform, source: ModelSource, options?: LoadOptions): Promise<Model> {
  return loadRecipe(...(await readRecipe(platform, source, options)));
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
