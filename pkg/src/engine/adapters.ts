// A model's LoRA adapters: the public `Adapter`, the ids that calls name them by, and their return after a GPU has failed.

import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { jobOptions } from "../shared/job.js";
import type { AdapterFacts } from "../shared/protocol.js";
import type * as api from "../shared/types.js";
import type { EngineClient } from "./client.js";
import type { ModelClient } from "./model-client.js";

/** The most that one sequence or request can have. */
const MAX_IN_USE = 64;
const MAX_SCALE = 1e6;

/** Reads a file into an engine, as the adapter of this id. With a `checksum`, it must be the file that was read before. */
type Read = (
  client: EngineClient,
  id: number,
  job: api.JobOptions,
  checksum?: string,
) => Promise<AdapterFacts & { vectors?: Float32Array<ArrayBuffer> }>;

export type ReadAdapter = (source: api.ModelSource, options: api.AdapterOptions, isControlVector: boolean) => Read;

/** Ids count from 0 in each model. This key, which a spread copies, tells whose a use is. */
const ORIGIN = Symbol("adapter");

/** Its JSON has only `id`, so that `{ ...adapter, scale }` is a use of it over HTTP too. */
class Adapter implements api.Adapter {
  readonly id: number;
  readonly [ORIGIN] = this;
  readonly #facts: AdapterFacts;
  readonly #free: () => Promise<void>;

  constructor(id: number, facts: AdapterFacts, free: () => Promise<void>) {
    this.id = id;
    this.#facts = facts;
    this.#free = free;
    Object.freeze(this);
  }

  get [Symbol.toStringTag](): string {
    return "Adapter";
  }

  get rank(): number {
    return this.#facts.rank;
  }

  get baseModel(): string | null {
    return this.#facts.baseModel;
  }

  dispose(): Promise<void> {
    return this.#free();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}

export class Adapters {
  readonly #engine: ModelClient;
  readonly #readerOf: ReadAdapter;
  readonly #loaded = new Map<number, Adapter>();
  /** Calls that may name an adapter, and have perhaps not reached the worker. */
  readonly #pending = new Set<Promise<unknown>>();
  #nextId = 0;

  constructor(engine: ModelClient, readerOf: ReadAdapter) {
    this.#engine = engine;
    this.#readerOf = readerOf;
  }

  get all(): api.Adapter[] {
    return [...this.#loaded.values()];
  }

  async load(source: api.ModelSource, options?: api.AdapterOptions): Promise<api.Adapter> {
    const [read, job] = this.#begin(source, options, false);
    const id = this.#nextId++;
    const facts = await this.#engine.use((client) => read(client, id, job), job.signal);
    // If this fails, calls that name the adapter do too.
    const forget = this.#engine.afterReload((client, signal) => read(client, id, { signal }, facts.checksum));
    const adapter = new Adapter(id, facts, async () => {
      forget();
      if (!this.#loaded.delete(id)) return;
      const free = () => this.#engine.call("disposeAdapter", [id]).catch(() => {});
      if (this.#pending.size > 0) void Promise.allSettled(this.#pending).then(free);
      else await free();
    });
    this.#loaded.set(id, adapter);
    return adapter;
  }

  async loadControlVector(source: api.ModelSource, options?: api.AdapterOptions): Promise<api.ControlVector> {
    const [read, job] = this.#begin(source, options, true);
    const { layers, vectors } = await this.#engine.use((client) => read(client, 0, job), job.signal);
    const size = vectors!.length / layers.length;
    const directions = layers.map((layer, row) => ({ layer, vector: vectors!.slice(row * size, (row + 1) * size) }));
    return directions.sort((a, b) => a.layer - b.layer);
  }

  /** An adapter that is disposed from now on stays in the worker until this call has settled. */
  keepDuring<T>(call: Promise<T>): Promise<T> {
    this.#pending.add(call);
    return call.finally(() => this.#pending.delete(call));
  }

  /** Checks the adapters that a call names, and returns the id and the scale of each that has an effect. */
  encode(name: string, uses: readonly api.AdapterUse[]): Float64Array {
    if (!check.isList(uses)) check.refuse(name, "a list of adapters", uses);
    if (uses.length > MAX_IN_USE) check.refuseField(name, `has ${uses.length} adapters; the limit is ${MAX_IN_USE}`);
    const pairs = Array.from(uses, (use, index) => {
      const path = `${name}[${index}]`;
      // Clients send back what `/lora-adapters` has listed, with its `path`.
      const own = use instanceof Adapter ? { ...use } : check.record(path, use ?? null);
      const given = check.options(own as api.AdapterUse & { path?: string }, ["id", "scale", "path"]);
      const [id, origin] = [check.integer(`${path}.id`, given.id), (use as Partial<Adapter>)[ORIGIN]];
      if (!this.#loaded.has(id) || (origin && origin !== this.#loaded.get(id))) {
        const ids = [...this.#loaded.keys()].join(", ");
        check.refuseField(
          path,
          `is disposed, or is no adapter of this model, which has ${ids ? `the ids ${ids}` : "none"}`,
        );
      }
      return [id, Math.fround(check.bounded(`${path}.scale`, given.scale ?? 1, MAX_SCALE))];
    });
    const twice = pairs.find(([id], index) => pairs.findIndex(([other]) => other === id) < index);
    if (twice) throw new WeftError("invalid-argument", `${name} names adapter ${twice[0]} twice`);
    return new Float64Array(pairs.filter(([, scale]) => scale !== 0).flat());
  }

  #begin(
    source: api.ModelSource,
    options: api.AdapterOptions | undefined,
    isControlVector: boolean,
  ): [Read, api.JobOptions & { signal: AbortSignal }] {
    const { signal, onProgress, ...rest } = jobOptions(options, ["hubUrl", "headers", "cache"]);
    check.flag("cache", rest.cache);
    const signals = signal ? [signal, this.#engine.disposal] : [this.#engine.disposal];
    return [this.#readerOf(source, rest, isControlVector), { signal: AbortSignal.any(signals), onProgress }];
  }
}
