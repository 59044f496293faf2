import { Channel } from "./channel.js";
import { messageOf, WeftError } from "./errors.js";
import { compiledModule } from "./module.js";
import type { Platform } from "./platform.js";
import type { Runtime } from "./types.js";

export interface EngineOptions {
  backend: "auto" | "cpu" | "webgpu";
  threads?: number;
  simd: "auto" | "simd128";
  assets?: string | URL;
  /** What `runtime.notes` starts with. */
  notes?: readonly string[];
}

const MAX_THREADS = 64;
const HELPER_START_MS = 20_000;
const HELPER_STOP_MS = 250;

/** A module with one function, which takes a vector, and returns `i8x16.relaxed_swizzle` of it by itself. */
const RELAXED_PROBE = "0061736d0100000001060160017b017b030201000a0b01090020002000fd80020b";

function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(Uint8Array.from(RELAXED_PROBE.match(/../g)!, (byte) => parseInt(byte, 16)));
}

/** Half of a larger machine's logical cores are second threads or efficiency cores, and memory is the limit by 8. */
function suitedThreads(cores: number): number {
  return Math.min(cores, 8, Math.max(4, Math.floor(cores / 2)));
}

function withDeadline<T>(promise: Promise<T>, milliseconds: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${milliseconds} ms`)), milliseconds);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * One model's workers: the one that runs the engine, and helpers that share its memory. All are started from here,
 * so that a crash in any of them can end the rest, however blocked they are.
 */
export class Engine {
  readonly channel: Channel;
  /** Resolves when the engine takes calls. */
  readonly started: Promise<void>;
  /** Resolves when it can take weights. */
  readonly backend: Promise<Runtime["backend"]>;
  /** Resolves when the helpers have joined it too. */
  readonly runtime: Promise<Runtime>;
  /** Whether it has taken a GPU so far. */
  hasGpu = false;
  readonly #platform: Platform;
  readonly #options: EngineOptions;
  readonly #helpers: Channel[] = [];
  #ended?: Promise<void>;

  constructor(platform: Platform, options: EngineOptions) {
    this.#platform = platform;
    this.#options = options;
    this.channel = new Channel(platform, options.assets, (error) => void this.end(error));

    const simd = options.simd === "auto" && hasRelaxedSimd() ? "relaxed" : "simd128";
    const notes = [...(options.notes ?? [])];
    const module = compiledModule(platform, simd, options.assets);
    this.started = module.then((module) => this.channel.call("start", [module]));
    this.backend = this.started.then(() => this.#chooseBackend(notes));
    this.runtime = this.backend.then(async (backend) => {
      if (backend === "cpu" && simd === "simd128" && options.simd === "auto") {
        notes.push("This JavaScript engine lacks relaxed SIMD, which is about twice as fast on prompts.");
      }
      const threads = backend === "cpu" ? await this.#startHelpers(await module, notes) : 1;
      return Object.freeze({ backend, simd, threads, notes: Object.freeze(notes) });
    });
    // Whoever needs the engine awaits these, and hears of a failure then.
    this.runtime.catch(() => {});
  }

  /** Rejects all calls with `reason`, and ends the workers. */
  end(reason: WeftError): Promise<void> {
    if (this.#ended) return this.#ended;
    const stopped = this.#stopHelpers(reason);
    this.channel.close(reason);
    return (this.#ended = stopped.then(() => this.channel.terminate()));
  }

  async #chooseBackend(notes: string[]): Promise<Runtime["backend"]> {
    const { backend } = this.#options;
    if (backend === "cpu") return "cpu";
    try {
      await this.channel.call("takeGpu", [backend === "webgpu"]);
    } catch (error) {
      if (backend === "webgpu") throw error;
      notes.push(`Running on the CPU: ${messageOf(error)}.`);
      return "cpu";
    }
    this.hasGpu = true;
    // A GPU that has failed cannot be trusted again, so the model ends with it.
    this.channel.call("watchGpu", []).catch((error: WeftError) => this.end(error));
    return "webgpu";
  }

  /** Returns the number of threads that there are in the end. */
  async #startHelpers(module: WebAssembly.Module, notes: string[]): Promise<number> {
    const threads = Math.min(this.#options.threads ?? suitedThreads(this.#platform.logicalCores()), MAX_THREADS);
    if (threads === 1) return 1;
    const obstacle = this.#platform.obstacleToThreads();
    if (obstacle) {
      notes.push(`Running on one thread: ${obstacle}.`);
      return 1;
    }
    let joined = false;
    try {
      const memory = await this.channel.call("memory", []);
      const starts = Array.from({ length: this.#ended ? 0 : threads - 1 }, async () => {
        const onCrash = (error: WeftError) => (joined ? void this.end(error) : helper.close(error));
        const helper: Channel = new Channel(this.#platform, this.#options.assets, onCrash);
        this.#helpers.push(helper);
        await helper.call("help", [module, memory]);
      });
      // All must have settled: a helper that is ended while it starts could hold the allocator's lock for ever.
      const failure = (await withDeadline(Promise.allSettled(starts), HELPER_START_MS)).find(
        (start) => start.status === "rejected",
      );
      if (failure) throw failure.reason;
      joined = true;
      return threads;
    } catch (error) {
      await this.#stopHelpers(new WeftError("internal", "the helper is not needed"));
      notes.push(`Running on one thread: a helper thread did not start (${messageOf(error)}).`);
      return 1;
    }
  }

  async #stopHelpers(reason: WeftError): Promise<void> {
    if (this.#helpers.length === 0) return;
    // A browser takes seconds to end a worker that is waiting inside wasm, so helpers are first told to come out.
    // Each answers another call only once it has.
    this.channel.call("stopHelpers", []).catch(() => {});
    const stops = this.#helpers.splice(0).map(async (helper) => {
      await withDeadline(helper.call("ping", []), HELPER_STOP_MS).catch(() => {});
      helper.close(reason);
      await helper.terminate();
    });
    await Promise.all(stops);
  }
}
