// Starts and ends the workers of one model, and chooses its wasm build and its back end.

import { hexToBytes } from "@noble/hashes/utils.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { Runtime } from "../shared/types.js";
import { Channel } from "./channel.js";
import { Helpers } from "./helpers.js";
import { type EnginePlatform, LOST_ASSET } from "./platform.js";
import { TextWorker } from "./text-worker.js";

export interface EngineOptions {
  backend: "auto" | "cpu" | "webgpu";
  threads?: number;
  simd: "auto" | "simd128";
  assets?: string | URL;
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
  simd: "relaxed" | "simd128",
  assets: string | URL | undefined,
): Promise<WebAssembly.Module> {
  const key = `${simd} ${String(assets)}`;
  const module =
    modules.get(key) ??
    platform.compile(simd, assets).catch((cause: unknown) => {
      modules.delete(key);
      const code = cause instanceof WebAssembly.CompileError ? "unsupported" : "download-failed";
      const advice = code === "download-failed" ? `; ${LOST_ASSET}` : "";
      throw new WeftError(code, `cannot load weft-${simd}.wasm: ${messageOf(cause)}${advice}`, { cause });
    });
  modules.set(key, module);
  return module;
}

/**
 * One model's workers: the one that runs the engine, helpers that share its memory, and at times a text worker. All are
 * started from here, so that a crash in any of them can end the rest, however blocked they are.
 */
export class Engine {
  readonly channel: Channel;
  /** Resolves when the engine takes calls. */
  readonly started: Promise<void>;
  /** Resolves when the back end is chosen, after which the engine can take weights. */
  readonly backend: Promise<Runtime["backend"]>;
  /** Resolves when the helper threads have joined too. */
  readonly runtime: Promise<Runtime>;
  /** Whether the engine has acquired a GPU so far. */
  hasGpu = false;
  readonly textWorker: TextWorker;
  readonly #helpers: Helpers;
  #ended?: Promise<void>;

  constructor(platform: EnginePlatform, options: EngineOptions) {
    const onCrash = (error: WeftError) => void this.end(error);
    this.channel = new Channel(platform, options.assets, onCrash);
    this.#helpers = new Helpers(platform, options.assets, this.channel, onCrash);

    const simd = options.simd === "auto" && hasRelaxedSimd() ? "relaxed" : "simd128";
    const notes = [...(options.notes ?? [])];
    const module = compiledModule(platform, simd, options.assets);
    this.textWorker = new TextWorker(platform, options.assets, module);
    this.started = module.then((module) =>
      this.channel.call("start", [module, this.#helpers.expected(options.threads)]),
    );
    this.backend = this.started.then(() => this.#chooseBackend(options.backend, notes));
    this.runtime = this.backend.then(async (backend) => {
      if (backend === "cpu" && simd === "simd128" && options.simd === "auto") {
        notes.push("This JavaScript engine lacks relaxed SIMD, which is about twice as fast on prompts.");
      }
      const threads = backend === "cpu" ? await this.#helpers.start(await module, options.threads, notes) : 1;
      return Object.freeze({ backend, simd, threads, notes: Object.freeze(notes) });
    });
    // Whoever needs the engine awaits these promises, and gets any failure there.
    this.runtime.catch(() => {});
  }

  /** Rejects all calls with `reason`, and ends the workers. */
  end(reason: WeftError): Promise<void> {
    if (this.#ended) return this.#ended;
    const stopped = Promise.all([this.#helpers.stop(reason), this.textWorker.close(reason)]);
    this.channel.close(reason);
    return (this.#ended = stopped.then(() => this.channel.terminate()));
  }

  async #chooseBackend(backend: EngineOptions["backend"], notes: string[]): Promise<Runtime["backend"]> {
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
}
