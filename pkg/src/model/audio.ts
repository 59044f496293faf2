// A transcriber's calls. Their work is in `speech/`, which no other model loads.

import type { AudioTask } from "../openai/audio-types.js";
import type { ServedModel } from "../openai/request.js";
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

/** @internal */
export function speechOf(model: Omit<ServedModel, "speech">, load: LoadSpeech): ServedModel["speech"] {
  let opened: Promise<Speech> | undefined;
  function open(): Promise<Speech> {
    const opening = load().then(([script, wasm]) => {
      const host = { model, wasm, createContext: () => Context.create(model), Batch, WeftError };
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
    return (await unlessAborted((opened ??= open()), job.signal))(task, request, job);
  };
}
