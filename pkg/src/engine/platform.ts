// What an engine needs from a browser or from Node.

import type { WorkerReply, WorkerRequest } from "../shared/protocol.js";
import type { Runtime } from "../shared/types.js";

/** What to say of a file of the package that did not load. */
export const LOST_ASSET =
  'a bundler may have lost it: give Vite 6 or 7 optimizeDeps: { exclude: ["weft-llm"] }, or else serve a copy of ' +
  "weft-llm/pkg/dist and pass its address as assetsUrl";

/** The engine's two builds, and the modules for pictures and for sound. Each is a file "weft-NAME.wasm". */
export type ModuleName = Runtime["simd"] | "images" | "audio";

export interface WorkerHandle {
  post(request: WorkerRequest, transfer: Transferable[]): void;
  /** Whether the worker should keep the process from exiting. */
  keepAlive(alive: boolean): void;
  terminate(): Promise<void>;
}

export interface WorkerEvents {
  reply: (reply: WorkerReply) => void;
  crash: (message: string) => void;
}

/** In each method, `assets` is the caller's `assetsUrl`: a folder that replaces the package's own. */
export interface EnginePlatform {
  startWorker(events: WorkerEvents, assets?: string | URL): WorkerHandle;
  compile(name: ModuleName, assets?: string | URL): Promise<WebAssembly.Module>;
  /** Loads `speech/index.ts`, which in a browser is a file of its own. */
  importSpeech(assets?: string | URL): Promise<unknown>;
  /** Reads a picture at a `blob:` or `http(s):` URL. Node has none, so that a message cannot make a server open anything. */
  fetchPicture?: (url: string, signal?: AbortSignal) => Promise<Blob>;
  logicalCores(): number;
  /** Why workers cannot share memory, if they cannot. */
  obstacleToThreads(): string | undefined;
}
