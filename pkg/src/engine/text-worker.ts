// A worker without a model, for texts and templates that take long. Their work cannot be paused, but this worker can be
// ended at any time, and loses nothing if it runs out of memory.

import { WeftError } from "../shared/errors.js";
import { onAbort, unlessAborted } from "../shared/job.js";
import { Semaphore } from "../shared/queue.js";
import type { Preprocessing } from "../worker/preprocessing.js";
import { type CallOptions, Channel } from "./channel.js";
import type { EnginePlatform } from "./platform.js";

/** Starting takes as long as building the tokenizer, so the worker stays for the next turn of a long chat. */
const IDLE_MS = 60_000;
/** A wasm memory never shrinks, so a worker whose memory has grown past this does not stay. */
const MAX_IDLE_BYTES = 192 << 20;

export class TextWorker {
  readonly #turns = new Semaphore(1);
  #channel?: Channel;
  #idleTimer?: ReturnType<typeof setTimeout>;
  #closed?: WeftError;

  constructor(
    readonly platform: EnginePlatform,
    readonly assets: string | URL | undefined,
    readonly module: Promise<WebAssembly.Module>,
  ) {}

  /** `header` is what the model's preprocessor is made from. Calls take turns. */
  preprocess(
    header: Uint8Array,
    method: keyof Preprocessing,
    args: unknown[],
    { signal, owner }: CallOptions,
  ): Promise<unknown> {
    const turn = this.#turns.run(async () => {
      const module = await this.module;
      if (this.#closed) throw this.#closed;
      signal?.throwIfAborted();
      clearTimeout(this.#idleTimer);
      const ignoreAbort = onAbort(signal, () => void this.#stop());
      try {
        const channel = this.#channel ?? (await this.#start(module, header));
        return await channel.call("preprocessAlone", [method, args], { owner });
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

  async #start(module: WebAssembly.Module, header: Uint8Array): Promise<Channel> {
    const channel: Channel = new Channel(this.platform, this.assets, ({ code, message }) => {
      const cause = code === "out-of-memory" ? "the text or its template takes more memory than there is" : message;
      if (channel === this.#channel) void this.#stop(new WeftError(code, cause));
    });
    this.#channel = channel;
    try {
      await channel.call("start", [module, 1]);
      await channel.call("openPreprocessor", [header]);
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

  async #stop(reason = new WeftError("internal", "the text worker was stopped")): Promise<void> {
    const channel = this.#channel;
    this.#channel = undefined;
    clearTimeout(this.#idleTimer);
    channel?.close(reason);
    await channel?.terminate();
  }
}
