// The store in Node: a folder of the user's cache.

import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pathFile } from "../sources/path.js";
import { type Store, StoreFull, type Unlock } from "./store.js";

const HEARTBEAT_MS = 1000;
const ABANDONED_MS = 5000;

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code ?? "";
const ignoring =
  (...codes: string[]) =>
  (error: unknown) => {
    if (!codes.includes(codeOf(error))) throw error;
    return undefined;
  };
const ifMissing = ignoring("ENOENT", "ENOTDIR");

/** Node has no file locks, so the lock is a file that its holder touches every second. A stale one is taken over. */
async function tryLock(path: string): Promise<Unlock | undefined> {
  const held = await stat(path).catch(ifMissing);
  if (held && Math.abs(Date.now() - held.mtimeMs) > ABANDONED_MS) await rm(path, { force: true });
  if (!(await writeFile(path, "", { flag: "wx" }).then(() => true, ignoring("EEXIST")))) return undefined;
  const heartbeat = setInterval(() => void utimes(path, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(heartbeat);
    // A lock that cannot be removed goes stale.
    return rm(path, { force: true }).catch(() => {});
  };
}

export function openDiskStore(): Promise<Store> {
  const { WEFT_MODEL_CACHE, XDG_CACHE_HOME } = process.env;
  const root = resolve(WEFT_MODEL_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "weft", "models"));
  // Only the user may read the folders, since a model may be private.
  const create = async (folder: string) => void (await mkdir(join(root, folder), { recursive: true, mode: 0o700 }));
  return Promise.resolve({
    folders: async () => (await readdir(root).catch(ifMissing)) ?? [],
    create,
    remove: (folder, name = "") => rm(join(root, folder, name), { recursive: true, force: true, maxRetries: 2 }),
    async sizes(folder) {
      const sizes = new Map<string, number>();
      for (const name of (await readdir(join(root, folder)).catch(ifMissing)) ?? []) {
        const status = await stat(join(root, folder, name)).catch(ifMissing);
        if (status) sizes.set(name, status.size);
      }
      return sizes;
    },
    read: (folder, name) => pathFile(join(root, folder, name)).read(),
    load: (folder, name) => readFile(join(root, folder, name)).catch(ifMissing),
    async write(folder, name, bytes) {
      const draft = join(root, folder, `${randomUUID()}.new`);
      try {
        await writeFile(draft, bytes);
        await rename(draft, join(root, folder, name));
      } catch (error) {
        await rm(draft, { force: true }).catch(() => {});
        throw ["ENOSPC", "EDQUOT"].includes(codeOf(error)) ? new StoreFull(`the disk of ${root}`, error) : error;
      }
    },
    tryLock: (folder) => create("").then(() => tryLock(join(root, `${folder}.lock`))),
  });
}
