/** Bytes whose buffer nobody else uses, which can therefore move to the worker. */
export type Piece = Uint8Array<ArrayBuffer>;

/** Large enough that messages cost nothing, and small enough for smooth progress on a slow line. */
const GATHERED_BYTES = 1 << 19;
export const MAX_PIECE_BYTES = 4 << 20;

export function joined(pieces: readonly Uint8Array[]): Piece {
  const whole = new Uint8Array(pieces.reduce((total, { length }) => total + length, 0));
  let filled = 0;
  for (const piece of pieces) {
    whole.set(piece, filled);
    filled += piece.length;
  }
  return whole;
}

/** Each read goes through `watch`, which may time it or restate its failure. */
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

/** Passes chunks on as they are if they make good pieces, and copies them into pieces if not. */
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
