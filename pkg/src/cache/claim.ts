// One load at a time downloads a model. The others, in any tab or process, watch it and then read what it stored.

import { messageOf, WeftError } from "../shared/errors.js";
import { pause } from "../shared/job.js";
import type { Progress } from "../shared/types.js";
import type { Address } from "./address.js";
import { FolderWriter } from "./folder-writer.js";
import {
  amountsOf,
  editionOf,
  type FolderContents,
  folderOf,
  measure,
  newRecord,
  readRecord,
  Unreadable,
} from "./format.js";
import { scanStore } from "./scan.js";
import { NoStore, type Store } from "./store.js";
import { StoredModel } from "./stored.js";

const POLL_MS = 200;
/** Five minutes without progress. A download gives up sooner than this, so its tab must have been put to sleep. */
const MAX_IDLE_POLLS = 1500;
/** Ten seconds, for a load that can fall back on a stored version. */
const FEW_IDLE_POLLS = 50;

/** The caller's side of a load: how it is aborted, and where its progress goes. */
export interface Observer {
  signal: AbortSignal;
  report: (progress: Progress) => void;
}

export interface ClaimOptions extends Observer {
  /** The stored edition that must not be used, although it is whole. */
  outdated?: string;
  /** Whether to wait long for another load's download, as there is no stored version to fall back on. */
  patient: boolean;
}

function unreadable(cause: unknown): never {
  throw cause instanceof NoStore ? cause : new Unreadable("the model cache", cause);
}

async function contentsOf(store: Store, folder: string): Promise<FolderContents | "damaged" | undefined> {
  const { record } = (await readRecord(store, folder).catch(unreadable)) ?? {};
  if (record === "foreign") throw new Error("a later release of Weft has stored this one");
  return typeof record === "object" ? measure(store, folder, record).catch(unreadable) : record;
}

async function waitForFolder(store: Store, address: Address, claim: ClaimOptions): Promise<StoredModel | FolderWriter> {
  const serves = (contents: FolderContents | "damaged" | undefined): contents is FolderContents & { whole: true } =>
    typeof contents === "object" && contents.whole && editionOf(contents.record) !== claim.outdated;
  const identity = await folderOf(address);
  const own = await contentsOf(store, identity);
  // A scan takes longer the more models there are, so it runs beside the load of a model that is already stored.
  if (serves(own)) return new StoredModel(store, identity, own, scanStore(store));
  const folder =
    (await scanStore(store).catch(unreadable)).find(({ record }) => record?.identity === identity)?.folder ?? identity;

  for (let [idle, done] = [0, 0]; idle < (claim.patient ? MAX_IDLE_POLLS : FEW_IDLE_POLLS); idle++) {
    // Without the lock, a folder may change while it is being read.
    const seen = await contentsOf(store, folder).catch(() => undefined);
    if (serves(seen)) return new StoredModel(store, folder, seen);
    const unlock = await store.tryLock(folder);
    if (unlock) {
      // The lock's last holder may have written more since we looked.
      const found = await contentsOf(store, folder).catch((error: Error) => unlock().then(() => Promise.reject(error)));
      if (serves(found)) return unlock().then(() => new StoredModel(store, folder, found));
      const empty = { record: newRecord(address.source, identity), lengths: new Map(), lost: found === "damaged" };
      return new FolderWriter(store, folder, typeof found === "object" ? found : empty, unlock);
    }
    const [bytes, total] = typeof seen === "object" ? amountsOf(seen.record.pending, seen.lengths) : [done, 0];
    if (bytes !== done) {
      [idle, done] = [0, bytes];
      claim.report({ stage: "download", done, total: Math.max(total, done + 1) });
    }
    await pause(POLL_MS, claim.signal);
  }
  throw new Error("another tab or process is downloading this one, and has come to a halt");
}

/**
 * Resolves to the stored model if it is whole, or else to its folder, locked for our download. If the model cannot be
 * stored, it resolves to an error that says why. It rejects with `Unreadable` if it cannot tell what is stored.
 */
export async function claimModel(
  openStore: () => Promise<Store>,
  address: Address,
  claim: ClaimOptions,
): Promise<StoredModel | FolderWriter | WeftError> {
  try {
    return await waitForFolder(await openStore().catch(unreadable), address, claim);
  } catch (cause) {
    claim.signal.throwIfAborted();
    if (cause instanceof Unreadable) throw cause;
    return new WeftError("unsupported", `there is nowhere to store the model: ${messageOf(cause)}`, { cause });
  }
}

/** What is stored of a model, as far as that can be read. This takes no lock, and changes nothing. */
export async function peekAt(openStore: () => Promise<Store>, address: Address) {
  try {
    const [store, folder] = [await openStore(), await folderOf(address)];
    const contents = await contentsOf(store, folder);
    return typeof contents === "object" ? { store, folder, contents } : undefined;
  } catch {
    return undefined;
  }
}

/** Like `claimModel`, for a reader that stores nothing. */
export async function findStored(openStore: () => Promise<Store>, address: Address, { outdated }: ClaimOptions) {
  const found = await peekAt(openStore, address);
  const serves = found?.contents.whole && editionOf(found.contents.record) !== outdated;
  return serves ? new StoredModel(found.store, found.folder, found.contents) : undefined;
}
