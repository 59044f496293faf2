// Finds the words among a window's tokens, and when each was spoken.

import { Alignment } from "../../bindings/weft_audio.js";
import { textDecoder } from "../shared/vocabulary.js";
import { UNSPACED } from "./languages.js";
import type { Pacer } from "./recording.js";
import type { Span } from "./segments.js";
import { TICK, type Whisper } from "./whisper.js";

/** In seconds. A pause goes to the word before or after it, which must not reach further than this out of its segment. */
const MAX_OVERHANG = 0.5;
/** No word lasts longer. What it has beyond that is a pause. */
const MAX_WORD = 2;

const OPENING = /^\s*["'“‘„«¿¡([{（「『-]+$/u;
const CLOSING = /^\p{P}+$/u;

/** The moment at which each token ends, in seconds. While the model reads a token, it already looks at the next. */
export async function alignTokens(heads: Float32Array[], frames: number, pace: Pacer): Promise<number[]> {
  const alignment = new Alignment(heads[0].length / frames, frames);
  try {
    for (const weights of heads) {
      alignment.addHead(weights);
      await pace();
    }
  } catch (error) {
    alignment.free();
    throw error;
  }
  return Array.from(alignment.finish(), (frame) => frame * TICK);
}

/** A segment's words, with the punctuation that touches them. `ends` has a time for each of the window's tokens. */
export function wordsOf(whisper: Whisper, language: string, tokens: number[], ends: number[], segment: Span): Span[] {
  const [words, decoder] = [[] as Span[], textDecoder()];
  let from: number | undefined;
  for (let at = segment.from; at < segment.to; at++) {
    if (!whisper.isText(tokens[at])) continue;
    from ??= at;
    // A token may end within a character.
    const text = decoder.decode(whisper.bytesOf(tokens[at]), { stream: true });
    if (!text) continue;
    const [last, isApart] = [words.at(-1), /^\s/.test(text) || (UNSPACED.has(language) && !CLOSING.test(text))];
    if (last && (!isApart || OPENING.test(last.text)))
      Object.assign(last, { text: last.text + text, to: at + 1, end: ends[at] });
    else words.push({ text, from, to: at + 1, start: ends[from - 1] ?? 0, end: ends[at] });
    from = undefined;
  }
  return words
    .filter(({ text }) => text.trim())
    .map((word, index) => {
      let { start, end } = word;
      if (start < segment.start - MAX_OVERHANG) start = Math.min(segment.start, end);
      if (end > segment.end + MAX_OVERHANG) end = Math.max(segment.end, start);
      if (index === 0) start = Math.max(start, end - MAX_WORD);
      return { ...word, text: word.text.trim(), start, end: Math.min(end, start + MAX_WORD) };
    });
}
