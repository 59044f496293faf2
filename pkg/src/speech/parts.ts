// Turns what was heard in a window into OpenAI's segments, words and log-probabilities, on the recording's clock.

import type * as api from "../openai/audio-types.js";
import type { Attempt } from "./decoder.js";
import { RATE } from "./recording.js";
import type { Segments } from "./segments.js";
import type { Whisper } from "./whisper.js";
import { wordsOf } from "./words.js";

export interface Heard extends Segments {
  attempt: Attempt;
  /** The codes of the language that was spoken, and of that of the text. */
  language: string;
  textLanguage: string;
  /** The time at which each token ends, if the times of words are wanted. */
  ends?: number[];
}

/** A segment with all that belongs to it. */
export interface Part {
  segment: api.TranscriptionSegment;
  words: api.TranscriptionWord[];
  logprobs: () => api.TranscriptionLogprob[];
}

/** The window starts at the sample `position`. */
export function partsOf(whisper: Whisper, heard: Heard, position: number, firstId: number): Part[] {
  const { attempt, spans, ends, covered, textLanguage } = heard;
  // Nothing may reach into the next window.
  const clock = (seconds: number) => Math.round(100 * (position / RATE + Math.min(seconds, covered / RATE))) / 100;
  return spans.map((span, nth) => {
    const [tokens, logprobs] = [attempt.tokens, attempt.logprobs].map((all) => all.slice(span.from, span.to));
    const words = ends ? wordsOf(whisper, textLanguage, attempt.tokens, ends, span) : [];
    const scored = (token: number, at: number) =>
      whisper.isText(token)
        ? { token: whisper.textOf([token]), bytes: [...whisper.bytesOf(token)], logprob: logprobs[at] }
        : [];
    return {
      segment: {
        id: firstId + nth,
        seek: Math.round((100 * position) / RATE),
        start: clock(span.start),
        end: clock(span.end),
        text: span.text,
        tokens: [...tokens],
        temperature: attempt.temperature,
        avg_logprob: attempt.averageLogprob,
        compression_ratio: attempt.compressionRatio,
        no_speech_prob: attempt.noSpeechProbability,
      },
      words: words.map(({ text, start, end }) => ({ word: text, start: clock(start), end: clock(end) })),
      logprobs: () => tokens.flatMap(scored),
    };
  });
}
