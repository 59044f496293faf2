// Goes through a recording of any length, a window at a time.

import type { SpeechHost } from "../model/audio.js";
import type { Context } from "../model/context.js";
import type * as api from "../openai/audio-types.js";
import { Semaphore } from "../shared/queue.js";
import { WindowDecoder } from "./decoder.js";
import { Loudness } from "./pauses.js";
import { type Pacer, RATE, Recording, WINDOW } from "./recording.js";
import type { CheckedRequest } from "./request.js";
import { readSegments } from "./segments.js";
import { TICK, type Whisper } from "./whisper.js";
import { alignTokens, wordsOf } from "./words.js";

/** So many recordings are open at once. They take turns window by window, so a short one need not wait for a long one. */
const MAX_OPEN = 4;
/** How long the caller's thread is held at a time. */
const SLICE_MS = 10;
/** A window ends at a pause within so many samples of its greatest length. It gives up a second for each decibel less. */
const SEARCH = 10 * RATE;
/** A pause is not cut so close to the end of what has been read, where the next word may be just out of sight. */
const MARGIN = 0.2 * RATE;
/** Digital silence of more samples than this is skipped, but for half as many before the sound. */
const MAX_SILENT_START = RATE;

/** A segment with all that belongs to it. */
export interface Part {
  segment: api.TranscriptionSegment;
  words: api.TranscriptionWord[];
  logprobs: api.TranscriptionLogprob[];
}

export interface Transcript {
  parts: Part[];
  /** A code. It is that of the first window in which someone speaks, unless the request had one. */
  language?: string;
  duration: number;
}

export interface Listener {
  onOpen?: () => void;
  onPart?: (part: Part) => void;
  onProgress: (seconds: number, total: number) => void;
}

interface Window {
  samples: Float32Array;
  /** Where it starts in the recording, in samples. */
  position: number;
  loudness: Loudness;
  hasTimestamps: boolean;
}

export class Transcriber {
  readonly #recordings = new Semaphore(MAX_OPEN);
  readonly #turns = new Semaphore(1);
  #context?: Context;

  constructor(
    readonly host: SpeechHost,
    readonly whisper: Whisper,
  ) {}

  pacer(signal: AbortSignal): Pacer {
    let since = performance.now();
    return async () => {
      signal.throwIfAborted();
      if (performance.now() - since < SLICE_MS) return;
      // A message comes back at once, where a hidden tab's timer would take a second.
      await this.host.model.engine.call("ping", [], { signal });
      since = performance.now();
    };
  }

  run(request: CheckedRequest, signal: AbortSignal, listener: Listener): Promise<Transcript> {
    return this.#recordings.run(async () => {
      signal.throwIfAborted();
      const recording = await Recording.open(request.file, this.pacer(signal));
      try {
        return await this.#transcribe(request, recording, signal, listener);
      } finally {
        recording.close();
      }
    });
  }

  async #transcribe(request: CheckedRequest, recording: Recording, signal: AbortSignal, listener: Listener) {
    const prompt = request.prompt ? await this.whisper.tokenize(request.prompt, signal) : [];
    const transcript: Transcript = { parts: [], language: request.language, duration: 0 };
    let { samples, isLast } = await recording.window();
    listener.onOpen?.();
    // As in `transformers`, timestamps are left out where nothing needs them. The text is a little more often right then.
    const hasTimestamps = !isLast || !["json", "text"].includes(request.format);

    for (; samples.length > 0; { samples, isLast } = await recording.window()) {
      listener.onProgress(recording.position / RATE, recording.duration);
      const loudness = new Loudness(samples);
      const silent = loudness.silentStart();
      if (silent >= samples.length || silent > MAX_SILENT_START) {
        recording.advance(silent >= samples.length ? samples.length : silent - MAX_SILENT_START / 2);
        continue;
      }
      const length = isLast ? samples.length : loudness.pause(WINDOW - SEARCH, WINDOW - MARGIN, WINDOW, 1);
      const window = { samples: samples.subarray(0, length), position: recording.position, loudness, hasTimestamps };
      const { parts, language, covered } = await this.#withContext(signal, (decoder) =>
        this.#hear(decoder, window, request, prompt, transcript),
      );
      if (parts.length > 0) transcript.language = language;
      transcript.parts.push(...parts);
      parts.forEach((part) => listener.onPart?.(part));
      recording.advance(covered);
    }
    listener.onProgress(recording.duration, recording.duration);
    return { ...transcript, duration: recording.duration };
  }

  /** A context is lost with its GPU, or with the tab that held the model. The window is then done again in a new one. */
  #withContext<T>(signal: AbortSignal, work: (decoder: WindowDecoder) => Promise<T>): Promise<T> {
    const attempt = async () => {
      signal.throwIfAborted();
      try {
        this.#context ??= await this.host.createContext();
        return await work(new WindowDecoder(this.host, this.whisper, this.#context, signal));
      } catch (error) {
        if (isLoss(error)) this.#context = undefined;
        throw error;
      }
    };
    const isLoss = (error: unknown) => error instanceof this.host.WeftError && error.code === "device-lost";
    return this.#turns.run(() =>
      attempt().catch((error: Error) => (isLoss(error) ? attempt() : Promise.reject(error))),
    );
  }

  async #hear(decoder: WindowDecoder, window: Window, request: CheckedRequest, prompt: number[], soFar: Transcript) {
    const [{ whisper }, { samples, position, loudness, hasTimestamps }] = [this, window];
    await decoder.context.setAudio(whisper.spectrogram(samples), { signal: decoder.signal });
    const language = soFar.language ?? (await decoder.detectLanguage());
    let attempt = await decoder.decode(request, prompt, language, hasTimestamps);
    // Only timestamps can tell where a text goes on that has run out of tokens.
    if (attempt?.hasEnded === false && !hasTimestamps) attempt = await decoder.decode(request, prompt, language, true);
    if (!attempt) return { parts: [], language, covered: samples.length };

    const { tokens, logprobs } = attempt;
    const { segments, covered } = readSegments(whisper, attempt, samples.length, loudness);
    const spoken = segments.filter(({ text }) => text);
    let ends: number[] | undefined;
    if (request.heads && spoken.length > 0) {
      const frames = Math.max(1, Math.floor(samples.length / RATE / TICK));
      ends = await alignTokens(
        await decoder.crossAttention(tokens, request.heads, frames),
        frames,
        this.pacer(decoder.signal),
      );
    }
    const clock = (seconds: number) => Math.round(100 * (position / RATE + seconds)) / 100;
    const parts = spoken.map((span, nth): Part => {
      const own = tokens.slice(span.from, span.to);
      const segment = {
        id: soFar.parts.length + nth,
        seek: Math.round((100 * position) / RATE),
        start: clock(span.start),
        end: clock(span.end),
        text: span.text,
        tokens: own,
        temperature: attempt.temperature,
        avg_logprob: attempt.averageLogprob,
        compression_ratio: attempt.compressionRatio,
        no_speech_prob: attempt.noSpeechProbability,
      };
      const words = ends ? wordsOf(whisper, request.task === "translate" ? "en" : language, tokens, ends, span) : [];
      const scored = (request.wantsLogprobs ? own : []).flatMap((token, at) =>
        whisper.isText(token)
          ? { token: whisper.textOf([token]), bytes: [...whisper.bytesOf(token)], logprob: logprobs[span.from + at] }
          : [],
      );
      return {
        segment,
        words: words.map(({ text, start, end }) => ({ word: text, start: clock(start), end: clock(end) })),
        logprobs: scored,
      };
    });
    return { parts, language, covered };
  }
}
