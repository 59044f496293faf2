// The `monitor` of `create`, which hears of the download as a fraction.

import type { Progress } from "../shared/types.js";
import type { CreateMonitor } from "./types.js";
import { emitter } from "./webidl.js";

/** The specification rounds fractions down to so many steps. */
const STEPS = 65_536;

/** Node has no `ProgressEvent`. */
function progressEvent(type: string, loaded: number): Event {
  const numbers = { loaded, total: 1, lengthComputable: true };
  return typeof ProgressEvent === "function"
    ? new ProgressEvent(type, numbers)
    : Object.assign(new Event(type), numbers);
}

export class Monitor {
  readonly target = new EventTarget() as CreateMonitor;
  readonly #emit = emitter(this.target, "downloadprogress");
  #loaded = -1;

  constructor(readonly signal: AbortSignal) {}

  /** Fractions only rise, although a draft's download starts from 0 again. */
  report(loaded: number): void {
    if (loaded <= this.#loaded || this.signal.aborted) return;
    this.#loaded = loaded;
    this.#emit((type) => progressEvent(type, loaded));
  }

  /** 1 is kept for when the model has loaded. */
  readonly onProgress = ({ stage, done, total }: Progress): void => {
    if (stage === "download" && total > 0) this.report(Math.min(Math.floor((STEPS * done) / total), STEPS - 1) / STEPS);
  };
}
