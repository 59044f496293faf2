// Tokens as the pages write them: one on its own, or a run of them as paragraphs of readable text.

import { directionOf } from "./direction.js";

export const bits = (logprob: number): number => Math.abs(logprob) / Math.LN2;

/** One token on its own, with its white space made visible. A part of a character is spelt in bytes. */
export function spell(bytes: ArrayLike<number>): string {
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes));
  return text.includes("\ufffd")
    ? Array.from(bytes, (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("")
    : JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll(" ", "␣");
}

export interface ScoredToken {
  bytes: ArrayLike<number>;
  /** Absent for a token that nothing predicts. */
  logprob?: number;
}

/**
 * Tokens that are shown as one. That is mostly a single token, but many vocabularies cut a Hebrew or Chinese character
 * into several, and only whole characters can be read.
 */
export interface Cell {
  index: number;
  /** Where its tokens are in the run. */
  positions: number[];
  text: string;
  bits: number;
}

export interface Paragraph {
  cells: Cell[];
  direction: "ltr" | "rtl";
  /** The token that ends a line often holds the next line's indentation too, of so many spaces. */
  indentation: number;
}

/** In UTF-8, every byte of a character but its first begins with the bits 10. */
export const startsCharacter = (bytes: ArrayLike<number>): boolean => (bytes[0] & 0xc0) !== 0x80;

export function cellsOf(tokens: readonly ScoredToken[]): Cell[] {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const cells: Cell[] = [];
  let positions: number[] = [];
  for (const pos of tokens.keys()) {
    positions.push(pos);
    const bytes = Uint8Array.from(positions.flatMap((at) => Array.from(tokens[at].bytes)));
    // What the decoder gives only once it is flushed is the start of a character.
    const [text, rest] = [decoder.decode(bytes, { stream: true }), decoder.decode()];
    if (rest && pos + 1 < tokens.length && !startsCharacter(tokens[pos + 1].bytes)) continue;
    const surprise = positions.reduce((sum, at) => sum + bits(tokens[at].logprob ?? 0), 0);
    cells.push({ index: cells.length, positions, text: text + rest, bits: surprise });
    positions = [];
  }
  return cells;
}

export function paragraphsOf(cells: readonly Cell[]): Paragraph[] {
  const lines = [{ cells: [] as Cell[], indentation: 0 }];
  for (const cell of cells) {
    lines.at(-1)!.cells.push(cell);
    const [, spaces] = /\n( *)[^\n]*$/.exec(cell.text) ?? [];
    if (spaces !== undefined) lines.push({ cells: [], indentation: spaces.length });
  }
  return lines.map((line) => ({ ...line, direction: directionOf(line.cells.map(({ text }) => text).join("")) }));
}
