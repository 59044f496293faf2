// The helper threads of the CPU back end: further workers that share the engine's memory and run its kernels.

import { messageOf, WeftError } from "../shared/errors.js";
import { Channel } from "./channel.js";
import type { EnginePlatform } from "./platform.js";

const MAX_THREADS = 64;
const START_MS = 20_000;
const STOP_MS = 250;

/**
 * The default number of threads. On a larger machine, half of the logical cores are hyperthreads or efficiency cores,
 * and beyond 8 threads the memory's bandwidth is the limit.
 */
function suitedThreads(cores: number): number {
  return Math.min(cores, 8, Math.max(4, Math.floor(cores / 2)));
}

function withDeadline<T>(promise: Promise<T>, milliseconds: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${milliseconds} ms`)), milliseconds);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

export class Helpers {
  readonly #channels: Channel[] = [];
  #isStopped = false;

  constructor(
    readonly platform: EnginePlatform,
    readonly assets: string | URL | undefined,
    readonly engine: Channel,
    /** Called if a helper crashes after all have joined. An earlier crash only leaves the engine on one thread. */
    readonly onCrash: (error: WeftError) => void,
  ) {}

  /** The number of threads that `start` will give, unless a helper fails. */
  expected(wanted: number | undefined): number {
    return this.platform.obstacleToThreads() ? 1 : this.#allowed(wanted);
  }

  #allowed(wanted: number | undefined): number {
    return Math.min(wanted ?? suitedThreads(this.platform.logicalCores()), MAX_THREADS);
  }

  /** Starts the helpers, and resolves to the number of threads, the engine's own included. */
  async start(module: WebAssembly.Module, wanted: number | undefined, notes: string[]): Promise<number> {
    const threads = this.#allowed(wanted);
    if (threads === 1 || this.#isStopped) return 1;
    const obstacle = this.platform.obstacleToThreads();
    if (obstacle) {
      notes.push(`Running on one thread: ${obstacle}.`);
      return 1;
    }
    let joined = false;
    const starts = Array.from({ length: threads - 1 }, async (_, index) => {
      const onCrash = (error: WeftError) => (joined ? this.onCrash(error) : helper.close(error));
      const helper: Channel = new Channel(this.platform, this.assets, onCrash);
      this.#channels.push(helper);
      await this.#shareMemoryWith(helper);
      if (index === 0) await this.#requireSharedGrowth(helper);
      await helper.call("help", [module]);
    });
    try {
      // Every start must settle first, as a helper that is ended while it starts could hold the allocator's lock for
      // ever.
      await withDeadline(Promise.allSettled(starts), START_MS);
      await Promise.all(starts);
      joined = true;
      return threads;
    } catch (error) {
      await this.stop(new WeftError("internal", "the helper is not needed"));
      notes.push(`Running on one thread: a helper thread did not start (${messageOf(error)}).`);
      return 1;
    }
  }

  async stop(reason: WeftError): Promise<void> {
    this.#isStopped = true;
    if (this.#channels.length === 0) return;
    // A browser takes seconds to end a worker that is blocked inside wasm, so the helpers are first told to return. A
    // helper answers the ping only once it has returned.
    this.engine.call("stopHelpers", []).catch(() => {});
    const stops = this.#channels.splice(0).map(async (helper) => {
      await withDeadline(helper.call("ping", []), STOP_MS).catch(() => {});
      helper.close(reason);
      await helper.terminate();
    });
    await Promise.all(stops);
  }

  /** In Safari 26.2 a thread goes by the size that the memory had when it joined, and traps beyond it (WebKit bug 303387). */
  async #requireSharedGrowth(helper: Channel): Promise<void> {
    await helper.call("watchGrowth", []);
    const sees = await helper.call("seesGrowth", [await this.engine.call("growMemory", [])]);
    if (!sees) throw new Error("this browser's threads do not see their memory grow");
  }

  /**
   * Sends the wasm memory straight from worker to worker. If this thread held a reference, the memory would outlast the
   * model until the next full garbage collection here, and a shared memory's size does not trigger one.
   */
  async #shareMemoryWith(helper: Channel): Promise<void> {
    const { port1, port2 } = new MessageChannel();
    const [, hasArrived] = await Promise.all([
      this.engine.call("sendMemory", [port1], { transfer: [port1] }),
      helper.call("receiveMemory", [port2], { transfer: [port2] }),
    ]);
    // Safari may lose shared memory that goes through a port.
    if (!hasArrived) await helper.call("takeMemory", [await this.engine.call("memory", [])]);
  }
}
