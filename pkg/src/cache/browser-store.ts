// The store in a browser: the origin's private file system, or the Cache API where that cannot be written.

import { messageOf } from "../shared/errors.js";
import { blobFile } from "../sources/blobs.js";
import { NoStore, type Store, StoreFull, type Unlock } from "./store.js";

const NAME = "weft-models";

function tryLock(folder: string): Promise<Unlock | undefined> {
  return new Promise((resolve, reject) => {
    const released: Promise<unknown> = navigator.locks.request(`${NAME}/${folder}`, { ifAvailable: true }, (lock) => {
      if (!lock) return resolve(undefined);
      return new Promise<void>((release) => resolve(async () => (release(), void (await released.catch(() => {})))));
    });
    released.catch(reject);
  });
}

function ifMissing(error: unknown): undefined {
  if ((error as DOMException).name !== "NotFoundError") throw error;
}

function explainWrite(error: unknown): never {
  // Chromium names the quota only if it runs out between two writes. Within one, its pipe breaks.
  const isFull = (error as DOMException).name === "QuotaExceededError" || messageOf(error).includes("data pipe");
  throw isFull ? new StoreFull("this site's storage quota", error) : error;
}

/**
 * Resolves to undefined where there is no file system that can be written. Safari's private windows refuse theirs in the
 * words of a passing failure, so only a second refusal counts.
 */
async function findRoot(): Promise<FileSystemDirectoryHandle | undefined> {
  if (!globalThis.FileSystemFileHandle || !("createWritable" in FileSystemFileHandle.prototype)) return undefined;
  const find = () => navigator.storage.getDirectory();
  const top = await find()
    .catch(find)
    .catch((error: DOMException) => {
      if (error.name !== "SecurityError" && error.name !== "UnknownError") throw error;
    });
  return top?.getDirectoryHandle(NAME, { create: true });
}

function fileSystemStore(root: FileSystemDirectoryHandle): Store {
  const file = async (folder: string, name: string, create = false) =>
    (await root.getDirectoryHandle(folder)).getFileHandle(name, { create });
  return {
    async folders() {
      const names = [];
      for await (const name of root.keys()) names.push(name);
      return names;
    },
    create: async (folder) => void (await root.getDirectoryHandle(folder, { create: true })),
    async remove(folder, name) {
      const parent = name === undefined ? root : await root.getDirectoryHandle(folder).catch(ifMissing);
      await parent?.removeEntry(name ?? folder, { recursive: true }).catch(ifMissing);
    },
    async sizes(folder) {
      const sizes = new Map<string, number>();
      for await (const handle of (await root.getDirectoryHandle(folder).catch(ifMissing))?.values() ?? []) {
        const contents = await (handle as FileSystemFileHandle).getFile().catch(ifMissing);
        if (contents) sizes.set(handle.name, contents.size);
      }
      return sizes;
    },
    async *read(folder, name) {
      yield* blobFile(await (await file(folder, name)).getFile()).read();
    },
    async load(folder, name) {
      const read = async () => new Uint8Array(await (await (await file(folder, name)).getFile()).arrayBuffer());
      // A File object cannot be read once another tab has replaced its content, so a fresh one is tried.
      return read().catch(read).catch(ifMissing);
    },
    async write(folder, name, bytes) {
      let writable: FileSystemWritableFileStream | undefined;
      try {
        writable = await (await file(folder, name, true)).createWritable();
        // The file changes only at close.
        await writable.write(bytes);
        await writable.close();
      } catch (error) {
        await writable?.abort().catch(() => {});
        explainWrite(error);
      }
    },
    tryLock,
  };
}

/** Stores each file as the response to an address that is never requested. A file without a name marks its folder. */
function cacheStore(cache: Cache): Store {
  const address = (folder: string, name = "") => `https://weft.invalid/${folder}?${name}`;
  const put = (folder: string, name: string, bytes: Uint8Array<ArrayBuffer>) =>
    cache
      .put(address(folder, name), new Response(bytes, { headers: { "content-length": String(bytes.length) } }))
      .catch(explainWrite);
  async function get(folder: string, name?: string): Promise<Response> {
    const response = await cache.match(address(folder, name));
    if (!response) throw new Error("it has been removed");
    return response;
  }
  return {
    folders: async () => [...new Set((await cache.keys()).map(({ url }) => new URL(url).pathname.slice(1)))],
    create: (folder) => put(folder, "", new Uint8Array()),
    remove: async (folder, name) => void (await cache.delete(address(folder, name), { ignoreSearch: !name })),
    async sizes(folder) {
      const sizes = new Map<string, number>();
      for (const request of await cache.keys(address(folder), { ignoreSearch: true })) {
        const [name, response] = [new URL(request.url).search.slice(1), await cache.match(request)];
        if (name && response) sizes.set(name, Number(response.headers.get("content-length")));
        // Chromium counts a deleted file against the quota for as long as a response holds it.
        await response?.body?.cancel();
      }
      return sizes;
    },
    async *read(folder, name) {
      yield* blobFile(await (await get(folder, name)).blob()).read();
    },
    async load(folder, name) {
      const response = await cache.match(address(folder, name));
      return response && new Uint8Array(await response.arrayBuffer());
    },
    write: (folder, name, bytes) => get(folder).then(() => put(folder, name, bytes)),
    tryLock,
  };
}

/** A browser that has gained a file system keeps the models in its Cache API, and stores new ones in the file system. */
async function bothStores(older: Store, newer: Store): Promise<Store> {
  const olderFolders = new Set(await older.folders());
  const of = (folder: string) => (olderFolders.has(folder) ? older : newer);
  return {
    folders: async () => [...new Set([...(await older.folders()), ...(await newer.folders())])],
    create: (folder) => of(folder).create(folder),
    async remove(folder, name) {
      for (const store of name === undefined ? [newer, older] : [of(folder)]) await store.remove(folder, name);
    },
    sizes: (folder) => of(folder).sizes(folder),
    read: (folder, name) => of(folder).read(folder, name),
    load: (folder, name) => of(folder).load(folder, name),
    write: (folder, name, bytes) => of(folder).write(folder, name, bytes),
    tryLock,
  };
}

export async function openBrowserStore(): Promise<Store> {
  try {
    if (!globalThis.caches) throw new NoStore("storage needs HTTPS or localhost");
    const [hasCache, root] = await Promise.all([caches.has(NAME), findRoot()]);
    if (root && !hasCache) return fileSystemStore(root);
    const cache = cacheStore(await caches.open(NAME));
    return root ? await bothStores(cache, fileSystemStore(root)) : cache;
  } catch (cause) {
    // This is how a sandboxed frame answers, and a browser that is set to block the site's data.
    throw (cause as DOMException).name === "SecurityError"
      ? new NoStore("this page may not use storage", { cause })
      : cause;
  }
}
