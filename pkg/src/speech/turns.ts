// How a model's transcriptions share its one context, and the caller's thread.

import type { SpeechHost } from "../model/audio.js";
import type { Context } from "../model/context.js";
import { Semaphore } from "../shared/queue.js";
import { type Pacer, Recording } from "./recording.js";
import { received } from "./sources.js";

/** So many recordings are open at once. They take turns window by window, so a short one need not wait for a long one. */
const MAX_OPEN = 4;
/** How long the caller's thread is held at a time. */
const SLICE_MS = 10;

export class Turns {
  readonly #recordings = new Semaphore(MAX_OPEN);
  readonly #windows = new Semaphore(1);
  #context?: Context;

  constructor(readonly host: SpeechHost) {}

  pacer(signal: AbortSignal): Pacer {
    let since = performance.now();
    return async () => {
      signal.throwIfAborted();
      if (performance.now() - since < SLICE_MS) return;
      // A message comes back at once, where a hidden tab's timer would take a second. A lost engine is for the window to find.
      await this.host.model.engine.call("ping", [], { signal }).catch(() => signal.throwIfAborted());
      since = performance.now();
    };
  }

  async withRecording<T>(given: unknown, signal: AbortSignal, work: (recording: Recording) => Promise<T>): Promise<T> {
    // A stream that stalls must not hold a place.
    const audio = await received(given, signal);
    return this.#recordings.run(async () => {
      signal.throwIfAborted();
      const recording = await Recording.open(audio, this.pacer(signal));
      return work(recording).finally(() => recording.close());
    });
  }

  /** A context is lost with its GPU, or with the tab that held the model. The work is then done again in a new one. */
  withContext<T>(signal: AbortSignal, work: (context: Context) => Promise<T>): Promise<T> {
    const attempt = async (isLast: boolean): Promise<T> => {
      signal.throwIfAborted();
      try {
        return await work((this.#context ??= await this.host.createContext()));
      } catch (error) {
        if (!(error instanceof this.host.WeftError) || error.code !== "device-lost") throw error;
        this.#context = undefined;
        if (isLast) throw error;
        return attempt(true);
      }
    };
    return this.#windows.run(() => attempt(false));
  }
}
