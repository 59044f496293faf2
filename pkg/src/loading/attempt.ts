// One attempt at reading a model, either from the cache or from its source.

import type { Observer } from "../cache/claim.js";
import type { CachingDownload, Doubts } from "../cache/download.js";
import { Damaged } from "../cache/format.js";
import type { StoredModel } from "../cache/stored.js";
import { messageOf, WeftError } from "../shared/errors.js";
import type { Checkpoint } from "../shared/protocol.js";
import type { ModelSource, Progress } from "../shared/types.js";
import { compareSource, type Comparison, type Versions } from "../sources/changes.js";
import { PeekableReader, StartOver, type Upstream } from "../sources/file.js";
import type { ModelFiles } from "../sources/layout.js";
import { Interruption } from "../sources/request.js";
import { resolveSource, type SourceOptions } from "../sources/resolve.js";
import type { Likeness } from "../sources/version.js";

export interface OpenedFiles {
  readers: PeekableReader[];
  checkpoint?: Checkpoint;
  /** The projector file beside a GGUF model, if that was asked for. */
  projector?: PeekableReader;
}

/** What a load or a download reads a model through. Its signal aborts when the attempt is to end. */
export interface Reading extends Observer {
  /** Whether the model is whole in the cache, and is read from there. */
  stored: boolean;
  /** Remarks for `runtime.notes`. `confirm` may add to them. */
  notes: string[];
  open(): Promise<OpenedFiles>;
  /**
   * Call this after the last read, with the engine's checksum if it took one. Rejects if the bytes must not be used.
   */
  confirm(checksum?: string): Promise<void>;
  /** In place of that, where only headers were read. Rejects if they are a stored model's, and that is outdated. */
  confirmHeaders(): Promise<void>;
}

/** Uses a reading. It must reject when the reading's signal aborts, and may be called again after it has rejected. */
export type Consume<T> = (reading: Reading) => Promise<T>;

/** Opens a source's files and holds their readers, until `close`. */
export class Attempt implements Observer {
  /** Aborts with the caller's signal, or when the attempt stops. */
  readonly signal: AbortSignal;
  /** The model's files, once the source has been opened. */
  files?: ModelFiles;
  /** The bytes of the files that have ended without their server having stated a length, if any has. */
  unsizedBytes?: number;
  readonly #stopper = new AbortController();
  #readers: PeekableReader[] = [];

  constructor(
    readonly source: ModelSource,
    /** The signal in these options is the caller's own. */
    readonly options: SourceOptions,
    readonly onProgress: Observer["report"],
  ) {
    this.signal = AbortSignal.any([options.signal, this.#stopper.signal]);
  }

  readonly report = (progress: Progress): void => {
    if (!this.signal.aborted) this.onProgress(progress);
  };

  async open(options: Partial<SourceOptions>): ReturnType<Reading["open"]> {
    const onUnsizedEnd = (bytes: number) => (this.unsizedBytes = (this.unsizedBytes ?? 0) + bytes);
    const files = await resolveSource(this.source, { ...this.options, signal: this.signal, onUnsizedEnd, ...options });
    this.signal.throwIfAborted();
    this.files = files;
    this.#readers = files.files.map((file) => new PeekableReader(file));
    const readers = [...this.#readers];
    return { readers, checkpoint: files.checkpoint, projector: files.hasProjector ? readers.pop() : undefined };
  }

  /** Asks the source itself whether it still has the files that were opened. */
  compare(known: Versions, options?: Partial<SourceOptions>): Promise<Comparison> {
    return compareSource(this.source, { ...this.options, signal: this.signal, ...options }, this.files!, known);
  }

  stop(reason?: unknown): void {
    this.#stopper.abort(reason);
  }

  async close(): Promise<void> {
    this.stop();
    await Promise.all(this.#readers.map((reader) => reader.close()));
  }
}

/** How long to wait for a source to say whether it has changed, when the reading can do without the answer. */
const SILENCE_MS = { load: 1800, download: 10_000 };

export interface SilenceTimer {
  /** Resolves when the time is up or the signal aborts. */
  ended: Promise<undefined>;
  /** Restarts the timer. A source that is only slow must get to finish, or its model would never be updated. */
  onAnswer: () => void;
}

function timeSilence(ms: number, signal: AbortSignal): SilenceTimer {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let end!: () => void;
  const ended = new Promise<undefined>((resolve) => (end = () => (clearTimeout(timer), resolve(undefined))));
  function restart(): void {
    clearTimeout(timer);
    if (signal.aborted) end();
    else timer = setTimeout(end, ms);
  }
  signal.addEventListener("abort", end, { once: true });
  restart();
  return { ended, onAnswer: restart };
}

/** Thrown when the stored edition must be replaced, because its source has changed or it is damaged. */
export class Outdated extends StartOver {
  constructor(
    readonly edition: string,
    readonly doubts: Doubts = {},
  ) {
    super(doubts.damaged ? new Damaged(doubts.damaged).message : "the model keeps changing at its source");
  }
}

export interface CachePlan {
  /** The results of a comparison for which the model is downloaded again. If this is empty, the source is not asked. */
  replacesIf: Likeness[];
  notes: string[];
  /** Set for `modelCache.download`. Nobody waits for a model then, so the source gets more time and more tries. */
  isDownload?: boolean;
  /** What to throw at once, where the stored files are too few. */
  lack?: WeftError;
}

/** Reads a stored model. The source is asked meanwhile whether it has changed, so that question seldom costs time. */
export async function readFromCache<T>(
  attempt: Attempt,
  stored: StoredModel,
  { replacesIf, notes, isDownload, lack }: CachePlan,
  consume: Consume<T>,
): Promise<T> {
  const { signal, report } = attempt;
  const audit = () => stored.audit(attempt.options.createHash, signal);
  const { ended, onAnswer } = timeSilence(SILENCE_MS[isDownload ? "download" : "load"], signal);
  /** Resolves to the reason if the source could not be asked. */
  let versionCheck: Promise<string | void> = Promise.resolve();

  async function checkVersion(): Promise<void> {
    const { likeness } = await attempt.compare(stored.versions, { patience: isDownload ? "full" : "none", onAnswer });
    if (replacesIf.includes(likeness)) attempt.stop(new Outdated(stored.edition));
    else stored.noteCurrent();
  }

  /** Waits for the version check. If it fails or is late, the stored model is used, with a note. */
  async function hearCheck(): Promise<void> {
    const failure = await Promise.race([versionCheck, ended.then(() => "it is silent")]);
    signal.throwIfAborted();
    if (failure) notes.push(`This is the stored version, as its source could not be asked for a newer: ${failure}.`);
  }

  /** Looks for the real cause of a failure: damage to the stored copy, or a bad version that the source has mended. */
  async function explainFailure(error: unknown): Promise<never> {
    signal.throwIfAborted();
    if (!(error instanceof WeftError) || error instanceof StartOver || error === lack) throw error;
    await audit();
    await hearCheck();
    // Version 1 of the format had no digests, so its damage may only show in this way.
    const mayBeDamage = !stored.isProven && error.code === "invalid-model" && replacesIf.length > 0;
    throw mayBeDamage ? new Outdated(stored.edition, { all: true }) : error;
  }

  try {
    return await consume({
      signal,
      report,
      stored: true,
      notes,
      async open() {
        if (lack) throw lack;
        if (stored.lacksDigests) await audit();
        const opened = await attempt.open({ fileCache: stored });
        if (replacesIf.length > 0) versionCheck = checkVersion().catch(messageOf);
        return opened;
      },
      async confirm(checksum) {
        if (checksum === undefined || !stored.knows(checksum)) {
          await audit();
          if (checksum !== undefined) stored.learn(checksum);
        }
        await hearCheck();
      },
      confirmHeaders: hearCheck,
    }).catch(explainFailure);
  } catch (error) {
    throw error instanceof Damaged ? new Outdated(stored.edition, { damaged: error.file }) : error;
  } finally {
    await attempt.close();
    await stored.close();
  }
}

function upstreamsOf({ files }: Attempt): Upstream[] {
  return files ? [...files.documents, ...files.files].flatMap(({ upstream }) => upstream ?? []) : [];
}

const versionsOf = (upstreams: Upstream[]): Versions => new Map(upstreams.map(({ path, version }) => [path, version]));

function requireUnchanged({ files }: Attempt, comparison?: Comparison): void {
  if (comparison?.likeness !== "changed") return;
  const { changed } = comparison;
  const code = files!.files[0].stage === "download" ? "download-failed" : "invalid-model";
  throw new StartOver(`${changed ?? "a file"} changed while the model was being read`, { code, stale: changed });
}

/** Makes sure that the files belong together: after the last has been read, each must still be unchanged. */
async function requireOneVersion(attempt: Attempt): Promise<void> {
  const upstreams = upstreamsOf(attempt);
  // Files that match the hashes of one listing on the hub are known to belong together.
  if (upstreams.length < 2 || upstreams.every(({ version }) => version?.sha256 ?? version?.oid)) return;
  requireUnchanged(attempt, await attempt.compare(versionsOf(upstreams)));
}

/** A file did not load, and nothing shows that its download came to its real end. */
export class CutShort extends StartOver {
  constructor(
    readonly bytes: number,
    cause: WeftError,
  ) {
    super(cause.message, { code: cause.code, cause });
  }
}

export interface SourcePlan {
  /** Stores the model on the way. */
  download?: CachingDownload;
  notes: string[];
  /** The `bytes` of the last `CutShort`. Files that end at the same place twice are really that short. */
  cutShortAt?: number;
}

/** A mix of two versions may fail to load, or lack a file. If the source has changed, the load starts over. */
async function explainSourceFailure(attempt: Attempt, { cutShortAt }: SourcePlan, error: unknown): Promise<never> {
  const upstreams = upstreamsOf(attempt);
  const { unsizedBytes } = attempt;
  const isInvalid = error instanceof WeftError && error.code === "invalid-model" && !(error instanceof StartOver);
  if (isInvalid && unsizedBytes !== undefined && unsizedBytes !== cutShortAt) throw new CutShort(unsizedBytes, error);
  const mayBeMix = error instanceof WeftError && !(error instanceof StartOver || error instanceof Interruption);
  if (mayBeMix && upstreams.length > 1) {
    const over = new AbortController();
    const signal = AbortSignal.any([attempt.options.signal, over.signal]);
    const { ended, onAnswer } = timeSilence(SILENCE_MS.load, signal);
    const comparing = attempt
      .compare(versionsOf(upstreams), { signal, patience: "none", onAnswer })
      .catch(() => undefined);
    requireUnchanged(attempt, await Promise.race([comparing, ended]).finally(() => over.abort()));
  }
  throw error;
}

/** Reads a model from its source. */
export async function readFromSource<T>(attempt: Attempt, plan: SourcePlan, consume: Consume<T>): Promise<T> {
  const [{ signal, report }, { download, notes }] = [attempt, plan];
  let checksum: string | undefined;
  try {
    const result = await consume({
      signal,
      report,
      stored: false,
      notes,
      open: () => attempt.open({ fileCache: download }),
      confirm: (taken) => ((checksum = taken), requireOneVersion(attempt)),
      confirmHeaders: () => Promise.resolve(),
    })
      .finally(() => attempt.close())
      .catch((error: unknown) => explainSourceFailure(attempt, plan, error));
    await download?.commit(
      upstreamsOf(attempt).map(({ path }) => path),
      checksum,
    );
    return result;
  } catch (error) {
    await download?.abandon(error);
    throw error;
  }
}
