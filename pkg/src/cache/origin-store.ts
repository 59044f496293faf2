// The store in a browser: a folder of the origin's private file system.

import { blobFile } from "../sources/file.js";
import type { Store } from "./store.js";

function ifMissing(error: unknown): undefined {
  if ((error as DOMException).name !== "NotFoundError") throw error;
}

export async function openOriginStore(): Promise<Store> {
  const root = await (await navigator.storage.getDirectory()).getDirectoryHandle("weft-models", { create: true });
  const file = async (folder: string, name: string, create = false) =>
    (await root.getDirectoryHandle(folder)).getFileHandle(name, { create });
  return {
    async folders() {
      const names = [];
      for await (const name of root.keys()) names.push(name);
      return names;
    },
    create: async (folder) => void (await root.getDirectoryHandle(folder, { create: true })),
    remove: (folder) => root.removeEntry(folder, { recursive: true }).catch(ifMissing),
    async sizes(folder) {
      const sizes = new Map<string, number>();
      for await (const handle of (await root.getDirectoryHandle(folder)).values()) {
        const contents = await (handle as FileSystemFileHandle).getFile().catch(ifMissing);
        if (contents) sizes.set(handle.name, contents.size);
      }
      return sizes;
    },
    async *read(folder, name) {
      yield* blobFile(await (await file(folder, name)).getFile()).read();
    },
    async write(folder, name, pieces) {
      const writable = await (await file(folder, name, true)).createWritable();
      // A write that fails discards the stream, and the file changes only at close.
      for (const piece of pieces) await writable.write(piece);
      await writable.close();
    },
  };
}
