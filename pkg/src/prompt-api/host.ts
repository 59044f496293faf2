// The one model behind all sessions of a `LanguageModel` class: loaded for the first, and freed some time after the last.

import type { ModelInspection } from "../loading/inspect.js";
import type { LoadOptions } from "../loading/options.js";
import type { Model } from "../model/model.js";
import type { ModelInfo, ModelSource, Progress } from "../shared/types.js";
import { isWeftError, notSupported } from "./errors.js";
import type { Availability } from "./types.js";

/** Many programs make a session for each task, and should not load the model for each. */
const IDLE_MS = 60_000;
/** A page may ask about many options in a row. Later, another tab may have stored or deleted the model. */
const INSPECTION_LASTS_MS = 5000;

export interface Loaders {
  loadModel(source: ModelSource, options?: LoadOptions): Promise<Model>;
  inspectModel(source: ModelSource, options?: LoadOptions): Promise<ModelInspection>;
}

/** A claim to the model, which stays loaded until all are released. */
export interface Lease {
  model: Promise<Model>;
  release(): void;
}

interface Load {
  promise: Promise<Model>;
  stopper: AbortController;
  model?: Model;
  leases: Set<{ onProgress?: (progress: Progress) => void }>;
  idleTimer?: ReturnType<typeof setTimeout>;
}

export class Host {
  #load?: Load;
  #inspection?: { result: Promise<ModelInspection>; at: number };

  constructor(
    readonly loaders: Loaders,
    readonly source: ModelSource,
    readonly options: LoadOptions,
  ) {}

  /** `info` is absent if the model is unavailable. */
  async state(): Promise<{ availability: Availability; info?: ModelInfo }> {
    if (this.#load?.model) return { availability: "available", info: this.#load.model.info };
    try {
      const { info, bytes, totalBytes } = await this.#inspect();
      if (info.kind !== "decoder") return { availability: "unavailable" };
      const absent = this.#load ? "downloading" : "downloadable";
      return { availability: bytes === totalBytes || this.#load?.model ? "available" : absent, info };
    } catch (error) {
      if (isWeftError(error, "unsupported", "invalid-model")) return { availability: "unavailable" };
      throw error;
    }
  }

  lease(onProgress?: (progress: Progress) => void): Lease {
    const [load, claim] = [(this.#load ??= this.#start()), { onProgress }];
    clearTimeout(load.idleTimer);
    load.leases.add(claim);
    const release = () => {
      if (!load.leases.delete(claim) || load.leases.size > 0) return;
      if (!load.model) return this.#end(load);
      load.idleTimer = setTimeout(() => this.#end(load), IDLE_MS);
      // Only Node's timers have this, and only they keep a program from ending.
      load.idleTimer.unref?.();
    };
    return { model: load.promise, release };
  }

  /** If the model has failed for good, the next session gets a new one. */
  async checkHealth(): Promise<void> {
    const load = this.#load;
    if (load?.model && !(await load.model.fetch("/health")).ok) this.#end(load);
  }

  #inspect(): Promise<ModelInspection> {
    if (!this.#inspection || performance.now() - this.#inspection.at > INSPECTION_LASTS_MS) {
      const result = this.loaders.inspectModel(this.source, { ...this.options, onProgress: undefined });
      this.#inspection = { result, at: performance.now() };
      result.catch(() => (this.#inspection = undefined));
    }
    return this.#inspection.result;
  }

  #start(): Load {
    const stopper = new AbortController();
    const onProgress = (progress: Progress) => {
      load.leases.forEach((claim) => claim.onProgress?.(progress));
      return this.options.onProgress?.(progress);
    };
    const signal = AbortSignal.any([stopper.signal, this.options.signal ?? stopper.signal]);
    const promise = this.loaders.loadModel(this.source, { ...this.options, signal, onProgress }).then((model) => {
      if (model.info.kind === "decoder") return (load.model = model);
      void model.dispose();
      throw notSupported(`the model is of the kind "${model.info.kind}", and cannot write`);
    });
    const load: Load = { promise, stopper, leases: new Set() };
    promise.catch(() => this.#end(load));
    return load;
  }

  #end(load: Load): void {
    if (this.#load === load) this.#load = undefined;
    this.#inspection = undefined;
    load.stopper.abort();
    load.promise.then((model) => model.dispose()).catch(() => {});
  }
}
