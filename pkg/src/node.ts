// The entry point for Node: worker threads, paths as sources, and a cache on the disk.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { type TransferListItem, Worker } from "node:worker_threads";
import { openDiskStore } from "./cache/disk-store.js";
import type { ModuleName } from "./engine/platform.js";
import { inspect, type ModelInspection } from "./loading/inspect.js";
import { load } from "./loading/load.js";
import { createModelCache, type ModelCache } from "./loading/model-cache.js";
import type { LoadOptions } from "./loading/options.js";
import type { Platform } from "./loading/platform.js";
import type { Model } from "./model/model.js";
import * as check from "./shared/check.js";
import { DawnLatch, PATIENCE_MS } from "./shared/dawn-latch.js";
import type { ModelSource } from "./shared/types.js";
import { locatePath, toPath } from "./sources/path.js";

export * from "./api.js";

function inFolder(folder: string | URL, name: string): string {
  try {
    return resolve(toPath(folder), name);
  } catch {
    return check.refuse("assetsUrl", "a path or a file URL", folder);
  }
}

// A server's bundler finds the package's own files only if they are named exactly as in the next two functions.

function createWorker(assets: string | URL | undefined, latch: DawnLatch): Worker {
  // A worker would otherwise inherit flags such as --input-type, with which it cannot start.
  const options = { execArgv: [], workerData: latch.state };
  if (assets === undefined) return new Worker(new URL("./node-worker.js", import.meta.url), options);
  return new Worker(/* turbopackIgnore: true */ inFolder(assets, "node-worker.js"), options);
}

function locateModule(name: ModuleName, assets: string | URL | undefined): string | URL {
  if (assets !== undefined) return inFolder(assets, `weft-${name}.wasm`);
  if (name === "audio") return new URL("./weft-audio.wasm", import.meta.url);
  if (name === "images") return new URL("./weft-images.wasm", import.meta.url);
  return name === "relaxed"
    ? new URL("./weft-relaxed.wasm", import.meta.url)
    : new URL("./weft-simd128.wasm", import.meta.url);
}

/** Most tools use the proxy that the environment names. Node's fetch does so only if it is told to. */
function adviceOnProxy(): string | undefined {
  const { env, execArgv } = process;
  const name = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].find((name) => env[name]);
  if (!name) return undefined;
  const hasSwitch = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
  const isOn = env.NODE_USE_ENV_PROXY === "1" || [...execArgv, env.NODE_OPTIONS].join().includes("--use-env-proxy");
  if (hasSwitch && isOn) return undefined;
  const fix = hasSwitch ? "set NODE_USE_ENV_PROXY=1" : "call undici's setGlobalDispatcher(new EnvHttpProxyAgent())";
  return `${name} is set, which Node's fetch ignores unless you ${fix}`;
}

/** One for each worker that is running. */
const latches = new Set<DawnLatch>();
const endWorkers = () => latches.forEach((latch) => latch.endNow());

const node: Platform = {
  startWorker({ reply, crash }, assets) {
    const latch = new DawnLatch();
    const worker = createWorker(assets, latch);
    if (latches.add(latch).size === 1) process.on("exit", endWorkers);
    worker.on("exit", () => latches.delete(latch) && latches.size === 0 && process.off("exit", endWorkers));
    worker.on("message", reply);
    worker.on("error", (error) => crash(error.message));
    let ending = false;
    worker.on("exit", (code) => ending || crash(`it exited with code ${code}`));
    return {
      post: (request, transfer) => worker.postMessage(request, transfer as TransferListItem[]),
      keepAlive: (alive) => (alive || ending ? worker.ref() : worker.unref()),
      async terminate() {
        ending = true;
        if (latches.has(latch) && latch.askToEnd()) {
          worker.ref();
          await once(worker, "exit", { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {});
        }
        await worker.terminate();
      },
    };
  },
  // The file is read synchronously, so that compiling goes on while this thread is busy loading Node's fetch.
  compile: async (name, assets) => await WebAssembly.compile(readFileSync(locateModule(name, assets))),
  importSpeech: () => import("./speech/index.js"),
  locate: locatePath,
  locateFromHere() {
    const base = process.cwd();
    return (source) => locatePath(source, base);
  },
  openStore: openDiskStore,
  createHash,
  adviceOnConnection: adviceOnProxy,
  logicalCores: availableParallelism,
  obstacleToThreads: () => undefined,
};

/** The downloaded models that are kept for later loads. */
export const modelCache: ModelCache = /* @__PURE__ */ createModelCache(node);

/** Loads a model into a worker of its own. Call `dispose()` on the model to free its memory. */
export function loadModel(source: ModelSource, options?: LoadOptions): Promise<Model> {
  return load(node, source, options);
}

/** Tells what a model is, what there is to download and how much memory it takes. It reads only listings and headers. */
export function inspectModel(source: ModelSource, options?: LoadOptions): Promise<ModelInspection> {
  return inspect(node, source, options);
}

/** Node has no tabs to share a model with. */
export const loadSharedModel: typeof loadModel = loadModel;
