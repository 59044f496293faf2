// The store in Node: a folder of the user's cache.

import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pathFile } from "../sources/path.js";
import type { Store } from "./store.js";

function ifMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
}

export function openDiskStore(): Promise<Store> {
  const { WEFT_MODEL_CACHE, XDG_CACHE_HOME } = process.env;
  const root = resolve(WEFT_MODEL_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "weft", "models"));
  return Promise.resolve({
    folders: async () => (await readdir(root).catch(ifMissing)) ?? [],
    // A model may be private, and its URL signed.
    create: async (folder) => void (await mkdir(join(root, folder), { recursive: true, mode: 0o700 })),
    remove: (folder) => rm(join(root, folder), { recursive: true, force: true }),
    async sizes(folder) {
      const sizes = new Map<string, number>();
      for (const name of await readdir(join(root, folder))) {
        const status = await stat(join(root, folder, name)).catch(ifMissing);
        if (status) sizes.set(name, status.size);
      }
      return sizes;
    },
    read: (folder, name) => pathFile(join(root, folder, name)).read(),
    async write(folder, name, pieces) {
      const path = join(root, folder, name);
      await writeFile(`${path}.new`, pieces);
      await rename(`${path}.new`, path);
    },
  });
}
