// Reads a model's files on the caller's thread while the worker repacks what has arrived.

import type { Engine } from "../engine/engine.js";
import { WeftError } from "../shared/errors.js";
import type { Checkpoint } from "../shared/protocol.js";
import type { Progress } from "../shared/types.js";
import { refusePlaceholder } from "../sources/bytes.js";
import type { PeekableReader } from "../sources/file.js";
import type { LoadOptions } from "./options.js";

/** How far reading may run ahead of repacking. */
const PIECES_IN_FLIGHT = 8;
const FIRST_HEADER_BYTES = 1 << 16;
/** A header that exceeds the first read holds a vocabulary, so the second read is much larger. */
const LEAST_LONG_HEADER_BYTES = 2 << 20;

/** A model's files in the engine's order, and where each one's weights end. */
interface Weights {
  readers: PeekableReader[];
  ends: number[];
  total: number;
}

/** Has the engine check the model by its headers, and allocate memory for its weights. */
export async function beginLoad(
  engine: Engine,
  readers: PeekableReader[],
  checkpoint: Checkpoint | undefined,
  storedAs: NonNullable<LoadOptions["quantize"]>,
): Promise<Weights> {
  await readHeaders(engine, readers, checkpoint !== undefined);
  if (!checkpoint) readers = (await engine.channel.call("partOrder", [])).map((index) => readers[index]);
  await engine.takesWeights;
  const ends = await engine.channel.call("beginLoad", [readers.length, checkpoint, storedAs]);
  return { readers, ends, total: ends.reduce((a, b) => a + b, 0) };
}

/** Reads all headers first, so that a model that cannot run is refused before its weights download. */
async function readHeaders(engine: Engine, readers: PeekableReader[], areShards: boolean): Promise<void> {
  for (const reader of readers) {
    const { file } = reader;
    for (let wanted = FIRST_HEADER_BYTES; wanted > 0;) {
      const [start] = await Promise.all([reader.peek(wanted), engine.started]);
      const { length } = start;
      if (length === 0) throw new WeftError("invalid-model", `${file.name} is empty`);
      refusePlaceholder(file.name, start);
      const needed = await engine.channel.call("readHeader", [file.name, start, areShards], {
        transfer: [start.buffer],
      });
      if (needed > 0 && length < wanted) {
        throw new WeftError(
          "invalid-model",
          `${file.name} is truncated: it ends after ${length} bytes, inside its header`,
        );
      }
      wanted = needed && Math.max(needed, LEAST_LONG_HEADER_BYTES, 2 * wanted);
    }
    // Each shard is closed and opened again later, as so many open downloads would exhaust a browser's connections.
    if (readers.length > 1) await reader.rewind();
  }
}

/** Sends the weights to the engine, and resolves to its checksum of all bytes of the files. */
export async function streamWeights(
  { channel }: Engine,
  { readers, ends, total }: Weights,
  report: (progress: Progress) => void,
): Promise<string> {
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
      const write = channel.call("writeWeights", [index, offset, piece], { transfer: [piece.buffer] });
      // A write that fails rejects below, where it is awaited.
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
  return channel.call("checksum", []);
}

/** The last report of any load has the stage "load", even if its files were downloaded. */
export function reportLoaded({ readers, total }: Weights, report: (progress: Progress) => void): void {
  if (readers[0].file.stage === "download") report({ stage: "load", done: total, total });
}
