// The requests and replies of transcriptions and translations.

import type { JobOptions } from "../shared/types.js";

export type AudioTask = "transcribe" | "translate" | "spectrogram";

/** One channel of sound, with samples from -1 to 1. */
export interface AudioSamples {
  samples: Float32Array;
  sampleRate: number;
}

/** A file of sound or video, its bytes, a stream of those, or samples. */
export type AudioInput =
  Blob | ArrayBuffer | Uint8Array | Response | AsyncIterable<Uint8Array> | AudioBuffer | AudioSamples;

/** The request of `model.audio.transcriptions.create` and of `model.audio.translations.create`. */
export interface TranscriptionRequest {
  file: AudioInput;
  /** The language that is spoken, such as "de" or "pt-BR". Default: it is detected. */
  language?: string | null;
  /** A text that the speech could follow. It shows the model how to spell names, and how to punctuate. */
  prompt?: string | null;
  /** Default "json". */
  response_format?: "json" | "verbose_json" | "text" | "srt" | "vtt" | null;
  /** With "verbose_json", "word" adds `words`. Segments always come. */
  timestamp_granularities?: readonly ("segment" | "word")[] | null;
  /** "logprobs" adds each token's log-probability to JSON and to a stream's events. */
  include?: readonly "logprobs"[] | null;
  /** From 0 to 1. It rises for a window whose text loops or is unlikely. Default 0. */
  temperature?: number | null;
  /** For the draws at temperatures above 0. */
  seed?: number | null;
  stream?: boolean | null;
  /** Windows are always cut at pauses. */
  chunking_strategy?: "auto" | null;
  /** It is accepted for the sake of OpenAI's clients, and ignored. */
  model?: string;
}

export interface TranscriptionLogprob {
  token: string;
  bytes: number[];
  logprob: number;
}

export interface Transcription {
  text: string;
  logprobs?: TranscriptionLogprob[];
  /** The length of the recording, rounded up. */
  usage: { type: "duration"; seconds: number };
}

/** A phrase or a sentence. Times are in seconds. */
export interface TranscriptionSegment {
  id: number;
  start: number;
  end: number;
  /** It starts with the space that parts it from the segment before. */
  text: string;
  /** With the timestamps around them. */
  tokens: number[];
  /** Where its window starts, in hundredths of a second. The other fields also describe that whole window. */
  seek: number;
  temperature: number;
  avg_logprob: number;
  compression_ratio: number;
  no_speech_prob: number;
}

export interface TranscriptionWord {
  word: string;
  start: number;
  end: number;
}

export interface VerboseTranscription extends Transcription {
  task: "transcribe" | "translate";
  /** The name of the language that was spoken, such as "english". It is "" if none was given and nobody spoke. */
  language: string;
  duration: number;
  segments: TranscriptionSegment[];
  words?: TranscriptionWord[];
}

/** Each segment gives a delta. With "verbose_json", events also have the fields of that. */
export type TranscriptionEvent =
  | ({ type: "transcript.text.delta"; delta: string } & Partial<
      Pick<VerboseTranscription, "segments" | "words" | "logprobs">
    >)
  | ({ type: "transcript.text.done"; text: string } & Partial<VerboseTranscription>);

type Whole<Format> = TranscriptionRequest & { stream?: false | null } & Format;

export interface CreateTranscription {
  (request: TranscriptionRequest & { stream: true }, options?: JobOptions): Promise<AsyncIterable<TranscriptionEvent>>;
  (request: Whole<{ response_format: "verbose_json" }>, options?: JobOptions): Promise<VerboseTranscription>;
  (request: Whole<{ response_format: "text" | "srt" | "vtt" }>, options?: JobOptions): Promise<string>;
  (request: Whole<{ response_format?: "json" | null }>, options?: JobOptions): Promise<Transcription>;
  (
    request: TranscriptionRequest,
    options?: JobOptions,
  ): Promise<Transcription | VerboseTranscription | string | AsyncIterable<TranscriptionEvent>>;
}
