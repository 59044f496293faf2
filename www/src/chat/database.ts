// Where conversations are stored: IndexedDB's "weft-chat", which all tabs share.
//
// There is no way to write a conversation here, only to change what is stored. The reading and the writing are one
// transaction, and IndexedDB runs those one at a time across all tabs, so no tab can undo another's change.

import { type IDBPObjectStore, openDB } from "idb";
import { pictureIds } from "./conversation.js";
import {
  type Entry,
  entryOf,
  isDeleted,
  isRecord,
  keysOf,
  type PictureFile,
  type PictureFiles,
  recordOf,
  type StoredRecord,
} from "./records.js";

const STORE = "conversations";
type Store<Mode extends IDBTransactionMode> = IDBPObjectStore<unknown, [typeof STORE], typeof STORE, Mode>;

/** Each message lists the ids of the conversations that a tab has changed. */
const tabs = new BroadcastChannel("weft-chat v4");

export function onChangeElsewhere(listener: (ids: string[]) => unknown): void {
  tabs.onmessage = ({ data }: MessageEvent<string[]>) => listener(data);
}

/** Resolves once all that `work` wrote is on the disk. If it rejects, nothing was written. */
async function transact<Mode extends IDBTransactionMode, Result>(
  mode: Mode,
  work: (store: Store<Mode>) => Promise<Result>,
): Promise<Result> {
  // A browser may close a connection at any time. With a new one for each transaction, the next try can succeed.
  const database = await openDB("weft-chat", undefined, { upgrade: (fresh) => fresh.createObjectStore(STORE) });
  try {
    const transaction = database.transaction(STORE, mode, { durability: "strict" });
    const working = work(transaction.store).catch((error: unknown) => {
      // IndexedDB aborts by itself when a request fails, but would commit after an exception.
      if (!transaction.error) transaction.abort();
      throw error;
    });
    const [result] = await Promise.all([working, transaction.done]);
    return result;
  } finally {
    database.close();
  }
}

/** Gives the entry of an id, and the keys of the older records that went into it. */
async function readEntry<Mode extends IDBTransactionMode>(store: Store<Mode>, id: string) {
  const { current, older } = keysOf(id);
  const values = await Promise.all([current, ...older].map((key): Promise<unknown> => store.get(key)));
  return {
    entry: entryOf(id, values.filter(isRecord)),
    olderKeys: older.filter((_, index) => isRecord(values[index + 1])),
    isDamaged: values[0] !== undefined && !isRecord(values[0]),
  };
}

export function readAll(): Promise<Entry[]> {
  return transact("readonly", async (store) => {
    const byId = new Map<string, StoredRecord[]>();
    // The pictures' keys are arrays, which come after all strings.
    for (const record of (await store.getAll(IDBKeyRange.upperBound([]))).filter(isRecord)) {
      byId.set(record.id, [...(byId.get(record.id) ?? []), record]);
    }
    return Array.from(byId, ([id, records]) => entryOf(id, records));
  });
}

export function read(ids: string[]): Promise<Entry[]> {
  return transact("readonly", (store) => Promise.all(ids.map(async (id) => (await readEntry(store, id)).entry)));
}

export function readPicture(conversation: string, picture: string): Promise<PictureFile | undefined> {
  return transact("readonly", (store) => store.get([conversation, picture]) as Promise<PictureFile | undefined>);
}

/** Adds the files of an entry's new pictures, or deletes all of them with it. */
async function storePictures(store: Store<"readwrite">, entry: Entry, files: PictureFiles): Promise<void> {
  if (isDeleted(entry)) return store.delete(IDBKeyRange.bound([entry.id], [entry.id, []]));
  for (const picture of pictureIds(entry)) {
    const [key, file] = [[entry.id, picture], files.get(picture)];
    if (file && (await store.count(key)) === 0) await store.put(file, key);
  }
}

/** Applies `change` to what is stored under each id, all or none. Gives the entries as they are stored then. */
export function update(
  ids: string[],
  change: (stored: Entry) => Entry,
  files: PictureFiles = new Map(),
): Promise<Entry[]> {
  return transact("readwrite", async (store) => {
    const entries: Entry[] = [];
    for (const id of ids) {
      const { entry, olderKeys, isDamaged } = await readEntry(store, id);
      if (isDamaged) throw new Error(`the stored chat ${id} is damaged, and is left as it is`);
      const changed = change(entry);
      entries.push(changed);
      await storePictures(store, changed, files);
      if (changed === entry) continue;
      await store.put(recordOf(changed), keysOf(id).current);
      for (const key of olderKeys) await store.delete(key);
    }
    // The other tabs' reads wait for this transaction. Telling them now covers a tab that closes just after it.
    tabs.postMessage(ids);
    return entries;
  });
}
