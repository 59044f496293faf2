// Fills an engine with a model, its image encoder and its draft, and does so again if a GPU fails.

import { EngineClient } from "../engine/client.js";
import { Engine, type EngineOptions } from "../engine/engine.js";
import type { Connection, Reload } from "../engine/model-client.js";
import type { VisionFacts } from "../engine/vision.js";
import { messageOf, WeftError, type WeftErrorCode } from "../shared/errors.js";
import { deeplyFrozen } from "../shared/frozen.js";
import { unlessAborted } from "../shared/job.js";
import type { ModelDescription } from "../shared/protocol.js";
import type { JobOptions, ModelSource } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import { parseHeaders } from "../sources/request.js";
import { checkSource } from "../sources/resolve.js";
import type { Reading } from "./attempt.js";
import { loadDraft } from "./draft.js";
import { addEncoder, type EncoderRecipe, unwrapped } from "./encoder.js";
import { readSource } from "./read.js";
import { beginLoad, reportLoaded, streamWeights } from "./weights.js";

/** After these failures on a GPU, the load may still succeed on the CPU. */
const GPU_FAILURES: readonly WeftErrorCode[] = ["unsupported", "out-of-memory", "device-lost", "internal"];

/** All that a load was told, apart from its signal and its listener. */
export interface Recipe extends EncoderRecipe {
  draft?: ModelSource;
  engineOptions: EngineOptions;
}

/** An engine that holds a model. */
interface Loaded {
  engine: Engine;
  description: ModelDescription;
  vision?: VisionFacts;
  checksum: string;
  notes: string[];
}

const isGpuFailure = (error: unknown): error is WeftError =>
  error instanceof WeftError && GPU_FAILURES.includes(error.code);

export async function connect({ engine, description, notes }: Loaded): Promise<Connection> {
  const runtime = await engine.runtime();
  return {
    client: new EngineClient(engine, description.preprocessorHeader),
    runtime: deeplyFrozen({ ...runtime, notes: [...notes, ...runtime.notes] }),
  };
}

/** After its first failure the GPU gets another chance. After the second, the model stays on the CPU. */
export function reloader(recipe: Recipe, checksum: string): Reload {
  // Later, a relative address may lead elsewhere, and the caller may have changed the lists that it gave.
  const platform = { ...recipe.platform, locate: recipe.platform.locateFromHere() };
  const [source, draft, encoder] = [
    checkSource("the source", recipe.source),
    recipe.draft && checkSource("draft", recipe.draft),
    recipe.encoder && checkSource("images", recipe.encoder),
  ];
  const headers = Object.fromEntries(parseHeaders(recipe.readingOptions.headers));
  const readingOptions = { ...recipe.readingOptions, headers, keepsStored: true };
  const failures = new Set<WeftError>();
  return async (failure, signal) => {
    const isRepeated = failures.add(failure).size > 1;
    const note = `${isRepeated ? "Running on the CPU, since again" : "Loaded again, since"} ${failure.message}.`;
    const engineOptions = { ...recipe.engineOptions, ...(isRepeated && { backend: "cpu" as const }), notes: [note] };
    const loaded = await loadEngine(
      { ...recipe, platform, source, draft, encoder, readingOptions, engineOptions },
      { signal },
    );
    if (loaded.checksum === checksum) return connect(loaded);
    const error = new WeftError("device-lost", `${failure.message}, and the model has since changed at its source`);
    await loaded.engine.end(error);
    throw error;
  };
}

/** Loads a model and its draft. With "auto", it starts over on the CPU if a GPU fails at either. */
export async function loadEngine(recipe: Recipe, job: JobOptions): Promise<Loaded> {
  const { platform, source, draft, storedAs } = recipe;
  const readingOptions = { ...recipe.readingOptions, ...job };
  let { engineOptions } = recipe;

  /** Ends the engine, and returns whether the CPU is to take over. */
  async function givesWay(engine: Engine, error: unknown): Promise<boolean> {
    await engine.end(new WeftError("disposed", "the model did not load"));
    if (!isGpuFailure(error) || !engine.hasGpu || engineOptions.backend !== "auto") return false;
    const notes = [...(engineOptions.notes ?? []), `Running on the CPU: ${error.message}.`];
    engineOptions = { ...engineOptions, backend: "cpu", notes };
    return true;
  }

  async function fill(engine: Engine, reading: Reading): Promise<Loaded> {
    const opened = await reading.open();
    const weights = await beginLoad(engine, opened.readers, opened.checkpoint, storedAs);
    await engine.proveGpu(false);
    const encoder = await addEncoder(engine, recipe, [reading, opened, weights]);
    const checksum = await streamWeights(engine, weights, reading.report);
    reportLoaded(weights, reading.report);
    const description = await engine.channel.call("finishLoad", [encoder?.facts.largestGrid ?? 0]);
    await reading.confirm(checksum);
    await engine.runtime();
    return {
      engine,
      description,
      vision: encoder?.facts,
      checksum: checksum + (encoder?.checksum ?? ""),
      notes: [...reading.notes],
    };
  }

  const loaded = await readSource(platform, source, readingOptions, async (reading) => {
    const engine = new Engine(platform, engineOptions);
    try {
      return await unlessAborted(fill(engine, reading), reading.signal);
    } catch (error) {
      const startsOver = (await givesWay(engine, unwrapped(error))) && !reading.signal.aborted;
      throw startsOver ? new StartOver(messageOf(error), { cause: error }) : error;
    }
  }).catch((error: unknown) => {
    throw unwrapped(error);
  });
  if (draft === undefined) return loaded;
  try {
    loaded.notes.push(...(await loadDraft(platform, loaded.engine, [source, draft], readingOptions, storedAs)));
    return loaded;
  } catch (error) {
    if (await givesWay(loaded.engine, error)) return loadEngine({ ...recipe, engineOptions }, job);
    throw error;
  }
}
