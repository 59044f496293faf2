// A transcriber's calls. Their work is in `speech/`, which no other model loads.

import type { AudioSamples, AudioTask, TranscriptionRequest } from "../openai/audio-types.js";
import type { ServedModel } from "../openai/request.js";
import { classOf, copyOf } from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { jobOptions, unlessAborted } from "../shared/job.js";
import type { JobOptions } from "../shared/types.js";
import { Batch } from "./batch.js";
import { Context } from "./context.js";

/** All that `speech/` gets of the package. In a browser it is a bundle of its own, and so cannot import these classes. */
export interface SpeechHost {
  model: Pick<ServedModel, "engine" | "info" | "vocabulary">;
  wasm: WebAssembly.Module;
  createContext: () => Promise<Context>;
  Batch: typeof Batch;
  WeftError: typeof WeftError;
}

export type Speech = (task: AudioTask, request: unknown, job: JobOptions) => Promise<unknown>;

export type LoadSpeech = () => Promise<[script: unknown, wasm: WebAssembly.Module]>;

/** More than a minute. Samples are copied up to this many, so that a microphone's buffer can be used again at once. */
const MAX_COPIED_SAMPLES = 1 << 22;

/** Sound as it is at this moment. */
function captured(audio: unknown): unknown {
  const [kind, { samples, sampleRate }] = [classOf(audio), Object(audio) as AudioSamples];
  if (kind === "ArrayBuffer") return new Blob([audio as ArrayBuffer]);
  if (kind === "Uint8Array") return new Blob([copyOf("file", audio, Uint8Array)]);
  const isShort = classOf(samples) === "Float32Array" && samples.length <= MAX_COPIED_SAMPLES;
  return isShort ? { samples: copyOf("file.samples", samples, Float32Array), sampleRate } : audio;
}

/** @internal */
export function speechOf(model: Omit<ServedModel, "speech">, load: LoadSpeech): ServedModel["speech"] {
  let opened: Promise<Speech> | undefined;
  function open(): Promise<Speech> {
    const opening = load().then(([script, wasm]) => {
      const createContext = () => Context.create(model, { kvType: model.context.kvType });
      const host = { model, wasm, createContext, Batch, WeftError };
      return (script as { openSpeech: (host: SpeechHost) => Speech }).openSpeech(host);
    });
    // If that fails, the next call tries again.
    opening.catch(() => (opened = undefined));
    return opening;
  }

  const hears = model.info.kind === "transcriber";
  // It starts now, so that a page which goes offline after the load can still transcribe.
  if (hears) opened = open();
  return async (task, request, options) => {
    if (!hears) throw new WeftError("unsupported", `${model.info.name} is no transcriber, such as Whisper`);
    const job = jobOptions(options);
    const { file } = Object(request) as TranscriptionRequest;
    const given = file ? { ...(request as object), file: captured(file) } : captured(request);
    return (await unlessAborted((opened ??= open()), job.signal))(task, given, job);
  };
}
