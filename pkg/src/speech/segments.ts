// Reads the segments of a window from its timestamps, and finds how much of it they cover.

import { hasPhrase } from "./onset.js";
import type { Loudness } from "./pauses.js";
import { RATE } from "./recording.js";
import { TICK, type Whisper } from "./whisper.js";

/** In samples: how far a timestamp may be off. The smaller models like whole seconds. */
const LEEWAY = RATE;
/** In decibels: how much quieter a pause must be to count, for each second that it lies from a timestamp. */
const COST_OF_DISTANCE = 10;

/** Some of a window's tokens, their text, and their times in seconds from its start. */
export interface Span {
  from: number;
  to: number;
  text: string;
  start: number;
  end: number;
}

export interface Segments {
  /** Those that have text. */
  spans: Span[];
  /** The sample at which the next window is to start. */
  covered: number;
  /** Whether the model has left sound for the next window, so that `covered` rests on a timestamp. */
  isPartial: boolean;
}

/** What the model is given to hear, which is `length` samples. */
export interface Window {
  length: number;
  spectrogram: Float32Array;
  loudness: Loudness;
}

/** Whether someone speaks softly after the last loud sound. The model tends to stop before that. */
export function endsSoftly({ length, spectrogram, loudness }: Window): boolean {
  return hasPhrase(spectrogram, loudness.lastSound(length), length);
}

export function readSegments(whisper: Whisper, tokens: number[], { length, spectrogram, loudness }: Window): Segments {
  const marks = [...tokens.keys()].filter((at) => !whisper.isText(tokens[at]));
  const times = marks.map((at) => Math.min((tokens[at] - whisper.tokens.firstTimestamp) * TICK, length / RATE));
  const spans: Span[] = [];
  function add(from: number, to: number, start: number, end: number): void {
    const text = whisper.textOf(tokens.slice(from, to)).trimEnd();
    // Only a timestamp beyond the sound gives a segment no length, and its text is then made up.
    if (text && end > start) spans.push({ from, to, text, start, end });
  }
  for (let nth = 0; nth + 1 < marks.length; nth += 2) add(marks[nth], marks[nth + 1] + 1, times[nth], times[nth + 1]);

  // A start without an end is how the model says that a sentence goes on. It may also just stop early.
  const [isOpen, end] = [marks.length % 2 === 1, Math.round((spans.at(-1)?.end ?? 0) * RATE)];
  const rest = end + (isOpen ? 0 : LEEWAY);
  if (end > 0 && (rest < loudness.lastSound(length) || hasPhrase(spectrogram, rest, length))) {
    const [from, to] = [Math.max(end - LEEWAY, LEEWAY / 2), end + LEEWAY];
    const covered = Math.min(length, loudness.pause(from, to, end, COST_OF_DISTANCE));
    return { spans, covered, isPartial: true };
  }
  if (isOpen || marks.length === 0) add(marks.at(-1) ?? 0, tokens.length, times.at(-1) ?? 0, length / RATE);
  return { spans, covered: length, isPartial: false };
}
