// Reads the segments of a window from its timestamps, and decides where the next window starts.

import type { Attempt } from "./decoder.js";
import type { Loudness } from "./pauses.js";
import { RATE } from "./recording.js";
import { TICK, type Whisper } from "./whisper.js";

/** In samples: how far a timestamp may be off. The smaller models like whole seconds. */
const LEEWAY = 0.5 * RATE;
/** Sound after the last segment may be speech that the model has left out, if it has this share of the segments' power. */
const AUDIBLE = 0.01;

/** Some of a window's tokens, their text, and their times in seconds from its start. */
export interface Span {
  from: number;
  to: number;
  text: string;
  start: number;
  end: number;
}

/** Returns the segments of a window of so many samples, and how many of those they cover. */
export function readSegments(whisper: Whisper, { tokens, hasEnded }: Attempt, length: number, loudness: Loudness) {
  const timeOf = (at: number) => Math.min((tokens[at] - whisper.tokens.firstTimestamp) * TICK, length / RATE);
  const span = (from: number, to: number, start: number, end: number): Span => {
    return { from, to, start, end, text: whisper.textOf(tokens.slice(from, to)).trimEnd() };
  };
  const marks = [...tokens.keys()].filter((at) => !whisper.isText(tokens[at]));
  const segments = [];
  for (let nth = 0; nth + 1 < marks.length; nth += 2) {
    segments.push(span(marks[nth], marks[nth + 1] + 1, timeOf(marks[nth]), timeOf(marks[nth + 1])));
  }

  // A model may stop early, run out of tokens, or leave a sentence for the next window, which then starts there.
  const end = Math.round((segments.at(-1)?.end ?? 0) * RATE);
  const isAudible = loudness.peak(end + LEEWAY, length) > AUDIBLE * loudness.peak(0, end);
  if (end > 2 * LEEWAY && isAudible) return { segments, covered: loudness.pause(end - LEEWAY, end + LEEWAY, end, 20) };
  const rest = segments.at(-1)?.to ?? 0;
  void hasEnded;
  if (rest < tokens.length)
    segments.push(span(rest, tokens.length, marks.length > 0 ? timeOf(rest) : 0, length / RATE));
  return { segments, covered: length };
}
