// The two uses of a source: loading its model into an engine, and only downloading it into the cache.

import { Engine, type EngineOptions } from "../engine/engine.js";
import { Model } from "../model/model.js";
import * as check from "../shared/check.js";
import { WeftError, type WeftErrorCode } from "../shared/errors.js";
import { jobOptions, unlessAborted } from "../shared/job.js";
import type { ModelDescription } from "../shared/protocol.js";
import type { ModelSource, Runtime } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import type { Reading } from "./attempt.js";
import { checkDraft, loadDraft } from "./draft.js";
import type { DownloadOptions, LoadOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { readSource } from "./read.js";
import { beginLoad, reportLoaded, streamWeights } from "./weights.js";

/** After these failures on a GPU, the load may still succeed on the CPU. */
const GPU_FAILURES: readonly WeftErrorCode[] = ["unsupported", "out-of-memory", "device-lost", "internal"];

/** An engine that holds a model. */
interface Loaded {
  engine: Engine;
  runtime: Runtime;
  description: ModelDescription;
  notes: string[];
}

export async function load(platform: Platform, source: ModelSource, options?: LoadOptions): Promise<Model> {
  const { signal, onProgress, backend, threads, simd, quantize, draft, cache, context, assetsUrl, hubUrl, headers } =
    jobOptions(options, [
      "backend",
      "threads",
      "simd",
      "quantize",
      "draft",
      "cache",
      "context",
      "assetsUrl",
      "hubUrl",
      "headers",
    ]);
  const storedAs = check.oneOf("quantize", quantize, ["auto", "q8_0", "q4_0", "none"]);
  if (draft !== undefined) await checkDraft(platform, draft, hubUrl);
  const { contextSize, sequences } = check.options(context, ["contextSize", "sequences"]);
  const contextOptions = {
    contextSize: check.optionalInteger("context.contextSize", contextSize, 1),
    sequences: check.optionalInteger("context.sequences", sequences, 1),
  };
  let engineOptions: EngineOptions = {
    backend: check.oneOf("backend", backend, ["auto", "cpu", "webgpu"]),
    threads: check.optionalInteger("threads", threads, 1),
    simd: check.oneOf("simd", simd, ["auto", "simd128"]),
    assets: assetsUrl,
  };

  const mayLeaveGpu = (engine: Engine) => engine.hasGpu && engineOptions.backend === "auto";

  const modelOf = ({ engine, runtime, description, notes }: Loaded) =>
    new Model(engine, Object.freeze({ ...runtime, notes: Object.freeze([...notes]) }), description, contextOptions);

  async function fill(engine: Engine, reading: Reading): Promise<Loaded> {
    const { readers, checkpoint } = await reading.open();
    const weights = await beginLoad(engine, readers, checkpoint, storedAs);
    const checksum = await streamWeights(engine, weights, reading.report);
    reportLoaded(weights, reading.report);
    const description = await engine.channel.call("finishLoad", []);
    await reading.confirm(checksum);
    const runtime = await engine.runtime;
    const loaded = { engine, runtime, description, notes: [...reading.notes, ...runtime.notes] };
    if (mayLeaveGpu(engine) && description.info.kind !== "vocabulary") {
      // Creating a context compiles the model's shaders, so a failure shows while the CPU can still take over.
      const { id } = await engine.channel.call("createContext", [{ contextSize: 16 }, []]);
      await engine.channel.call("disposeContext", [id]);
    }
    return loaded;
  }

  const readingOptions = { signal, onProgress, hubUrl, headers, cache: check.flag("cache", cache, true) };
  const loaded = await readSource(platform, source, readingOptions, async (reading) => {
    const engine = new Engine(platform, engineOptions);
    try {
      return await unlessAborted(fill(engine, reading), reading.signal);
    } catch (error) {
      await engine.end(new WeftError("disposed", "the model did not load"));
      const isGpuFailure = error instanceof WeftError && GPU_FAILURES.includes(error.code);
      if (isGpuFailure && mayLeaveGpu(engine) && !reading.signal.aborted) {
        engineOptions = { ...engineOptions, backend: "cpu", notes: [`Running on the CPU: ${error.message}.`] };
        throw new StartOver(error.message, { cause: error });
      }
      throw error;
    }
  });
  if (draft === undefined) return modelOf(loaded);
  try {
    loaded.notes.push(...(await loadDraft(platform, loaded.engine, [source, draft], readingOptions, storedAs)));
  } catch (error) {
    await loaded.engine.end(new WeftError("disposed", "the draft did not load"));
    throw error;
  }
  return modelOf(loaded);
}

/** Stores a model without loading it. An engine still checks the weights and takes their checksum, but keeps none. */
export async function download(platform: Platform, source: string | URL, given?: DownloadOptions): Promise<void> {
  const options = jobOptions(given, ["hubUrl", "headers", "assetsUrl"]);
  // The checksum depends on `quantize`, and should be the one that a load with the default will take.
  let storedAs: NonNullable<LoadOptions["quantize"]> = "auto";

  async function pass(engine: Engine, reading: Reading): Promise<void> {
    const { readers, checkpoint } = await reading.open();
    const weights = await beginLoad(engine, readers, checkpoint, storedAs).catch((error: WeftError) => {
      if (!checkpoint || error.code !== "out-of-memory" || storedAs === "q4_0") throw error;
      // A checkpoint that fits only when quantised to Q4_0 is still worth storing.
      storedAs = "q4_0";
      throw new StartOver(error.message, { cause: error });
    });
    await engine.channel.call("discardWeights", []);
    await reading.confirm(await streamWeights(engine, weights, reading.report));
  }

  await readSource(platform, source, { ...options, cache: "required" }, async (reading) => {
    if (reading.stored) return reading.open().then(() => reading.confirm());
    const engine = new Engine(platform, { backend: "cpu", threads: 1, simd: "auto", assets: options.assetsUrl });
    await unlessAborted(pass(engine, reading), reading.signal).finally(() =>
      engine.end(new WeftError("disposed", "the model is only being downloaded")),
    );
  });
}
