// Starts and ends the workers of one model, and chooses its wasm build and its back end.

import { hexToBytes } from "@noble/hashes/utils.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { Runtime } from "../shared/types.js";
import { Channel } from "./channel.js";
import { GpuCandidate, type ProfileStore } from "./gpu.js";
import { Helpers } from "./helpers.js";
import { type EnginePlatform, type ModuleName, LOST_ASSET } from "./platform.js";
import { SideWorker } from "./side-worker.js";

export interface EngineOptions {
  backend: "auto" | "cpu" | "webgpu";
  threads?: number;
  simd: "auto" | "simd128";
  assets?: string | URL;
  profiles?: ProfileStore;
  /** What `runtime.notes` starts with. */
  notes?: readonly string[];
}

/** A tiny wasm module that uses `i8x16.relaxed_swizzle`, and so is valid only where there is relaxed SIMD. */
const RELAXED_PROBE = "0061736d0100000001060160017b017b030201000a0b01090020002000fd80020b";

function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(hexToBytes(RELAXED_PROBE));
}

/** Compiled modules are kept, and with them their optimised machine code, so the next model starts warm. */
const modules = new Map<string, Promise<WebAssembly.Module>>();

function compiledModule(
  platform: EnginePlatform,
  name: ModuleName,
  assets: string | URL | undefined,
): Promise<WebAssembly.Module> {
  const key = `${name} ${String(assets)}`;
  const module =
    modules.get(key) ??
    platform.compile(name, assets).catch((cause: unknown) => {
      modules.delete(key);
      const code = cause instanceof WebAssembly.CompileError ? "unsupported" : "download-failed";
      const advice = code === "download-failed" ? `; ${LOST_ASSET}` : "";
      throw new WeftError(code, `cannot load weft-${name}.wasm: ${messageOf(cause)}${advice}`, { cause });
    });
  modules.set(key, module);
  return module;
}

/**
 * One model's workers: the one that runs the engine, helpers that share its memory, and at times a text worker or a picture
 * worker. All are started from here, so that a crash in any of them can end the rest, however blocked they are.
 */
export class Engine {
  readonly channel: Channel;
  /** Resolves when the engine takes calls. */
  readonly started: Promise<void>;
  /** Resolves when it has a GPU or has gone without, after which it can allocate weights. */
  readonly takesWeights: Promise<void>;
  /** Whether the weights are, or are about to be, on a GPU. */
  hasGpu = false;
  /** Set if the engine has ended because its GPU failed. */
  gpuFailure?: WeftError;
  readonly #textWorker: SideWorker;
  readonly #pictureWorker: SideWorker;
  readonly #platform: EnginePlatform;
  readonly #options: EngineOptions;
  readonly #simd: Runtime["simd"];
  readonly #module: Promise<WebAssembly.Module>;
  readonly #helpers: Helpers;
  readonly #notes: string[];
  #gpu?: GpuCandidate;
  /** The CPU's threads and what there is to say of them, once they were asked for. */
  #cpu?: Promise<{ threads: number; notes: string[] }>;
  #ended?: Promise<void>;

  constructor(platform: EnginePlatform, options: EngineOptions) {
    const onCrash = (error: WeftError) => void this.end(error);
    this.channel = new Channel(platform, options.assets, onCrash);
    this.#helpers = new Helpers(platform, options.assets, this.channel, onCrash);
    this.#options = options;
    this.#notes = [...(options.notes ?? [])];
    this.#simd = options.simd === "auto" && hasRelaxedSimd() ? "relaxed" : "simd128";
    this.#module = compiledModule(platform, this.#simd, options.assets);
    this.#platform = platform;
    this.#textWorker = new SideWorker(platform, options.assets, ({ code, message }) => {
      return new WeftError(
        code,
        code === "out-of-memory" ? "the text or its template takes more memory than there is" : message,
      );
    });
    this.#pictureWorker = new SideWorker(platform, options.assets, (cause) => {
      // A decoder's panic and a failed allocation are the same trap.
      if (!/unreachable/i.test(cause.message)) return cause;
      return new WeftError("invalid-argument", "it is damaged, or takes more memory than there is", { cause });
    });
    this.started = this.#module.then((module) =>
      this.channel.call("start", [module, this.#helpers.expected(options.threads)]),
    );
    this.takesWeights = this.started.then(async () => {
      if (options.backend !== "cpu") await this.#takeGpu();
      if (!this.hasGpu) void this.#startCpu();
    });
    // Whoever needs the engine awaits these promises, and gets any failure there.
    this.takesWeights.catch(() => {});
  }

  /**
   * Call this once a model's weights are allocated, and before any is written. With "auto", the model moves to the CPU if
   * its GPU is wrong or slower. A draft or an image encoder cannot move, so it only fails.
   */
  async proveGpu(isAddition: boolean): Promise<void> {
    if (!this.#gpu || !this.hasGpu) return;
    if (isAddition || this.#options.backend !== "auto") return this.#gpu.check();
    const cpu = this.#startCpu();
    try {
      await this.#gpu.check();
    } catch (error) {
      if (!(error instanceof WeftError && error.code === "unsupported")) throw error;
      return this.#leaveGpu(error.message);
    }
    await cpu;
    const reason = await this.#gpu.race();
    try {
      if (reason) return await this.#leaveGpu(reason);
    } catch (error) {
      if (!(error instanceof WeftError && error.code === "out-of-memory") || this.#ended) throw error;
      this.#notes.push(`The CPU has no room for the model, though ${reason}.`);
    }
    await this.#helpers.stop(new WeftError("disposed", "the GPU needs no threads"));
  }

  /** Resolves when the helper threads have joined, if the back end needs any. */
  async runtime(): Promise<Runtime> {
    const { threads, notes } = this.hasGpu ? { threads: 1, notes: [] } : await this.#startCpu();
    const gpu = this.#gpu?.report;
    const fallbacks = (this.hasGpu && gpu?.rejected) || [];
    return {
      backend: this.hasGpu ? "webgpu" : "cpu",
      simd: this.#simd,
      threads,
      notes: [...this.#notes, ...fallbacks.map((reason) => `The GPU runs a plainer variant, as ${reason}.`), ...notes],
      ...(gpu && { gpu }),
    };
  }

  /** Calls the text worker. `header` is what the model's preprocessor is made from. */
  inTextWorker<T>(header: Uint8Array, work: (channel: Channel) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const open = async (channel: Channel) => {
      await channel.call("start", [await this.#module, 1]);
      await channel.call("openPreprocessor", [header]);
    };
    return this.#textWorker.run(open, work, signal);
  }

  /** Calls the picture worker. `settings` is what the model's image processor is made from. */
  inPictureWorker<T>(settings: string, work: (channel: Channel) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const open = async (channel: Channel) => {
      await channel.call("openProcessor", [
        await compiledModule(this.#platform, "images", this.#options.assets),
        settings,
      ]);
    };
    return this.#pictureWorker.run(open, work, signal);
  }

  /** Rejects all calls with `reason`, and ends the workers. */
  end(reason: WeftError): Promise<void> {
    if (this.#ended) return this.#ended;
    const stopped = Promise.all([
      this.#helpers.stop(reason),
      this.#textWorker.close(reason),
      this.#pictureWorker.close(reason),
    ]);
    this.channel.close(reason);
    return (this.#ended = stopped.then(() => this.channel.terminate()));
  }

  #startCpu() {
    return (this.#cpu ??= this.#module.then(async (module) => {
      const notes = [];
      if (this.#simd === "simd128" && this.#options.simd === "auto") {
        notes.push("This JavaScript engine lacks relaxed SIMD, which is about twice as fast on prompts.");
      }
      return { threads: await this.#helpers.start(module, this.#options.threads, notes), notes };
    }));
  }

  async #takeGpu(): Promise<void> {
    const { backend, profiles } = this.#options;
    try {
      this.#gpu = new GpuCandidate(this.channel, await this.channel.call("takeGpu", [backend === "webgpu"]));
    } catch (error) {
      if (backend === "webgpu") throw error;
      return void this.#notes.push(`Running on the CPU: ${messageOf(error)}.`);
    }
    this.hasGpu = true;
    // A GPU that has failed cannot be trusted again, so the engine ends with it.
    this.channel.call("watchGpu", [], { isIdle: true }).then(
      ({ code, message }) => this.end((this.gpuFailure = new WeftError(code, message))),
      () => {},
    );
    await this.#gpu.tune(profiles);
  }

  async #leaveGpu(reason: string): Promise<void> {
    await this.channel.call("leaveGpu", []);
    this.hasGpu = false;
    this.#notes.push(`Running on the CPU: ${reason}.`);
  }
}
