// Starts and ends the workers that hold one model, and chooses its back end.

import { messageOf, WeftError } from "../shared/errors.js";
import type { Runtime } from "../shared/types.js";
import { GpuCandidate, type ProfileStore } from "./gpu.js";
import { Helpers } from "./helpers.js";
import type { EnginePlatform } from "./platform.js";
import { type WorkerOptions, Workers } from "./workers.js";

export interface EngineOptions extends WorkerOptions {
  backend: "auto" | "cpu" | "webgpu";
  threads?: number;
  profiles?: ProfileStore;
  /** What `runtime.notes` starts with. */
  notes?: readonly string[];
}

/**
 * One model's workers: the one that runs the engine, helpers that share its memory, and at times a text worker or a picture
 * worker. All are started from here, so that a crash in any of them can end the rest, however blocked they are.
 */
export class Engine extends Workers {
  /** Resolves when the engine takes calls. */
  readonly started: Promise<void>;
  /** Resolves when it has a GPU or has gone without, after which it can allocate weights. */
  readonly takesWeights: Promise<void>;
  /** Whether the weights are, or are about to be, on a GPU. */
  hasGpu = false;
  /** Hears why the engine has ended. */
  onEnd?: (reason: WeftError) => void;
  readonly #options: EngineOptions;
  readonly #helpers: Helpers;
  readonly #notes: string[];
  #gpu?: GpuCandidate;
  /** The CPU's threads and what there is to say of them, once they were asked for. */
  #cpu?: Promise<{ threads: number; notes: string[] }>;
  #ended?: Promise<void>;

  constructor(platform: EnginePlatform, options: EngineOptions) {
    super(platform, options);
    this.#helpers = new Helpers(platform, options.assets, this.channel, (crash) => void this.end(crash));
    this.#options = options;
    this.#notes = [...(options.notes ?? [])];
    this.started = this.module().then((module) =>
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
  async runtime(): Promise<Omit<Runtime, "contextSize">> {
    const { threads, notes } = this.hasGpu ? { threads: 1, notes: [] } : await this.#startCpu();
    const gpu = this.#gpu?.report;
    const fallbacks = (this.hasGpu && gpu?.rejected) || [];
    return {
      backend: this.hasGpu ? "webgpu" : "cpu",
      simd: this.simd,
      threads,
      notes: [...this.#notes, ...fallbacks.map((reason) => `The GPU runs a plainer variant, as ${reason}.`), ...notes],
      ...(gpu && { gpu }),
    };
  }

  override end(reason: WeftError): Promise<void> {
    if (this.#ended) return this.#ended;
    this.onEnd?.(reason);
    return (this.#ended = super.end(reason, this.#helpers.stop(reason)));
  }

  #startCpu() {
    return (this.#cpu ??= this.module().then(async (module) => {
      const notes = [];
      if (this.simd === "simd128" && this.#options.simd === "auto") {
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
      ({ code, message }) => this.end((this.loss = new WeftError(code, message))),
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
