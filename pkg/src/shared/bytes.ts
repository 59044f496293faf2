// Bytes and numbers: joined, copied, hashed and drawn at random.

import { bytesToHex } from "@noble/hashes/utils.js";

export const randomHex = (bytes: number): string => bytesToHex(crypto.getRandomValues(new Uint8Array(bytes)));

/** Hashes bytes or a text with SHA-256, and keeps the first `bytes` bytes of the digest. */
export async function digest(content: Uint8Array<ArrayBuffer> | string, bytes = 8): Promise<string> {
  const data = typeof content === "string" ? new TextEncoder().encode(content) : content;
  return bytesToHex(new Uint8Array(await crypto.subtle.digest("SHA-256", data), 0, bytes));
}

export function concatenate(pieces: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(pieces.reduce((total, { length }) => total + length, 0));
  let filled = 0;
  for (const piece of pieces) {
    whole.set(piece, filled);
    filled += piece.length;
  }
  return whole;
}

/** `Array.from` goes through an iterator, which takes five times as long. */
export function toArray(numbers: ArrayLike<number>): number[] {
  const array = new Array<number>(numbers.length);
  for (let index = 0; index < array.length; index++) array[index] = numbers[index];
  return array;
}
