// Goes through a recording of any length, a window at a time.
//
// The publisher starts each window at the last timestamp of the one before. Timestamps may be a second off, which loses or
// doubles words. Here windows are cut at pauses in the sound itself, and each is heard to its end.

import { WindowDecoder } from "./decoder.js";
import { firstOnset } from "./onset.js";
import { type Heard, type Part, partsOf } from "./parts.js";
import { Loudness } from "./pauses.js";
import { RATE, type Recording, WINDOW } from "./recording.js";
import type { CheckedRequest } from "./request.js";
import { endsSoftly, readSegments, type Window } from "./segments.js";
import type { Turns } from "./turns.js";
import { TICK, type Whisper } from "./whisper.js";
import { alignTokens } from "./words.js";

// These count samples.
/** The silence after a window that was cut. Without it, the model leaves a sentence that ends late for the next window. */
const TAIL = 1.5 * RATE;
/** How far before its greatest length a window may end. */
const SEARCH = 10 * RATE;
/** A window's first timestamp lies within a second. So after a longer wait, it starts only this far before the sound. */
const LEAD = 0.5 * RATE;

/** In decibels: how much quieter a pause must be to count, for each second that it takes from a window. */
const COST_OF_SHORTENING = 1;

/** A language that is detected with less than this probability does not replace one that was detected with more. */
const SURE = 0.8;

export interface Transcript {
  parts: Part[];
  /** A code. It is that of most of the text, unless the request had one. */
  language?: string;
  duration: number;
}

export interface Listener {
  /** The first window has been read. */
  onOpen?: () => void;
  onPart?: (part: Part) => void;
  onProgress?: (seconds: number, total: number) => void;
}

export class Transcription {
  #prompt: number[] = [];
  #sureLanguage?: string;
  /** How many tokens have been heard in each language. */
  readonly #languages = new Map<string, number>();
  #hasTimestamps = true;

  constructor(
    readonly whisper: Whisper,
    readonly turns: Turns,
    readonly request: CheckedRequest,
    readonly signal: AbortSignal,
  ) {}

  async run(recording: Recording, { onOpen, onPart, onProgress }: Listener): Promise<Transcript> {
    const [{ whisper, request }, parts] = [this, [] as Part[]];
    if (request.prompt) this.#prompt = await whisper.tokenize(request.prompt, this.signal);
    let { samples, isLast } = await recording.window();
    onOpen?.();
    // As in `transformers`, timestamps are left out where nothing needs them. The text is a little more often right then.
    this.#hasTimestamps = !isLast || !["json", "text"].includes(request.format);

    for (; samples.length > 0; { samples, isLast } = await recording.window()) {
      onProgress?.(recording.position / RATE, recording.duration);
      const spectrogram = whisper.spectrogram(samples);
      const onset = firstOnset(spectrogram, samples.length);
      if (onset > 3 * LEAD) {
        recording.advance(onset === Infinity && isLast ? samples.length : Math.min(onset, WINDOW) - LEAD);
        continue;
      }
      const [heard, covered] = await this.#hearToAPause(samples, isLast ? spectrogram : undefined);
      for (const part of heard ? partsOf(whisper, heard, recording.position, parts.length) : []) {
        this.#languages.set(heard!.language, (this.#languages.get(heard!.language) ?? 0) + part.segment.tokens.length);
        parts.push(part);
        onPart?.(part);
      }
      recording.advance(covered);
    }
    onProgress?.(recording.duration, recording.duration);
    const [commonest] = [...this.#languages].sort(([, a], [, b]) => b - a).map(([code]) => code);
    return { parts, language: request.language ?? commonest, duration: recording.duration };
  }

  /** Returns what was heard at the start of the samples, and how many that covers. The last window brings its spectrogram. */
  async #hearToAPause(samples: Float32Array, whole?: Float32Array): Promise<[Heard | undefined, covered: number]> {
    const loudness = new Loudness(samples);
    const pauseBefore = (end: number) => loudness.pause(end - TAIL - SEARCH, end - TAIL, end, COST_OF_SHORTENING);
    const hear = (length: number, spectrogram = this.whisper.spectrogram(samples.subarray(0, length))) =>
      this.turns.withContext(this.signal, async (context) => {
        await context.setAudio(spectrogram, { signal: this.signal });
        return this.#decode(new WindowDecoder(this.turns.host, this.whisper, context, this.signal), {
          length,
          spectrogram,
          loudness,
        });
      });

    let length = whole ? samples.length : pauseBefore(WINDOW);
    let heard = await hear(length, whole);
    // A shorter window costs time, but it spares a joint at a timestamp.
    if (heard?.isPartial && length > 2 * SEARCH) heard = await hear((length = pauseBefore(length)));
    return [heard, heard?.covered ?? length];
  }

  /** Each window has its own, since a recording may start with music, or go on in another language. */
  async #languageOf(decoder: WindowDecoder): Promise<string> {
    if (this.request.language) return this.request.language;
    const [code, probability] = await decoder.detectLanguage();
    if (probability >= SURE) this.#sureLanguage = code;
    return this.#sureLanguage ?? code;
  }

  /** Resolves to undefined if nobody speaks. */
  async #decode(decoder: WindowDecoder, window: Window): Promise<Heard | undefined> {
    const [{ request }, language] = [this, await this.#languageOf(decoder)];
    // Only timestamps show where the model has stopped, as it may before soft speech, in a loop, or for lack of tokens.
    this.#hasTimestamps ||= endsSoftly(window);
    let attempt = await decoder.decode(request, this.#prompt, language, this.#hasTimestamps);
    if (attempt && !this.#hasTimestamps && (!attempt.hasEnded || attempt.temperature > request.temperature)) {
      attempt = await decoder.decode(request, this.#prompt, language, (this.#hasTimestamps = true));
    }
    if (!attempt) return undefined;
    const segments = readSegments(this.whisper, attempt.tokens, window);
    const heard = { ...segments, attempt, language, textLanguage: request.task === "translate" ? "en" : language };
    if (!request.heads || segments.spans.length === 0) return heard;

    const frames = Math.floor(window.length / (RATE * TICK));
    const weights = await decoder.crossAttention(attempt.tokens, request.heads, frames);
    return { ...heard, ends: await alignTokens(weights, frames, this.turns.pacer(this.signal)) };
  }
}
