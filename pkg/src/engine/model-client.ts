// How a model reaches its engine, which is replaced if its GPU fails or the tab that held it closes.

import { WeftError } from "../shared/errors.js";
import { unlessAborted } from "../shared/job.js";
import type { Runtime } from "../shared/types.js";
import type { EngineClient } from "./client.js";

export interface Connection {
  client: EngineClient;
  runtime: Runtime;
}

/** Loads the same model again, after it was lost in this way. */
export type Reload = (failure: WeftError, signal: AbortSignal) => Promise<Connection>;

/** Gives a new engine something that the model had gained since its load. */
type Refill = (client: EngineClient, signal: AbortSignal) => Promise<unknown>;

export class ModelClient {
  #connection: Connection;
  readonly #reload?: Reload;
  #reloading?: Promise<void>;
  readonly #disposal = new AbortController();
  /** A lost engine's workers for texts and pictures may still have calls, which keep its client from being collected. */
  readonly #replaced: WeakRef<EngineClient>[] = [];
  readonly #refills = new Set<Refill>();

  constructor(connection: Connection, reload?: Reload) {
    this.#connection = connection;
    this.#reload = reload;
  }

  get runtime(): Runtime {
    return this.#connection.runtime;
  }

  /** Aborts when the model is disposed of. */
  get disposal(): AbortSignal {
    return this.#disposal.signal;
  }

  readonly call: EngineClient["call"] = (method, args, options) =>
    this.use((client) => client.call(method, args, options), options?.signal);

  readonly preprocess: EngineClient["preprocess"] = (method, args, signal, size) =>
    this.use((client) => client.preprocess(method, args, signal, size), signal);

  /**
   * Gives `work` an engine: at once, or when the model has been loaded again. What lives in an engine, as a context does,
   * must stay with that one.
   */
  use<T>(work: (client: EngineClient) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const failure = this.#connection.client.loss;
    if (!failure || !this.#reload) return work(this.#connection.client);
    // If this fails, the next call tries again.
    this.#reloading ??= this.#replace(this.#reload, failure).finally(() => (this.#reloading = undefined));
    return unlessAborted(this.#reloading, signal).then(() => work(this.#connection.client));
  }

  /** Returns a way to call this off. */
  afterReload(refill: Refill): () => void {
    this.#refills.add(refill);
    return () => void this.#refills.delete(refill);
  }

  async dispose(): Promise<void> {
    this.#disposal.abort(new WeftError("disposed", "the model is disposed"));
    const earlier = this.#replaced.flatMap((client) => client.deref()?.dispose() ?? []);
    await Promise.allSettled([this.#connection.client.dispose(), this.#reloading, ...earlier]);
  }

  async #replace(reload: Reload, failure: WeftError): Promise<void> {
    const { signal } = this.#disposal;
    const connection = await reload(failure, signal);
    await Promise.allSettled([...this.#refills].map((refill) => refill(connection.client, signal)));
    this.#replaced.push(new WeakRef(this.#connection.client));
    this.#connection = connection;
    if (signal.aborted) await this.#connection.client.dispose();
  }
}
