// Files and folders in Node.

import { open, readdir, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, WeftError } from "../errors.js";
import { type Folder, type Location, MissingFile, type ModelFile } from "./file.js";
import { ggufFiles } from "./gguf-choice.js";
import { namedWeights, namesCheckpoint } from "./layout.js";
import { MAX_PIECE_BYTES } from "./pieces.js";
import { isPartName } from "./split.js";

const LEAST_READ_BYTES = 64 << 10;

export function toPath(source: string | URL): string {
  return source instanceof URL || source.startsWith("file:") ? fileURLToPath(source) : source;
}

function unreadable(path: string | URL, cause: unknown): never {
  const hint =
    /^[\w-]+\/[\w.-]+$/.test(String(path)) && !/\.gguf$/i.test(String(path))
      ? `; a model on the hub is hf:${String(path)}`
      : "";
  const Failure = (cause as NodeJS.ErrnoException).code === "ENOENT" ? MissingFile : WeftError;
  throw new Failure("invalid-argument", `cannot read ${String(path)}: ${messageOf(cause)}${hint}`, { cause });
}

export function pathFile(path: string, size?: number): ModelFile {
  return {
    name: path,
    size,
    stage: "load",
    async *read() {
      const handle = await open(path).catch((cause: unknown) => unreadable(path, cause));
      try {
        // The size is only a guide: a pipe has none.
        for (let left = (await handle.stat()).size; ;) {
          const reading = handle.read(new Uint8Array(Math.min(Math.max(left, LEAST_READ_BYTES), MAX_PIECE_BYTES)));
          const { buffer, bytesRead } = await reading.catch((cause: unknown) => unreadable(path, cause));
          if (bytesRead === 0) return;
          left -= bytesRead;
          yield buffer.subarray(0, bytesRead);
        }
      } finally {
        await handle.close();
      }
    },
  };
}

async function pathFolder(path: string, named?: string): Promise<Folder> {
  return { name: basename(path), names: await readdir(path), named, file: (name) => pathFile(join(path, name)) };
}

export async function locatePath(source: string | URL): Promise<Location> {
  if (/^(blob|data):/.test(String(source))) return new URL(source);
  try {
    const path = resolve(toPath(source));
    const status = await stat(path);
    if (status.isDirectory()) return await pathFolder(path);
    if (namesCheckpoint(path)) return await pathFolder(dirname(path), namedWeights(basename(path)));
    return isPartName(path)
      ? ggufFiles(await pathFolder(dirname(path)), basename(path))
      : [pathFile(path, status.size)];
  } catch (cause) {
    if (cause instanceof WeftError) throw cause;
    return unreadable(source, cause);
  }
}
