// The workers that a tab calls for one model: the one that has its weights, and at times one for texts or for pictures.

import { hexToBytes } from "@noble/hashes/utils.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { Runtime } from "../shared/types.js";
import { Channel } from "./channel.js";
import { type EnginePlatform, type ModuleName, LOST_ASSET } from "./platform.js";
import { SideWorker } from "./side-worker.js";

export interface WorkerOptions {
  simd: "auto" | "simd128";
  assets?: string | URL;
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

/** The script and the wasm module that only a transcriber needs. */
export function loadSpeech(platform: EnginePlatform, assets: string | URL | undefined) {
  const script = platform.importSpeech(assets).catch((cause: unknown) => {
    throw new WeftError("download-failed", `cannot load speech.js: ${messageOf(cause)}; ${LOST_ASSET}`, { cause });
  });
  return Promise.all([script, compiledModule(platform, "audio", assets)]);
}

export class Workers {
  readonly channel: Channel;
  /** Set if the weights have been lost in a way that loading them again may mend, as when a GPU fails. */
  loss?: WeftError;
  protected readonly simd: Runtime["simd"];
  readonly #textWorker: SideWorker;
  readonly #pictureWorker: SideWorker;
  readonly #compile: (name: ModuleName) => Promise<WebAssembly.Module>;

  /** `owner` starts the worker that has the weights, or reaches one in another tab. */
  constructor(platform: EnginePlatform, options: WorkerOptions, owner: Pick<EnginePlatform, "startWorker"> = platform) {
    this.channel = new Channel(owner, options.assets, (crash) => void this.end(crash));
    this.simd = options.simd === "auto" && hasRelaxedSimd() ? "relaxed" : "simd128";
    this.#compile = (name) => compiledModule(platform, name, options.assets);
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
  }

  /** The engine's module. */
  protected module(): Promise<WebAssembly.Module> {
    return this.#compile(this.simd);
  }

  /** Calls the text worker. `header` is what the model's preprocessor is made from. */
  inTextWorker<T>(header: Uint8Array, work: (channel: Channel) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const open = async (channel: Channel) => {
      await channel.call("start", [await this.module(), 1]);
      await channel.call("openPreprocessor", [header]);
    };
    return this.#textWorker.run(open, work, signal);
  }

  /** Calls the picture worker. `settings` is what the model's image processor is made from. */
  inPictureWorker<T>(settings: string, work: (channel: Channel) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const open = async (channel: Channel) => {
      await channel.call("openProcessor", [await this.#compile("images"), settings]);
    };
    return this.#pictureWorker.run(open, work, signal);
  }

  /** Rejects all calls with `reason`, and ends the workers. The one with the weights waits for `others`. */
  async end(reason: WeftError, others?: Promise<unknown>): Promise<void> {
    const stopped = Promise.all([others, this.#textWorker.close(reason), this.#pictureWorker.close(reason)]);
    this.channel.close(reason);
    await stopped;
    await this.channel.terminate();
  }
}
