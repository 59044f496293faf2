import { pause } from "../abort.js";
import { WeftError } from "../errors.js";

const FIRST_PAUSE_MS = 250;
/** A wrong address should fail soon, while a download that is under way is worth waiting for. */
const RETRIES_AT_FIRST = 3;
const RETRIES_UNDER_WAY = 6;
/** To whoever awaits the model, a longer wait would be a hang. */
const MAX_WAIT_SECONDS = 60;

/** A failure after which the same request may succeed. */
export class Interruption extends WeftError {
  /** How long the server asked us to wait. */
  readonly seconds: number;

  constructor(message: string, { seconds = 0, ...options }: ErrorOptions & { seconds?: number } = {}) {
    super("download-failed", message, options);
    this.seconds = seconds;
  }
}

/** What was read so far cannot be trusted or continued, but the whole load may succeed if it starts over. */
export class StartOver extends WeftError {
  /** The path of a file whose bytes must not be used again. */
  readonly stale?: string;

  constructor(message: string, { stale, ...options }: ErrorOptions & { stale?: string }) {
    super("download-failed", message, options);
    this.stale = stale;
  }
}

/** The pauses between tries, which double while nothing is gained. */
export class Backoff {
  #failures = 0;
  #retries = RETRIES_AT_FIRST;

  constructor(readonly signal: AbortSignal) {}

  progressed(): void {
    this.#failures = 0;
    this.#retries = RETRIES_UNDER_WAY;
  }

  /** Resolves when it is time to try again, or throws `error` if that is not worth it. */
  async after(error: unknown): Promise<void> {
    if (!(error instanceof Interruption)) throw error;
    if (this.#failures === this.#retries || error.seconds > MAX_WAIT_SECONDS) throw error;
    await pause(Math.max(FIRST_PAUSE_MS << this.#failures++, error.seconds * 1000), this.signal);
  }
}
