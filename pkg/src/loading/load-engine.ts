// Fills an engine with a model, its image encoder and its draft, and does so again if a GPU fails.

import { EngineClient } from "../engine/client.js";
import { Engine } from "../engine/engine.js";
import type { Connection, Reload } from "../engine/model-client.js";
import type { VisionFacts } from "../engine/vision.js";
import type { Workers } from "../engine/workers.js";
import { messageOf, WeftError, type WeftErrorCode } from "../shared/errors.js";
import { deeplyFrozen } from "../shared/frozen.js";
import { unlessAborted } from "../shared/job.js";
import type { ModelDescription } from "../shared/protocol.js";
import type { JobOptions, Runtime } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import type { Reading } from "./attempt.js";
import { loadDraft } from "./draft.js";
import { addEncoder, unwrapped } from "./encoder.js";
import { readSource } from "./read.js";
import { keptForLater, type Recipe } from "./recipe.js";
import { beginLoad, reportLoaded, streamWeights } from "./weights.js";

/** After these failures on a GPU, the load may still succeed on the CPU. */
const GPU_FAILURES: readonly WeftErrorCode[] = ["unsupported", "out-of-memory", "device-lost", "internal"];

/** All that a caller needs to know of a loaded model. It is plain data, so it can go to another tab. */
export interface LoadedFacts {
  description: ModelDescription;
  vision?: VisionFacts;
  checksum: string;
  runtime: Runtime;
}

export interface Loaded {
  engine: Engine;
  facts: LoadedFacts;
}

const isGpuFailure = (error: unknown): error is WeftError =>
  error instanceof WeftError && GPU_FAILURES.includes(error.code);

export function connect(workers: Workers, { description, runtime }: LoadedFacts): Connection {
  return { client: new EngineClient(workers, description.preprocessorHeader), runtime: deeplyFrozen(runtime) };
}

/** Connects to a model that was loaded again after a `loss`, unless it is no longer the one with this checksum. */
export async function reconnect(
  workers: Workers,
  facts: LoadedFacts,
  checksum: string,
  loss: WeftError,
): Promise<Connection> {
  if (facts.checksum === checksum) return connect(workers, facts);
  const error = new WeftError("device-lost", `${loss.message}, and the model has since changed at its source`);
  await workers.end(error);
  throw error;
}

/** After its first failure the GPU gets another chance. After the second, the model stays on the CPU. */
export function afterGpuFailures(recipe: Recipe, failures: ReadonlySet<WeftError>): Recipe {
  if (failures.size === 0) return recipe;
  const isRepeated = failures.size > 1;
  const note = `${isRepeated ? "Running on the CPU, since again" : "Loaded again, since"} ${[...failures].at(-1)!.message}.`;
  return {
    ...recipe,
    engineOptions: { ...recipe.engineOptions, ...(isRepeated && { backend: "cpu" }), notes: [note] },
  };
}

export function reloader(given: Recipe, checksum: string): Reload {
  const [recipe, failures] = [keptForLater(given), new Set<WeftError>()];
  return async (failure, signal) => {
    const { engine, facts } = await loadEngine(afterGpuFailures(recipe, failures.add(failure)), { signal });
    return reconnect(engine, facts, checksum, failure);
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
    const { notes, ...runtime } = await engine.runtime();
    const { defaultContextSize, positions = Infinity } = description;
    const contextSize = Math.min(recipe.context.contextSize ?? defaultContextSize, positions);
    const facts = { description, vision: encoder?.facts, checksum: checksum + (encoder?.checksum ?? "") };
    return { engine, facts: { ...facts, runtime: { ...runtime, contextSize, notes: [...reading.notes, ...notes] } } };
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
    const { engine, facts } = loaded;
    const ofDraft = await loadDraft(platform, engine, [source, draft], readingOptions, storedAs);
    // Checking the draft on a GPU may have changed the kernels that it runs.
    const { gpu, notes: ofEngine } = await engine.runtime();
    const notes = [...new Set([...facts.runtime.notes, ...ofEngine, ...ofDraft])];
    const runtime = { ...facts.runtime, ...(gpu && { gpu }), notes };
    return { engine, facts: { ...facts, runtime } };
  } catch (error) {
    if (await givesWay(loaded.engine, error)) return loadEngine({ ...recipe, engineOptions }, job);
    throw error;
  }
}
