// Reads a model's files on the caller's thread while the worker repacks what has arrived.

import { jobOptions } from "./channel.js";
import * as check from "./check.js";
import { Engine } from "./engine.js";
import { WeftError } from "./errors.js";
import { Model } from "./model.js";
import type { Platform } from "./platform.js";
import { httpOptions } from "./sources/http.js";
import { Reader } from "./sources/reader.js";
import { resolveSource } from "./sources/resolve.js";
import type { LoadOptions, ModelSource, Progress } from "./types.js";

/** How far reading may run ahead of repacking. */
const PIECES_IN_FLIGHT = 8;
const FIRST_HEADER_BYTES = 1 << 16;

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
  const reading = new AbortController();
  const http = httpOptions(headers, check.flag("cache", cache, true), reading.signal);
  const engine = new Engine(platform, {
    backend: check.choice("backend", backend, ["auto", "cpu", "webgpu"]),
    threads: check.optionalInteger("threads", threads, 1),
    simd: check.choice("simd", simd, ["auto", "simd128"]),
    assets: assetsUrl,
  });

  let readers: Reader[] = [];
  const run = async () => {
    const { files, checkpoint } = await resolveSource(platform, source, { hubUrl, ...http });
    readers = files.map((file) => new Reader(file));
    await readHeaders(engine, readers, checkpoint ? "readShardHeader" : "readGgufHeader");
    if (!checkpoint) readers = (await engine.channel.call("partOrder", [])).map((index) => readers[index]);
    await engine.backend;
    const ends = await engine.channel.call("beginLoad", [files.length, checkpoint, storedAs]);
    await streamWeights(engine, readers, ends, (progress) => reading.signal.aborted || onProgress?.(progress));
    const { info, pieces } = await engine.channel.call("finishLoad", []);
    return new Model(engine, await engine.runtime, info, pieces, contextOptions);
  };

  let onAbort = () => {};
  const aborted = new Promise<never>((_, reject) => (onAbort = () => reject(signal?.reason as Error)));
  signal?.addEventListener("abort", onAbort);
  try {
    return await Promise.race([run(), aborted]);
  } catch (error) {
    reading.abort();
    await engine.end(new WeftError("disposed", "the model did not load"));
    throw error;
  } finally {
    signal?.removeEventListener("abort", onAbort);
    reading.abort();
    await Promise.all(readers.map((reader) => reader.close()));
  }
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

/** `ends` says where each file's weights end. */
async function streamWeights(
  engine: Engine,
  readers: Reader[],
  ends: number[],
  report: (progress: Progress) => unknown,
) {
  const requireWhole = (index: number, size = Infinity) => {
    if (size >= ends[index]) return;
    const { name } = readers[index].file;
    throw new WeftError("invalid-model", `${name} is truncated: it should have ${ends[index]} bytes, not ${size}`);
  };
  readers.forEach(({ file }, index) => requireWhole(index, file.size));
  const total = ends.reduce((a, b) => a + b, 0);
  const writes: Promise<void>[] = [];
  let finishedFiles = 0;
  for (const [index, reader] of readers.entries()) {
    let offset = 0;
    for await (const piece of reader) {
      const { length } = piece;
      const write = engine.channel.call("writeWeights", [index, offset, piece], { transfer: [piece.buffer] });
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
  if (readers[0].file.stage === "download") report({ stage: "load", done: total, total });
}
