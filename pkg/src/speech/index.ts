// Speech to text, on a transcriber's public calls. In a browser this is a bundle of its own, `speech.js`.

import { initSync } from "../../bindings/weft_audio.js";
import type { Speech, SpeechHost } from "../model/audio.js";
import { ChunkQueue } from "../openai/chunk-queue.js";
import type { TranscriptionEvent } from "../openai/audio-types.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { notify, onAbort, unlessAborted } from "../shared/job.js";
import type { JobOptions } from "../shared/types.js";
import { RATE, Recording, WINDOW } from "./recording.js";
import { deltaOf, doneOf, replyOf } from "./reply.js";
import { type CheckedRequest, readRequest } from "./request.js";
import { type Listener, Transcriber } from "./transcriber.js";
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
  const transcriber = new Transcriber(host, whisper);

  /** Starts some work, which ends at once if the caller aborts, a listener throws, or the model is disposed of. */
  function start<T>(given: AbortSignal | undefined, work: (stopper: AbortController) => Promise<T>): Promise<T> {
    const stopper = new AbortController();
    const ignores = [given, engine.disposal].map((signal) => {
      signal?.throwIfAborted();
      return onAbort(signal, () => stopper.abort(signal?.reason));
    });
    return unlessAborted(work(stopper), stopper.signal).finally(() => ignores.forEach((ignore) => ignore()));
  }

  function transcribe(request: CheckedRequest, job: JobOptions, listen: (stop: () => void) => Partial<Listener>) {
    return start(job.signal, (stopper) => {
      const fail = (error: unknown) => stopper.abort(error);
      return transcriber.run(request, stopper.signal, {
        ...listen(() => stopper.abort()),
        onProgress: (done, total) => notify(job.onProgress, { stage: "transcribe", done, total }, fail),
      });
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

  async function spectrogram(audio: unknown, { signal }: AbortController): Promise<Float32Array> {
    const recording = await Recording.open(audio, transcriber.pacer(signal));
    try {
      const { samples, isLast } = await recording.window();
      if (!isLast)
        check.refuseField("the audio", `is longer than the ${WINDOW / RATE} seconds that the model hears at once`);
      return whisper.spectrogram(samples);
    } finally {
      recording.close();
    }
  }

  return async (task, given, job) => {
    if (task === "spectrogram") return start(job.signal, (stopper) => spectrogram(given, stopper));
    const request = readRequest(task, given, whisper);
    return request.streams ? stream(request, job) : replyOf(request, await transcribe(request, job, () => ({})));
  };
}
