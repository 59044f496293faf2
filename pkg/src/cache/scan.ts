// Goes through all stored models, and removes the credentials and duplicates that version 1 of the format left.

import { messageOf } from "../shared/errors.js";
import { foldersOf, measure, type ModelRecord, readRecord, RECORD_NAME, removeFolder, writeRecord } from "./format.js";
import { type Store, whileLocked } from "./store.js";

export interface ScannedFolder {
  folder: string;
  /** Absent if the record is damaged, is in the format of a later release, or could not be read. */
  record?: ModelRecord;
  /** Why it could not be read. */
  failure?: Error;
}

interface Copy {
  folder: string;
  record: ModelRecord;
}

async function scrub(store: Store, folder: string): Promise<void> {
  const { record, leaks } = (await readRecord(store, folder)) ?? {};
  if (!leaks) return;
  if (typeof record === "object") await writeRecord(store, folder, record);
  else await store.write(folder, RECORD_NAME, new TextEncoder().encode("{}"));
  // A process that was killed may have left a draft of the record.
  for (const name of (await store.sizes(folder)).keys()) if (name.endsWith(".new")) await store.remove(folder, name);
}

/**
 * Ranks the copies of a model, of which version 1 kept one for each signature: whole, then in its own folder, then
 * newest.
 */
async function bestFirst(store: Store, copies: Copy[]): Promise<Copy[]> {
  const ranked = [];
  for (const copy of copies) {
    const { folder, record } = copy;
    const { whole, bytes } = await measure(store, folder, record);
    const date = Math.max(0, ...record.files.map(({ validators }) => Date.parse(validators?.lastModified ?? "") || 0));
    ranked.push({ copy, whole: Number(whole), atHome: Number(folder === record.identity), date, bytes });
  }
  ranked.sort((a, b) => b.whole - a.whole || b.atHome - a.atHome || b.date - a.date || b.bytes - a.bytes);
  return ranked.map(({ copy }) => copy);
}

/** Returns one folder for each model. What cannot be tidied now, as in a read-only store, waits for the next scan. */
export async function scanStore(store: Store): Promise<ScannedFolder[]> {
  const scanned: ScannedFolder[] = [];
  const copies = new Map<string, Copy[]>();
  // Records are read one at a time, since a process may be allowed few open files.
  for (const folder of (await foldersOf(store)).sort()) {
    let failure: Error | undefined;
    const read = () => readRecord(store, folder);
    const { record, leaks } =
      (await read()
        .catch(read)
        .catch((cause) => void (failure = new Error(`in the folder ${folder}, ${messageOf(cause)}`, { cause })))) ?? {};
    if (leaks) await whileLocked(store, folder, () => scrub(store, folder));
    if (typeof record !== "object") scanned.push({ folder, failure });
    else copies.set(record.identity, [...(copies.get(record.identity) ?? []), { folder, record }]);
  }
  for (const group of copies.values()) {
    const [best, ...spare] = group.length > 1 ? await bestFirst(store, group) : group;
    for (const { folder } of spare) await whileLocked(store, folder, () => removeFolder(store, folder));
    scanned.push(best);
  }
  return scanned;
}
