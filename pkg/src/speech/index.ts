// Speech to text, on a transcriber's public calls. In a browser this is a bundle of its own, `speech.js`.

import { initSync } from "../../bindings/weft_audio.js";
import type { Speech, SpeechHost } from "../model/audio.js";
import { ChunkQueue } from "../openai/chunk-queue.js";
import type { TranscriptionEvent } from "../openai/audio-types.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { notify, onAbort, unlessAborted } from "../shared/job.js";
import type { JobOptions } from "../shared/types.js";
import { RATE, type Recording, WINDOW } from "./recording.js";
import { deltaOf, doneOf, replyOf } from "./reply.js";
import { type CheckedRequest, readRequest } from "./request.js";
import { type Listener, Transcription } from "./transcription.js";
import { Turns } from "./turns.js";
import { Whisper } from "./whisper.js";

/** In pages of 64 KiB. A shared memory reserves its maximum at once. */
const MEMORY = { initial: 32, maximum: 4096, shared: true };
let isOpen = false;

export function openSpeech(host: SpeechHost): Speech {
  if (!isOpen) {
    initSync({ module: host.wasm, memory: new WebAssembly.Memory(MEMORY) });
    // This bundle's copy of the class must pass for the package's.
    if (WeftError !== host.WeftError) Object.setPrototypeOf(WeftError.prototype, host.WeftError.prototype);
    isOpen = true;
  }
  const { engine } = host.model;
  const whisper = new Whisper(host.model);
  const turns = new Turns(host);

  /** Starts some work, which ends at once if the caller aborts, a listener throws, or the model is disposed of. */
  function start<T>(given: AbortSignal | undefined, work: (stopper: AbortController) => Promise<T>): Promise<T> {
    const stopper = new AbortController();
    const signals = [given, engine.disposal];
    signals.forEach((signal) => signal?.throwIfAborted());
    const ignores = signals.map((signal) => onAbort(signal, () => stopper.abort(signal?.reason)));
    return unlessAborted(work(stopper), stopper.signal).finally(() => ignores.forEach((ignore) => ignore()));
  }

  function transcribe(request: CheckedRequest, job: JobOptions, listen: (stop: () => void) => Listener) {
    return start(job.signal, (stopper) => {
      const fail = (error: unknown) => stopper.abort(error);
      const listener: Listener = {
        ...listen(() => stopper.abort()),
        onProgress: (done, total) => notify(job.onProgress, { stage: "transcribe", done, total }, fail),
      };
      const transcription = new Transcription(whisper, turns, request, stopper.signal);
      return turns.withRecording(request.file, stopper.signal, (recording) => transcription.run(recording, listener));
    });
  }

  /** Resolves once the file has been opened, so that one which cannot be read is an error of the request. */
  function stream(request: CheckedRequest, job: JobOptions): Promise<AsyncIterable<TranscriptionEvent>> {
    const events = new ChunkQueue<TranscriptionEvent>();
    return new Promise((resolve, reject) => {
      const work = transcribe(request, job, (stop) => ({
        onOpen: () => resolve(events.readOnce(job.signal, stop)),
        onPart: (part) => events.push(deltaOf(request, part)),
      }));
      work.catch(reject);
      events.endWith(work.then((transcript) => events.push(doneOf(request, transcript))));
    });
  }

  async function spectrogram(recording: Recording): Promise<Float32Array> {
    const { samples, isLast } = await recording.window();
    if (!isLast)
      check.refuseField("the audio", `is longer than the ${WINDOW / RATE} seconds that the model hears at once`);
    return whisper.spectrogram(samples);
  }

  return async (task, given, job) => {
    if (task === "spectrogram")
      return start(job.signal, ({ signal }) => turns.withRecording(given, signal, spectrogram));
    const request = readRequest(task, given, whisper);
    return request.streams ? stream(request, job) : replyOf(request, await transcribe(request, job, () => ({})));
  };
}
