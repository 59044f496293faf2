/*! weft-llm, under the MIT licence. It includes the work of others: see THIRD-PARTY.txt in the package. */
// The entry point for browsers: Web Workers, addresses relative to the page, and a cache in the origin's storage.

import { sha1 } from "@noble/hashes/legacy.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { openBrowserStore } from "./cache/browser-store.js";
import { startBrowserWorker } from "./engine/browser-worker.js";
import { startInlineWorker } from "./engine/inline-worker.js";
import type { ModuleName } from "./engine/platform.js";
import { inspect, type ModelInspection } from "./loading/inspect.js";
import { load } from "./loading/load.js";
import { createModelCache, type ModelCache } from "./loading/model-cache.js";
import type { LoadOptions } from "./loading/options.js";
import type { Platform } from "./loading/platform.js";
import type { Model } from "./model/model.js";
import { MAX_PICTURE_BYTES } from "./shared/protocol.js";
import type { ModelSource } from "./shared/types.js";
import { isWebPage } from "./sources/bytes.js";
import { parseUrl } from "./sources/credentials.js";
import { loadShared } from "./tabs/shared-model.js";

export * from "./api.js";

/** `import()`. The build script defines it. */
declare const WEFT_IMPORT: (url: string) => Promise<unknown>;

type Asset = "worker.js" | "speech.js" | `weft-${ModuleName}.wasm`;

const baseOfPage = () => globalThis.document?.baseURI ?? location.href;
const onPage = (address: string | URL): URL => parseUrl(address, baseOfPage());

function locateAsset(name: Asset, folder: string | URL | undefined): URL {
  if (folder !== undefined) return new URL(name, onPage(`${String(folder).replace(/\/$/, "")}/`));
  // A bundler copies a file only if it is named in exactly this form. Some then leave a path in place of the URL.
  const bundled = {
    "worker.js": new URL("./worker.js", import.meta.url),
    "speech.js": new URL("./speech.js", import.meta.url),
    "weft-audio.wasm": new URL("./weft-audio.wasm", import.meta.url),
    "weft-images.wasm": new URL("./weft-images.wasm", import.meta.url),
    "weft-relaxed.wasm": new URL("./weft-relaxed.wasm", import.meta.url),
    "weft-simd128.wasm": new URL("./weft-simd128.wasm", import.meta.url),
  };
  return onPage(bundled[name].href);
}

/** A service worker has none, and neither has a shared worker in Chromium. */
const hasWorkers = () => typeof Worker !== "undefined";

const browser: Platform = {
  startWorker: (events, assets) =>
    hasWorkers() ? startBrowserWorker(locateAsset("worker.js", assets), events) : startInlineWorker(events),

  async compile(name, assets) {
    const response = await fetch(locateAsset(`weft-${name}.wasm`, assets));
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
    // Only a streamed module has its machine code cached, and only this exact type may be streamed.
    if (response.headers.get("content-type") === "application/wasm") return WebAssembly.compileStreaming(response);
    const bytes = new Uint8Array(await response.arrayBuffer());
    // Many servers answer with their front page for a file that they lack.
    if (isWebPage(bytes)) throw new Error(`${response.url} answered with an HTML page`);
    return WebAssembly.compile(bytes);
  },

  importSpeech: (assets) => WEFT_IMPORT(locateAsset("speech.js", assets).href),

  async fetchPicture(url, signal) {
    const { ok, status, body } = await fetch(url, { signal, referrerPolicy: "no-referrer" });
    if (!ok || !body) throw new Error(`the server answered ${status}`);
    let bytes = 0;
    // A camera's stream never ends.
    const limit = new TransformStream<Uint8Array>({
      transform(chunk, out) {
        if ((bytes += chunk.length) > MAX_PICTURE_BYTES)
          throw new Error(`it is over the limit of ${MAX_PICTURE_BYTES >> 20} MiB`);
        out.enqueue(chunk);
      },
    });
    return new Response(body.pipeThrough(limit)).blob();
  },

  locate: (source) => Promise.resolve(onPage(source)),

  locateFromHere() {
    const base = baseOfPage();
    return (source) => Promise.resolve(parseUrl(source, base));
  },

  openStore: openBrowserStore,

  createHash: (algorithm) => ({ sha1, sha256 })[algorithm].create(),

  logicalCores: () => navigator.hardwareConcurrency || 1,

  obstacleToThreads() {
    if (!hasWorkers()) return "no workers can be started here, so the model runs on the caller's thread";
    if (!globalThis.crossOriginIsolated) {
      return (
        "the page is not cross-origin isolated. For more threads, serve it with the headers " +
        "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp"
      );
    }
    return typeof SharedArrayBuffer === "undefined" ? "this browser has no SharedArrayBuffer" : undefined;
  },
};

/** The downloaded models that are kept for later loads. */
export const modelCache: ModelCache = /* @__PURE__ */ createModelCache(browser);

/**
 * Loads a model into a worker of its own. Call `dispose()` on the model to free its memory.
 *
 * @example
 * const model = await loadModel("hf:HuggingFaceTB/SmolLM2-135M-Instruct", { onProgress: console.log });
 */
export function loadModel(source: ModelSource, options?: LoadOptions): Promise<Model> {
  return load(browser, source, options);
}

/** Tells what a model is, what there is to download and how much memory it takes. It reads only listings and headers. */
export function inspectModel(source: ModelSource, options?: LoadOptions): Promise<ModelInspection> {
  return inspect(browser, source, options);
}

/**
 * Like `loadModel`, but all tabs and workers of an origin that ask for the same model use one copy of it. If the one that holds
 * it closes, another takes over.
 */
export function loadSharedModel(source: ModelSource, options?: LoadOptions): Promise<Model> {
  return loadShared(browser, source, options);
}
