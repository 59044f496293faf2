// Files and folders in Node.

import { open, readdir, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, WeftError } from "../errors.js";
import { type Location, type ModelFile } from "./file.js";
import { namedWeights, namesCheckpoint } from "./layout.js";
import { MAX_PIECE_BYTES } from "./pieces.js";

export function toPath(source: string | URL): string {
  return source instanceof URL || source.startsWith("file:") ? fileURLToPath(source) : source;
}

function unreadable(path: string | URL, cause: unknown): never {
  const hint =
    /^[\w-]+\/[\w.-]+$/.test(String(path)) && !/\.gguf$/i.test(String(path))
      ? `; a model on the hub is hf:${String(path)}`
      : "";
  throw new WeftError("invalid-argument", `cannot read ${String(path)}: ${messageOf(cause)}${hint}`, { cause });
}

function pathFile(path: string, size?: number): ModelFile {
  return {
    name: path,
    size,
    stage: "load",
    async *read() {
      const handle = await open(path).catch((cause: unknown) => unreadable(path, cause));
      try {
        for (;;) {
          const reading = handle.read(new Uint8Array(MAX_PIECE_BYTES));
          const { buffer, bytesRead } = await reading.catch((cause: unknown) => unreadable(path, cause));
          if (bytesRead === 0) return;
          yield buffer.subarray(0, bytesRead);
        }
      } finally {
        await handle.close();
      }
    },
  };
}

export async function locatePath(source: string | URL): Promise<Location> {
  if (/^(blob|data):/.test(String(source))) return new URL(source);
  try {
    const path = resolve(toPath(source));
    const status = await stat(path);
    if (!status.isDirectory() && !namesCheckpoint(path)) return pathFile(path, status.size);
    const folder = status.isDirectory() ? path : dirname(path);
    return {
      name: basename(folder),
      names: await readdir(folder),
      named: namedWeights(basename(path)),
      file: (name) => pathFile(join(folder, name)),
    };
  } catch (cause) {
    return unreadable(source, cause);
  }
}
