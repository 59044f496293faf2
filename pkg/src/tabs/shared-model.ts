// `loadSharedModel`: a model whose weights may be in another tab, and whose calls go on when that tab closes.

import { addressOf } from "../cache/address.js";
import type { EngineClient } from "../engine/client.js";
import { ModelClient, type Reload } from "../engine/model-client.js";
import { loadRecipe, modelOf } from "../loading/load.js";
import { afterGpuFailures, connect, reconnect } from "../loading/load-engine.js";
import type { LoadOptions } from "../loading/options.js";
import type { Platform } from "../loading/platform.js";
import { keptForLater, readRecipe, type Recipe } from "../loading/recipe.js";
import type { Model } from "../model/model.js";
import { digest } from "../shared/bytes.js";
import { WeftError } from "../shared/errors.js";
import type { GenerationEvent } from "../shared/events.js";
import type { ModelSource } from "../shared/types.js";
import { BUILD } from "../shared/version.js";
import { GpuFailure, HolderGone, join } from "./guest.js";
import { namesFor } from "./messages.js";

/**
 * A request has its seeds, so a second run of it sends the same events. This makes a listener for each run, which passes on
 * only those that no earlier run has sent.
 */
function withoutRepeats(listener: (event: GenerationEvent) => void): () => typeof listener {
  /** What each choice has had. The acceptance of the request is under -1. */
  const heard = new Map<number, string[]>();
  return () => {
    const counts = new Map<number, number>();
    return (event) => {
      if (event.type === "progress") return listener(event);
      const choice = "choice" in event ? event.choice : -1;
      const [earlier, index] = [heard.get(choice) ?? [], counts.get(choice) ?? 0];
      const gist = JSON.stringify(event.type === "delta" ? event.delta : event.type);
      heard.set(choice, earlier);
      counts.set(choice, index + 1);
      if (index === earlier.length) return (earlier.push(gist), listener(event));
      // Only the CPU always gives the same bits.
      if (earlier[index] !== gist)
        throw new WeftError(
          "device-lost",
          "the model has moved to another tab, where this reply goes another way; ask again",
        );
    };
  };
}

/** Makes a call again if the holder goes in the middle of it. */
class SharedClient extends ModelClient {
  override readonly call: EngineClient["call"] = (method, args, options) => {
    const listeners = options?.onEvent && withoutRepeats(options.onEvent as (event: GenerationEvent) => void);
    return this.use((client) => client.call(method, args, { ...options, onEvent: listeners?.() }), options?.signal);
  };

  override use<T>(work: (client: EngineClient) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return super.use(work, signal).catch((error: unknown) => {
      if (!(error instanceof HolderGone)) throw error;
      return this.use(work, signal);
    });
  }
}

/** The name under which tabs share what a recipe loads. Without one, the reason is in the second place. */
async function nameOf(recipe: Recipe): Promise<[name: string] | [undefined, reason: string]> {
  const { platform, source, encoder, draft, storedAs, context, readingOptions, engineOptions } = recipe;
  const hasLocks = await navigator.locks?.query().catch(() => undefined);
  if (!hasLocks) return [undefined, "this page has no Web Locks, which need HTTPS and an origin"];
  const addresses = [];
  for (const one of [source, encoder, draft]) {
    const address = await addressOf(platform.locate, one, readingOptions.hubUrl);
    if (one !== undefined && !address)
      return [undefined, "only a name or a URL tells that two tabs mean the same model"];
    addresses.push(address?.key, address?.hubUrl);
  }
  // Another build may speak otherwise to its worker. An address may hold a secret.
  const all = [BUILD, addresses, readingOptions.purpose, storedAs, context, engineOptions.backend, engineOptions.simd];
  return [`weft-llm ${await digest(JSON.stringify(all))}`];
}

function refuseAdapters(): never {
  throw new WeftError("unsupported", "a shared model loads no adapters or control vectors; use loadModel for those");
}

export async function loadShared(platform: Platform, source: ModelSource, options?: LoadOptions): Promise<Model> {
  const [recipe, job] = await readRecipe(platform, source, options);
  const [name, reason] = await nameOf(recipe);
  if (name === undefined) {
    const notes = [`Other tabs cannot share this model: ${reason}.`];
    return loadRecipe({ ...recipe, engineOptions: { ...recipe.engineOptions, notes } }, job);
  }

  const [names, later, gpuFailures] = [namesFor(name), keptForLater(recipe), new Set<WeftError>()];
  const { workers, facts } = await join(names, recipe, job);
  const { checksum } = facts;
  const reload: Reload = async (loss, signal) => {
    if (loss instanceof GpuFailure && later.engineOptions.backend === "auto") gpuFailures.add(loss);
    const next = await join(names, afterGpuFailures(later, gpuFailures), { signal }, loss);
    return reconnect(next.workers, next.facts, checksum, loss);
  };
  return modelOf(recipe, facts, new SharedClient(connect(workers, facts), reload), refuseAdapters);
}
