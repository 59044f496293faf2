// A file's bytes on their way in: cut into pieces for the worker, or read whole, and told from a placeholder.

import { concatenate } from "../shared/bytes.js";
import { WeftError } from "../shared/errors.js";

/** A run of a file's bytes whose buffer nothing else uses, so it can be transferred to the worker without a copy. */
export type Piece = Uint8Array<ArrayBuffer>;

/** Small chunks are gathered to this size, at which messages cost nothing and a slow download still shows progress. */
const GATHERED_BYTES = 1 << 19;
export const MAX_PIECE_BYTES = 4 << 20;

/** Iterates over a stream. Each read goes through `watch`, which may time it out or reword its failure. */
export async function* chunksOf(
  stream: ReadableStream<Piece>,
  watch: <T>(read: Promise<T>) => Promise<T>,
): AsyncGenerator<Piece> {
  const reader = stream.getReader();
  try {
    for (let chunk; (chunk = (await watch(reader.read())).value);) yield chunk;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Yields a chunk as it is if it has a good size and owns its buffer. All others are copied into new pieces. */
export async function* piecesOf(chunks: AsyncIterable<Piece>): AsyncGenerator<Piece> {
  let [piece, filled] = [new Uint8Array(GATHERED_BYTES), 0];
  for await (const chunk of chunks) {
    const fits = chunk.length >= GATHERED_BYTES && chunk.length <= MAX_PIECE_BYTES;
    if (fits && chunk.length === chunk.buffer.byteLength) {
      if (filled > 0) yield piece.slice(0, filled);
      filled = 0;
      yield chunk;
      continue;
    }
    for (let taken = 0; taken < chunk.length;) {
      const part = chunk.subarray(taken, taken + piece.length - filled);
      piece.set(part, filled);
      taken += part.length;
      filled += part.length;
      if (filled < piece.length) continue;
      yield piece;
      [piece, filled] = [new Uint8Array(GATHERED_BYTES), 0];
    }
  }
  if (filled > 0) yield piece.slice(0, filled);
}

const MAX_DOCUMENT_BYTES = 128 << 20;

/** Reads a document, which is any small file that is parsed whole, such as config.json. */
export async function readWhole(name: string, pieces: AsyncIterable<Piece>): Promise<Piece> {
  const all: Piece[] = [];
  let size = 0;
  for await (const piece of pieces) {
    all.push(piece);
    size += piece.length;
    if (size > MAX_DOCUMENT_BYTES) throw new WeftError("invalid-model", `${name} is over the limit of 128 MiB`);
  }
  return concatenate(all);
}

/** Decodes strictly, because a chat template in another encoding would still render, as noise. */
export function textOf(name: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new WeftError("invalid-model", `${name} is not text in UTF-8; save it in that encoding`, { cause });
  }
}

/** This many of a file's first bytes are enough to recognise a placeholder. */
export const SNIFFED_BYTES = 256;

const startOf = (bytes: Uint8Array) => new TextDecoder().decode(bytes.subarray(0, SNIFFED_BYTES));

/** A leading "<" is not enough, as a chat template may well start with "<s>". */
export function isWebPage(bytes: Uint8Array): boolean {
  return /^\s*(<\?xml.*?>\s*)?<(!--|(!doctype html|html|head|body|meta|title|script|h1)[\s>])/is.test(startOf(bytes));
}

/** Names the two things that people commonly get in place of a file: a web page, and a Git LFS pointer. */
export function refusePlaceholder(name: string, bytes: Uint8Array): void {
  if (isWebPage(bytes)) {
    throw new WeftError(
      "invalid-model",
      `${name} is an HTML page; check that the file exists, and use its own address`,
    );
  }
  if (startOf(bytes).startsWith("version https://git-lfs")) {
    throw new WeftError("invalid-model", `${name} is a Git LFS pointer; fetch the real file with \`git lfs pull\``);
  }
}
