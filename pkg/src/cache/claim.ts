// One load at a time downloads a model. The others, in any tab or process, watch it and then read what it stored.

import { pause } from "../abort.js";
import { messageOf, WeftError } from "../errors.js";
import type { Progress } from "../types.js";
import type { Address } from "./address.js";
import { type Contents, folderOf, inspect } from "./format.js";
import { Shelf } from "./shelf.js";
import type { Store } from "./store.js";

const POLL_MS = 200;
/** Five minutes. A download gives up sooner than this, so its tab must have been put to sleep. */
const MAX_IDLE_POLLS = 1500;

export interface Watcher {
  signal: AbortSignal;
  report: (progress: Progress) => void;
}

async function contentsOf(store: Store, folder: string): Promise<Contents | undefined> {
  const contents = await inspect(store, folder);
  if (contents === "foreign") throw new Error("a later release of Weft has stored this one");
  return contents;
}

async function waitForShelf(store: Store, address: Address, watcher: Watcher): Promise<Shelf> {
  const folder = await folderOf(address);
  for (let [idle, done] = [0, 0]; idle < MAX_IDLE_POLLS; idle++) {
    const seen = await contentsOf(store, folder);
    if (seen?.whole) return new Shelf(store, folder, seen);
    const unlock = await store.tryLock(folder);
    if (unlock) {
      // Its last holder may have written more since we looked.
      const found = await inspect(store, folder);
      if (typeof found === "object") {
        return new Shelf(store, folder, { ...found, record: { ...found.record, complete: found.whole } }, unlock);
      }
      const record = { version: 1 as const, source: address.source, complete: false, files: [] };
      return new Shelf(store, folder, { record, lengths: new Map() }, unlock);
    }
    if (seen && seen.bytes !== done) {
      [idle, done] = [0, seen.bytes];
      watcher.report({ stage: "download", done, total: seen.totalBytes });
    }
    await pause(POLL_MS, watcher.signal);
  }
  throw new Error("another tab or process is downloading this one, and has come to a halt");
}

/** A shelf whose record is complete, or else one that is ours to write. Or why there is neither. */
export async function claimShelf(
  openStore: () => Promise<Store>,
  address: Address,
  watcher: Watcher,
): Promise<Shelf | WeftError> {
  try {
    return await waitForShelf(await openStore(), address, watcher);
  } catch (cause) {
    watcher.signal.throwIfAborted();
    return new WeftError("unsupported", `there is nowhere to store the model: ${messageOf(cause)}`, { cause });
  }
}
