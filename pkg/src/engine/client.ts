// How a loaded model reaches its engine, and what ends the engine of a model that nobody can reach any more.

import { WeftError } from "../shared/errors.js";
import type { PictureRequest } from "../shared/protocol.js";
import type { Preprocessing } from "../worker/preprocessing.js";
import type { Channel } from "./channel.js";
import type { Workers } from "./workers.js";

/** The most characters or tokens that the model's own worker preprocesses in one call. That takes it under 50 ms. */
export const MAX_BRIEF_SIZE = 1 << 16;
/** Each item of a list counts as this many characters more. */
const SIZE_OF_ITEM = 32;

export function sizeOf(value: unknown): number {
  if (Array.isArray(value)) return value.reduce((size: number, item) => size + SIZE_OF_ITEM + sizeOf(item), 0);
  return typeof value === "string" || ArrayBuffer.isView(value) ? (value as ArrayLike<unknown>).length : 0;
}

let collected: FinalizationRegistry<() => unknown> | undefined;

/** Calls `free`, which must not refer to `owner`, once that has been garbage-collected. Returns a way to call this off. */
export function whenCollected(owner: object, free: () => unknown): () => void {
  const registry = (collected ??= new FinalizationRegistry((free) => void free()));
  registry.register(owner, free, free);
  return () => void registry.unregister(free);
}

const end = (engine: Workers) => engine.end(new WeftError("disposed", "the model is disposed"));

/**
 * All that a model hands out holds this object, as does each pending call, and the workers do not. So once it is collected,
 * nothing can use the model.
 */
export class EngineClient {
  readonly #engine: Workers;
  readonly #preprocessorHeader: Uint8Array;

  constructor(engine: Workers, preprocessorHeader: Uint8Array) {
    this.#engine = engine;
    this.#preprocessorHeader = preprocessorHeader;
    whenCollected(this, end.bind(null, engine));
  }

  readonly call: Channel["call"] = (method, args, options) =>
    this.#engine.channel.call(method, args, { ...options, owner: this });

  get loss(): WeftError | undefined {
    return this.#engine.loss;
  }

  /** Rejects the pending calls on a context. */
  cancel(reason: WeftError, context: number): void {
    this.#engine.channel.cancel(reason, context);
  }

  /**
   * Turns texts into tokens, or tokens into text. The model's worker does that if it takes only a moment, and otherwise a
   * text worker. `size` is for a method that reads its arguments more than once.
   */
  async preprocess<K extends keyof Preprocessing>(
    method: K,
    args: Parameters<Preprocessing[K]>,
    signal?: AbortSignal,
    size = sizeOf(args),
  ): Promise<NonNullable<ReturnType<Preprocessing[K]>>> {
    let result = size <= MAX_BRIEF_SIZE ? await this.call("preprocess", [method, args, size], { signal }) : undefined;
    const alone = (channel: Channel) => channel.call("preprocessAlone", [method, args], { owner: this });
    result ??= await this.#engine.inTextWorker(this.#preprocessorHeader, alone, signal);
    return result as NonNullable<ReturnType<Preprocessing[K]>>;
  }

  cutPicture(settings: string, request: PictureRequest, signal?: AbortSignal) {
    const { source } = request;
    const transfer = typeof source === "string" ? [] : ["data" in source ? source.data.buffer : source];
    const cut = (channel: Channel) => channel.call("cutPicture", [request], { owner: this, transfer });
    return this.#engine.inPictureWorker(settings, cut, signal);
  }

  dispose(): Promise<void> {
    return end(this.#engine);
  }
}
