// Cuts a text into slices of at most so many tokens, at the most natural places.
//
// Each slice is found within a window that is little longer than itself, so the time grows with the text's length.

import type { Preprocessor } from "../../bindings/weft.js";
import type { SplitSettings } from "../shared/protocol.js";
import { failCall } from "./call.js";

/** A better place to cut is not worth a slice with less than this share of its new tokens, unless it saves a sentence. */
const LEAST_SHARE = 1 / 3;
/** What follows a place decides whether a sentence ends there. */
const LOOKAHEAD = 32;
const SPACES = /\s*/y;
const PARAGRAPH_END = /\n[^\S\n]*\n|[\f\u2029]/g;
/** One short line that has Markdown's mark, a section's number or no final stop. An empty paragraph passes too. */
const HEADING = /^(?=.{0,100}$)(#|\d[\d.]* |(.*[\p{L}\p{M}\p{N}:])?$)/u;

/** Finds the last place of some kind in a text, at `most` or before. Without one it gives 0. */
type Finder = (text: string, most: number) => number;

const lastMatch =
  (pattern: RegExp): Finder =>
  (text, most) =>
    [...text.matchAll(pattern)].findLast(({ index }) => index <= most)?.index ?? 0;

function lastBoundary(granularity: "sentence" | "word" | "grapheme"): Finder {
  const segmenter = new Intl.Segmenter("en", { granularity });
  // To Unicode each line is a sentence, but many texts are wrapped.
  return (text, most) => segmenter.segment(text.replace(/[\r\n]/g, " ")).containing(most)?.index ?? most;
}

/** The best first. Chinese, Japanese and Thai have no spaces between words, which the segmenter finds by a dictionary. */
const makeFinders = (): Finder[] => [
  lastMatch(PARAGRAPH_END),
  lastBoundary("sentence"),
  lastMatch(/[\n\r]/g),
  lastMatch(/[^\S\xa0\u202f\ufeff]/g),
  lastBoundary("word"),
  lastBoundary("grapheme"),
];

const SENTENCES = 1;
let finders: Finder[] | undefined;

/** Moves a cut that follows headings to before them, unless the slice has nothing else after `covered`. */
function beforeHeadings(text: string, covered: number, cut: number): number {
  const ends = Array.from(text.matchAll(PARAGRAPH_END), ({ index }) => index).filter(
    (end) => end > covered && end <= cut,
  );
  if (text.slice(ends.at(-1), cut).trim()) return cut;
  return ends.findLast((end, nth) => !HEADING.test(text.slice(ends[nth - 1] ?? covered, end).trim())) ?? cut;
}

/**
 * The best place up to `most`: after `least` or, to keep a sentence whole, after `covered`. Only a character that is too long
 * for a slice is cut into code points.
 */
function bestCut(window: string, covered: number, least: number, most: number): number {
  const text = window.slice(0, most + LOOKAHEAD);
  let cut = 0;
  for (const [rank, find] of (finders ??= makeFinders()).entries()) {
    if ((cut = find(text, most)) > (rank === SENTENCES ? covered : least)) break;
  }
  return beforeHeadings(text, covered, cut) || most - Number(text.codePointAt(most - 1)! > 0xffff);
}

/** Where the next slice starts, if it may go back to `least` in this one: at the first word from there. */
function overlapStart(slice: string, least: number): number {
  const spaced = slice.slice(least - 1).search(/\s\S/);
  if (spaced >= 0) return least + spaced;
  const word = new Intl.Segmenter("en", { granularity: "word" }).segment(slice).containing(least - 1)!;
  return word.index + word.segment.length;
}

/** Returns the start, the end and the number of tokens of each slice. */
export function splitText(
  preprocessor: Preprocessor,
  text: string,
  { maxTokens, overlap, promptName }: SplitSettings,
): Uint32Array<ArrayBuffer> {
  const countOf = (slice: string) => preprocessor.inputLength(slice, promptName);
  const skipSpaces = (from: number) => ((SPACES.lastIndex = from), from + SPACES.exec(text)![0].length);
  const [room, slices] = [Math.max(1, maxTokens - countOf("")), [] as number[]];
  // `covered` is where the text starts that no slice has yet.
  for (let [start, covered, width] = [skipSpaces(0), skipSpaces(0), 2 * room]; covered < text.length;) {
    const window = text.slice(start, start + width + LOOKAHEAD);
    const triples = preprocessor.tokenizeWithOffsets(window, false, false);
    const startOf = (token: number) => triples[3 * token + 1] ?? window.length;
    const isRest = start + window.length === text.length;
    if (!isRest && startOf(room) >= width) {
      width *= 2;
      continue;
    }

    // A slice may have other tokens on its own than within the text, so it is counted, and shortened until it fits.
    let [slice, count, most] = ["", Infinity, startOf(room)];
    for (let tokens = room; count > maxTokens && most > 0;) {
      const least = Math.max(covered - start, startOf(Math.floor(overlap + (tokens - overlap) * LEAST_SHARE)));
      const isWhole = isRest && most === window.length;
      slice = window.slice(0, isWhole ? most : bestCut(window, covered - start, least, most)).trimEnd();
      count = countOf(slice);
      tokens = Math.max(0, Math.min(tokens, triples.length / 3) - Math.max(1, count - maxTokens));
      most = Math.min(slice.length - 1, startOf(tokens) || Infinity);
    }
    if (count > maxTokens || start + slice.length <= covered) {
      if (start === covered)
        failCall(
          "invalid-argument",
          `the character at ${start} takes more than maxTokens, ${maxTokens}, with the special tokens`,
        );
      // The overlap has left no room for anything new.
      start = covered;
      continue;
    }

    const end = start + slice.length;
    slices.push(start, end, count);
    const inSlice = triples.filter((offset, index) => index % 3 === 1 && offset < slice.length);
    const repeats = overlap > 0 && inSlice.length > overlap;
    const next = repeats ? overlapStart(slice, Math.max(1, inSlice.at(-overlap)!)) : slice.length;
    width = Math.ceil(1.25 * startOf(room)) + 1;
    [start, covered] = [skipSpaces(start + next), skipSpaces(end)];
  }
  return Uint32Array.from(slices);
}
