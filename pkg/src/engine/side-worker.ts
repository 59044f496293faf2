// A worker without a model, for work that cannot be paused: long texts and templates, and the decoding of pictures. It can
// be ended at any time, and loses nothing if it crashes or runs out of memory.

import { WeftError } from "../shared/errors.js";
import { onAbort, unlessAborted } from "../shared/job.js";
import { Semaphore } from "../shared/queue.js";
import { Channel } from "./channel.js";
import type { EnginePlatform } from "./platform.js";

/** Starting may take as long as building a tokenizer, so the worker stays for the next turn of a long chat. */
const IDLE_MS = 60_000;
/** A wasm memory never shrinks, so a worker whose memory has grown past this does not stay. */
const MAX_IDLE_BYTES = 192 << 20;

export class SideWorker {
  readonly #turns = new Semaphore(1);
  #channel?: Channel;
  #idleTimer?: ReturnType<typeof setTimeout>;
  #closed?: WeftError;

  constructor(
    readonly platform: EnginePlatform,
    readonly assets: string | URL | undefined,
    /** Turns a crash into the error of the call that it ends. */
    readonly explain: (crash: WeftError) => WeftError,
  ) {}

  /** Calls take turns. `open` prepares a worker that has just been started. */
  run<T>(
    open: (channel: Channel) => Promise<unknown>,
    work: (channel: Channel) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const turn = this.#turns.run(async () => {
      if (this.#closed) throw this.#closed;
      signal?.throwIfAborted();
      clearTimeout(this.#idleTimer);
      const ignoreAbort = onAbort(signal, () => void this.#stop());
      try {
        return await work(this.#channel ?? (await this.#start(open)));
      } finally {
        ignoreAbort();
        await this.#rest();
      }
    });
    return unlessAborted(turn, signal);
  }

  /** Rejects pending calls and all later ones. */
  close(reason: WeftError): Promise<void> {
    return this.#stop((this.#closed = reason));
  }

  async #start(open: (channel: Channel) => Promise<unknown>): Promise<Channel> {
    const channel: Channel = new Channel(this.platform, this.assets, (crash) => {
      if (channel === this.#channel) void this.#stop(this.explain(crash));
    });
    this.#channel = channel;
    try {
      await open(channel);
    } catch (error) {
      await this.#stop();
      throw error;
    }
    return channel;
  }

  async #rest(): Promise<void> {
    const bytes = await this.#channel?.call("heapBytes", []).catch(() => undefined);
    if (bytes === undefined || bytes > MAX_IDLE_BYTES) return this.#stop();
    this.#idleTimer = setTimeout(() => void this.#stop(), IDLE_MS);
    // Node's timers would keep the process alive.
    (this.#idleTimer as { unref?: () => void }).unref?.();
  }

  async #stop(reason = new WeftError("internal", "the worker was stopped")): Promise<void> {
    const channel = this.#channel;
    this.#channel = undefined;
    clearTimeout(this.#idleTimer);
    channel?.close(reason);
    await channel?.terminate();
  }
}
