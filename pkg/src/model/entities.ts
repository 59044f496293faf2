// Joins labelled tokens into words, and words into entities.

import type { Classification, Span } from "../shared/types.js";

/** A token, or a word, with its likeliest label. */
export interface Piece extends Classification {
  start: number;
  end: number;
  /** Whether it goes on with the word before it. */
  continues: boolean;
}

/** These scripts put no spaces between words, so their letters say nothing of where a word ends. */
const UNSPACED = "\\p{scx=Hani}\\p{scx=Hira}\\p{scx=Kana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmr}\\p{sc=Mymr}";
const LETTER = `(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}]`;
const INSIDE_WORD = new RegExp(`(?<=${LETTER})${LETTER}|(?<=\\S)\\p{M}`, "uy");

/** Whether a token that starts at `start` goes on with the word of the token before it, which ended at `previousEnd`. */
export function joinsByLetters(text: string, previousEnd: number, start: number): boolean {
  // Tokens that share a character overlap.
  if (start !== previousEnd) return start < previousEnd;
  INSIDE_WORD.lastIndex = start;
  return INSIDE_WORD.test(text);
}

/** A word has the label of its first piece, since that is the one that models are trained on. */
function* wordsOf(pieces: Iterable<Piece>): Generator<Piece> {
  let word: Piece | undefined;
  for (const piece of pieces) {
    if (word && piece.continues) word.end = Math.max(word.end, piece.end);
    else {
      if (word) yield word;
      word = piece;
    }
  }
  if (word) yield word;
}

/**
 * Joins neighbours of one type. A label may start with its word's place in the entity: B for the beginning, I inside, E or L
 * for the end, and S or U for a single word. "O" is outside of any.
 */
export function entitiesOf(text: string, pieces: Iterable<Piece>): (Span & Classification)[] {
  const groups: { label: string; words: Piece[] }[] = [];
  let open: (typeof groups)[number] | undefined;
  for (const word of wordsOf(pieces)) {
    const [, place = "I", label] = /^(?:([BIELSU])-)?(.*)$/s.exec(word.label)!;
    if (open?.label !== label || "BSU".includes(place)) open = undefined;
    if (word.label === "O") continue;
    if (!open) groups.push((open = { label, words: [] }));
    open.words.push(word);
    if ("ELSU".includes(place)) open = undefined;
  }
  return groups.flatMap(({ label, words }) => {
    const spaced = text.slice(words[0].start, words.at(-1)!.end);
    const [own, start] = [spaced.trim(), words[0].start + spaced.length - spaced.trimStart().length];
    const score = words.reduce((sum, word) => sum + word.score, 0) / words.length;
    return own === "" ? [] : [{ text: own, start, end: start + own.length, label, score }];
  });
}
