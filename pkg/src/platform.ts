import type { Store } from "./cache/store.js";
import type { Reply, Request } from "./protocol.js";
import type { Locate } from "./sources/file.js";
import type { CreateHash } from "./sources/marks.js";
import type { Runtime } from "./types.js";

export interface WorkerHandle {
  post(request: Request, transfer: Transferable[]): void;
  /** Whether the worker should keep the process from exiting. */
  keepAlive(alive: boolean): void;
  terminate(): Promise<void>;
}

export interface WorkerEvents {
  reply: (reply: Reply) => void;
  crash: (message: string) => void;
}

/** What differs between a browser and Node. `assets` is a folder that replaces the package's own. */
export interface Platform {
  startWorker(events: WorkerEvents, assets?: string | URL): WorkerHandle;
  compile(build: Runtime["simd"], assets?: string | URL): Promise<WebAssembly.Module>;
  locate: Locate;
  /** Rejects where nothing can be stored. */
  openStore: () => Promise<Store>;
  createHash: CreateHash;
  logicalCores(): number;
  /** Why workers cannot share memory, if they cannot. */
  obstacleToThreads(): string | undefined;
}
