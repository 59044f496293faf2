// Reads a model's files on the caller's thread while the worker repacks what has arrived.

import { unlessAborted } from "./abort.js";
import { jobOptions } from "./channel.js";
import * as check from "./check.js";
import { Engine, type EngineOptions } from "./engine.js";
import { WeftError, type WeftErrorCode } from "./errors.js";
import { Model } from "./model.js";
import type { Platform } from "./platform.js";
import { type Reading, readSource } from "./reading.js";
import type { Checkpoint } from "./sources/layout.js";
import type { Piece } from "./sources/pieces.js";
import type { Reader } from "./sources/reader.js";
import { StartOver } from "./sources/retry.js";
import type { LoadOptions, ModelSource, Progress } from "./types.js";

/** How far reading may run ahead of repacking. */
const PIECES_IN_FLIGHT = 8;
const FIRST_HEADER_BYTES = 1 << 16;
/** What a GPU may fail with where the CPU would not. */
const GPU_FAILURES: readonly WeftErrorCode[] = ["unsupported", "out-of-memory", "device-lost", "internal"];

export async function load(platform: Platform, source: ModelSource, options?: LoadOptions): Promise<Model> {
  const { signal, onProgress, backend, threads, simd, quantize, cache, context, assetsUrl, hubUrl, headers } =
    jobOptions(options, [
      "backend",
      "threads",
      "simd",
      "quantize",
      "cache",
      "context",
      "assetsUrl",
      "hubUrl",
      "headers",
    ]);
  const storedAs = check.choice("quantize", quantize, ["q8_0", "q4_0", "none"]);
  const { contextSize, sequences } = check.options(context, ["contextSize", "sequences"]);
  const contextOptions = {
    contextSize: check.optionalInteger("context.contextSize", contextSize, 1),
    sequences: check.optionalInteger("context.sequences", sequences, 1),
  };
  let engineOptions: EngineOptions = {
    backend: check.choice("backend", backend, ["auto", "cpu", "webgpu"]),
    threads: check.optionalInteger("threads", threads, 1),
    simd: check.choice("simd", simd, ["auto", "simd128"]),
    assets: assetsUrl,
  };

  const mayLeaveGpu = (engine: Engine) => engine.hasGpu && engineOptions.backend === "auto";

  async function fill(engine: Engine, reading: Reading): Promise<Model> {
    const { readers, checkpoint } = await reading.open();
    const weights = await beginLoad(engine, readers, checkpoint, storedAs);
    await streamWeights(
      weights,
      (index, offset, piece) =>
        engine.channel.call("writeWeights", [index, offset, piece], { transfer: [piece.buffer] }),
      reading.report,
    );
    const { total } = weights;
    if (readers[0].file.stage === "download") reading.report({ stage: "load", done: total, total });
    const { info, pieces } = await engine.channel.call("finishLoad", []);
    const model = new Model(engine, await engine.runtime, info, pieces, contextOptions);
    if (mayLeaveGpu(engine) && info.kind !== "vocabulary") {
      // Only a context compiles the model's own kernels.
      await (await model.createContext({ contextSize: 16 })).dispose();
    }
    return model;
  }

  const readingOptions = { signal, onProgress, hubUrl, headers, cache: check.flag("cache", cache, true) };
  return readSource(platform, source, readingOptions, async (reading) => {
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
}

/** A model's files in the engine's order, and where each one's weights end. */
interface Weights {
  readers: Reader[];
  ends: number[];
  total: number;
}

/** Checks the model by its headers. */
export async function beginLoad(
  engine: Engine,
  readers: Reader[],
  checkpoint: Checkpoint | undefined,
  storedAs: NonNullable<LoadOptions["quantize"]>,
): Promise<Weights> {
  await readHeaders(engine, readers, checkpoint ? "readShardHeader" : "readGgufHeader");
  if (!checkpoint) readers = (await engine.channel.call("partOrder", [])).map((index) => readers[index]);
  await engine.backend;
  const ends = await engine.channel.call("beginLoad", [readers.length, checkpoint, storedAs]);
  return { readers, ends, total: ends.reduce((a, b) => a + b, 0) };
}

/** Reads all headers first, so that a model that cannot run is refused before its weights download. */
async function readHeaders(engine: Engine, readers: Reader[], method: "readShardHeader" | "readGgufHeader") {
  for (const reader of readers) {
    const { file } = reader;
    for (let wanted = FIRST_HEADER_BYTES; wanted > 0;) {
      const [start] = await Promise.all([reader.peek(wanted), engine.started]);
      const { length } = start;
      if (length === 0) throw new WeftError("invalid-model", `${file.name} is empty`);
      const needed = await engine.channel.call(method, [file.name, start], { transfer: [start.buffer] });
      if (needed > 0 && length < wanted) {
        throw new WeftError(
          "invalid-model",
          `${file.name} is truncated: it ends after ${length} bytes, inside its header`,
        );
      }
      wanted = needed && Math.max(needed, wanted === FIRST_HEADER_BYTES ? 4 << 20 : 2 * wanted);
    }
    // Shards start over later: downloads that all stayed open would exhaust the browser's connections.
    if (readers.length > 1) await reader.rewind();
  }
}

export async function streamWeights(
  { readers, ends, total }: Weights,
  take: (index: number, offset: number, piece: Piece) => Promise<void>,
  report: (progress: Progress) => void,
): Promise<void> {
  const requireWhole = (index: number, size = Infinity) => {
    if (size >= ends[index]) return;
    const { name } = readers[index].file;
    throw new WeftError("invalid-model", `${name} is truncated: it should have ${ends[index]} bytes, not ${size}`);
  };
  readers.forEach(({ file }, index) => requireWhole(index, file.size));
  const writes: Promise<void>[] = [];
  let finishedFiles = 0;
  for (const [index, reader] of readers.entries()) {
    let offset = 0;
    for await (const piece of reader) {
      const { length } = piece;
      const write = take(index, offset, piece);
      // A failure is heard when its turn comes, below.
      write.catch(() => {});
      writes.push(write);
      offset += length;
      report({ stage: reader.file.stage, done: finishedFiles + Math.min(offset, ends[index]), total });
      if (writes.length > PIECES_IN_FLIGHT) await writes.shift();
    }
    requireWhole(index, offset);
    finishedFiles += ends[index];
  }
  await Promise.all(writes);
}
