// Reads a model's files on the caller's thread while the worker repacks what has arrived.

import type { Engine } from "../engine/engine.js";
import { WeftError } from "../shared/errors.js";
import type { Checkpoint } from "../shared/protocol.js";
import type { Progress } from "../shared/types.js";
import { type Piece, refusePlaceholder } from "../sources/bytes.js";
import type { PeekableReader } from "../sources/file.js";
import type { LoadOptions } from "./options.js";

/** How far reading may run ahead of repacking. */
const PIECES_IN_FLIGHT = 8;
const FIRST_HEADER_BYTES = 1 << 16;
/** A header that exceeds the first read holds a vocabulary, so the second read is much larger. */
const LEAST_LONG_HEADER_BYTES = 2 << 20;

/** A file that is to be sent to the engine. */
export interface WeightFile {
  reader: PeekableReader;
  /** Where its weights end. */
  end: number;
  /** Its number among the files of the model, and among those of the image encoder. */
  numbers: [model?: number, encoder?: number];
}

const totalOf = (files: WeightFile[]) => files.reduce((total, { end }) => total + end, 0);

/** Has the engine check the model by its headers and, unless it only inspects, allocate memory for its weights. */
export async function beginLoad(
  engine: Engine,
  readers: PeekableReader[],
  checkpoint: Checkpoint | undefined,
  storedAs: NonNullable<LoadOptions["quantize"]>,
): Promise<WeightFile[]> {
  await readHeaders(engine, readers, checkpoint !== undefined);
  if (!checkpoint) readers = (await engine.channel.call("partOrder", [])).map((index) => readers[index]);
  await engine.takesWeights;
  const ends = await engine.channel.call("beginLoad", [readers.length, checkpoint, storedAs]);
  return readers.map((reader, index) => ({ reader, end: ends[index], numbers: [index] }));
}

/**
 * Gives `parse` ever longer starts of a file, until one holds its header. `parse` resolves to 0 then, and otherwise to the least
 * number of bytes that it needs.
 */
export async function readHeader(reader: PeekableReader, parse: (start: Piece) => Promise<number>): Promise<void> {
  const { name } = reader.file;
  for (let wanted = FIRST_HEADER_BYTES; wanted > 0;) {
    const start = await reader.peek(wanted);
    const { length } = start;
    if (length === 0) throw new WeftError("invalid-model", `${name} is empty`);
    refusePlaceholder(name, start);
    const needed = await parse(start);
    if (needed > 0 && length < wanted) {
      throw new WeftError("invalid-model", `${name} is truncated: it ends after ${length} bytes, inside its header`);
    }
    wanted = needed && Math.max(needed, LEAST_LONG_HEADER_BYTES, 2 * wanted);
  }
}

/** Reads all headers first, so that a model that cannot run is refused before its weights download. */
export async function readHeaders(engine: Engine, readers: PeekableReader[], areShards: boolean): Promise<void> {
  for (const reader of readers) {
    const parse = async (start: Piece) => {
      await engine.started;
      return engine.channel.call("readHeader", [reader.file.name, start, areShards], { transfer: [start.buffer] });
    };
    await Promise.all([readHeader(reader, parse), engine.started]);
    // Each shard is closed and opened again later, as so many open downloads would exhaust a browser's connections.
    if (readers.length > 1) await reader.rewind();
  }
}

/** Sends the weights to the engine, and resolves to its checksum of all bytes of the files. */
export async function streamWeights(
  { channel }: Engine,
  files: WeightFile[],
  report: (progress: Progress) => void,
): Promise<string> {
  await streamFiles(files, report, ({ numbers }, offset, piece) =>
    channel.call("writeWeights", [numbers, offset, piece], { transfer: [piece.buffer] }),
  );
  return channel.call("checksum", [files[0].numbers[0] === undefined]);
}

export function requireWhole({ reader, end }: Omit<WeightFile, "numbers">, size = Infinity): void {
  if (size >= end) return;
  throw new WeftError("invalid-model", `${reader.file.name} is truncated: it should have ${end} bytes, not ${size}`);
}

/** Gives `send` all pieces of the files in turn. */
export async function streamFiles(
  files: WeightFile[],
  report: (progress: Progress) => void,
  send: (file: WeightFile, offset: number, piece: Piece) => Promise<void>,
): Promise<void> {
  files.forEach((file) => requireWhole(file, file.reader.file.size));
  const [writes, total] = [[] as Promise<void>[], totalOf(files)];
  let finishedFiles = 0;
  for (const file of files) {
    const { reader, end } = file;
    let offset = 0;
    for await (const piece of reader) {
      const { length } = piece;
      const write = send(file, offset, piece);
      // A write that fails rejects below, where it is awaited.
      write.catch(() => {});
      writes.push(write);
      offset += length;
      report({ stage: reader.file.stage, done: finishedFiles + Math.min(offset, end), total });
      if (writes.length > PIECES_IN_FLIGHT) await writes.shift();
    }
    requireWhole(file, offset);
    finishedFiles += end;
  }
  await Promise.all(writes);
}

/** The last report of any load has the stage "load", even if its files were downloaded. */
export function reportLoaded(files: WeightFile[], report: (progress: Progress) => void): void {
  if (files[0].reader.file.stage === "download") report({ stage: "load", done: totalOf(files), total: totalOf(files) });
}
