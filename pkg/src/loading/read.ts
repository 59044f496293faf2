// Reads a source through the cache, and decides after each failed attempt whether to start over.

import { addressOf } from "../cache/address.js";
import { claimModel, findStored, type Observer } from "../cache/claim.js";
import { CachingDownload } from "../cache/download.js";
import { FolderWriter } from "../cache/folder-writer.js";
import { Damaged, Unreadable } from "../cache/format.js";
import { StoredModel } from "../cache/stored.js";
import { WeftError } from "../shared/errors.js";
import { notify, onAbort } from "../shared/job.js";
import type { ModelSource, Progress } from "../shared/types.js";
import { StartOver } from "../sources/file.js";
import { isBareName } from "../sources/hub-name.js";
import { isForImages, wantsImages } from "../sources/layout.js";
import { parseHeaders } from "../sources/request.js";
import type { SourceOptions } from "../sources/resolve.js";
import { Attempt, type CachePlan, type Consume, CutShort, Outdated, readFromCache, readFromSource } from "./attempt.js";
import type { DownloadOptions } from "./options.js";
import type { Platform } from "./platform.js";

export interface ReadingOptions extends Omit<DownloadOptions, "images">, Pick<SourceOptions, "purpose"> {
  /** With "required", reading fails as soon as the source's present version cannot be stored. "read" stores nothing. */
  cache: boolean | "required" | "read";
  /** Whether a stored model is used without asking its source for a newer one. */
  keepsStored?: boolean;
}

const MAX_RESTARTS = 3;

/** Remembers how the earlier attempts failed, and what follows from that for the next one. */
class Recovery {
  /** The stored version that is to be replaced. */
  outdated?: Outdated;
  /** What is wrong with the stored version, if it cannot be used. */
  damage?: string;
  /** Why the new version did not load. The stored one is then used, and the source is not asked again. */
  failedUpdate?: WeftError;
  /** Whether the last attempt resumed from bytes that an earlier download had left. */
  resumed = false;
  /** Whether a checkpoint has turned out to have an output matrix of its own, although its config ties it. */
  unties = false;
  /** Where a file of unknown length ended in the last attempt, if the model then did not load. */
  cutShortAt?: number;
  #restarts = 0;
  #unreadable: Unreadable[] = [];

  /** A download is `strict`: it must store the present version, or fail. */
  constructor(readonly strict: boolean) {}

  get canFallBack(): boolean {
    return !this.strict && !!this.outdated && !this.damage && !this.failedUpdate;
  }

  /** Why the cache is bypassed, if it is. A stored model that twice could not be read is left as it is. */
  get cacheFailure(): string | undefined {
    return this.strict ? undefined : this.#unreadable.at(1)?.message;
  }

  /** Takes note of a failure, and throws it unless another attempt may do better. */
  after(error: WeftError): void {
    if (error.param === "tie_word_embeddings" && !this.unties) return void (this.unties = true);
    if (error instanceof Unreadable) this.#unreadable.push(error);
    if (error instanceof CutShort) {
      // A download that gets further each time is not starting over.
      if (error.bytes > (this.cutShortAt ?? 0)) this.#restarts--;
      this.cutShortAt = error.bytes;
    }
    if (error instanceof Damaged) this.outdated = new Outdated(this.outdated?.edition ?? "", { damaged: error.file });
    if (error instanceof Outdated) {
      // The first attempt at a new version does not count as a restart.
      if (!this.outdated) this.#restarts--;
      this.outdated = error;
      if (error.doubts.damaged) this.damage = error.message;
    }
    const isPassing = error instanceof StartOver || (this.resumed && error.code === "invalid-model");
    if (isPassing && this.#restarts++ < MAX_RESTARTS) return;
    if (this.canFallBack) {
      [this.failedUpdate, this.outdated, this.#restarts] = [error, undefined, 0];
      return;
    }
    const obstacle = this.damage ?? this.cacheFailure;
    if (!obstacle) throw error;
    throw new WeftError(error.code, `${obstacle}, and fetching it again failed: ${error.message}`, { cause: error });
  }
}

/** Makes a signal that aborts with the caller's, or when the caller's progress listener throws. */
function watch({ signal, onProgress }: ReadingOptions): Observer & { end: (reason?: unknown) => void } {
  const controller = new AbortController();
  signal?.throwIfAborted();
  const ignoreAbort = onAbort(signal, () => end(signal?.reason));
  function end(reason?: unknown): void {
    ignoreAbort();
    controller.abort(reason);
  }
  function report(progress: Progress): void {
    if (!controller.signal.aborted) notify(onProgress, progress, end);
  }
  return { signal: controller.signal, report, end };
}

/** "owner/repo" is read as a path or a relative URL. If there is no model there, the hub was probably meant. */
function withHint(error: unknown, source: ModelSource): unknown {
  if (!(error instanceof WeftError) || typeof source !== "string" || !isBareName(source)) return error;
  if (!["invalid-argument", "download-failed", "invalid-model"].includes(error.code)) return error;
  return new WeftError(error.code, `${error.message}; a model on the hub is hf:${source}`, { cause: error });
}

/** Calls `consume` once for each attempt at reading the source, and resolves to its first result. */
export async function readSource<T>(
  platform: Platform,
  source: ModelSource,
  options: ReadingOptions,
  consume: Consume<T>,
): Promise<T> {
  const { hubUrl, purpose } = options;
  const [{ locate, createHash }, advice] = [platform, platform.adviceOnConnection?.()];
  const required = options.cache === "required";
  const headers = parseHeaders(options.headers);
  const address = options.cache ? await addressOf(locate, source, hubUrl) : undefined;
  const { signal, report, end } = watch(options);
  const recovery = new Recovery(required);

  function planFor(stored: StoredModel): CachePlan {
    const { failedUpdate } = recovery;
    const paths = [...stored.versions.keys()];
    // A model that was stored without pictures gets their files added. A projector on its own may have any name.
    if (wantsImages(purpose) && !paths.some(isForImages) && (purpose === "model and images" || paths.length > 1)) {
      const lacking = `the model is stored without an image encoder, and adding one failed: ${failedUpdate?.message}`;
      const lack = failedUpdate
        ? new WeftError(failedUpdate.code, lacking, { cause: failedUpdate })
        : new Outdated(stored.edition);
      return { replacesIf: [], notes: [], lack };
    }
    if (failedUpdate) {
      return { replacesIf: [], notes: [`This is the stored version, as the new one failed: ${failedUpdate.message}.`] };
    }
    if (options.keepsStored || (address!.pinned && !stored.mayLackFiles)) return { replacesIf: [], notes: [] };
    // Samples can miss a change, so `modelCache.download` fetches a file again if only its samples match.
    return { replacesIf: required ? ["changed", "alike"] : ["changed"], notes: [], isDownload: required };
  }

  const consumeOnce: Consume<T> = (reading) =>
    consume({
      ...reading,
      async open() {
        const { checkpoint, ...files } = await reading.open();
        return { ...files, checkpoint: checkpoint && { ...checkpoint, unties: recovery.unties } };
      },
    });

  async function readOnce(): Promise<T> {
    const { outdated, canFallBack, cacheFailure, cutShortAt } = recovery;
    const claim = { signal, report, patient: !canFallBack, outdated: outdated?.edition };
    const find = options.cache === "read" ? findStored : claimModel;
    const place = address && !cacheFailure ? await find(platform.openStore, address, claim) : undefined;
    if (place instanceof WeftError && required) throw place;
    const download = place instanceof FolderWriter ? new CachingDownload(place, outdated?.doubts) : undefined;
    recovery.damage ??= download?.damage;
    recovery.resumed = download?.inherited ?? false;

    // The browser's HTTP cache is used only where ours is not available, and never for an address with credentials.
    const cache = place instanceof WeftError && !address!.hasCredentials ? "no-cache" : "no-store";
    const patience = canFallBack ? "short" : "full";
    const sourceOptions: SourceOptions = {
      hubUrl,
      purpose,
      headers,
      signal,
      cache,
      patience,
      locate,
      createHash,
      advice,
    };
    const requireStoring = () => {
      if (required && download?.failure) throw download.failure;
    };
    const attempt = new Attempt(source, sourceOptions, (progress) => (requireStoring(), report(progress)));
    if (place instanceof StoredModel) return readFromCache(attempt, place, planFor(place), consumeOnce);
    const notes = cacheFailure ? [`The model was downloaded, and not stored: ${cacheFailure}.`] : [];
    const result = await readFromSource(attempt, { download, notes, cutShortAt }, consumeOnce);
    requireStoring();
    return result;
  }

  try {
    for (;;) {
      try {
        return await readOnce();
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof WeftError)) throw error;
        recovery.after(error);
      }
    }
  } catch (error) {
    throw withHint(error, source);
  } finally {
    end();
  }
}
