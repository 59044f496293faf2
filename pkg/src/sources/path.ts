// Files and folders on a disk, in Node.

import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, WeftError } from "../shared/errors.js";
import { MAX_PIECE_BYTES } from "./bytes.js";
import { namedWeights, namesCheckpoint } from "./checkpoint.js";
import { withoutCredentials } from "./credentials.js";
import { type Folder, MissingFile, type ModelFile, placed, type SourceLocation, StartOver } from "./file.js";
import { ggufFiles, isPartName } from "./gguf.js";
import type { Version } from "./version.js";

const LEAST_READ_BYTES = 64 << 10;

export function toPath(source: string | URL): string {
  return source instanceof URL || source.startsWith("file:") ? fileURLToPath(source) : source;
}

function unreadable(path: string | URL, cause: unknown): never {
  const shown = withoutCredentials(path);
  if (/[?@]/.test(String(path)) && shown !== String(path)) {
    // The error is given no cause, since the cause would quote the address with its credentials.
    throw new WeftError("invalid-argument", `cannot read ${shown}: it is neither a file nor an http(s) address`);
  }
  const Failure = (cause as NodeJS.ErrnoException).code === "ENOENT" ? MissingFile : WeftError;
  throw new Failure("invalid-argument", `cannot read ${String(path)}: ${messageOf(cause)}`, { cause });
}

/** Makes an ETag of a file's status, which changes whenever the file is written or replaced. */
function versionOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): Version {
  return { validators: { etag: [ino, size, mtimeNs, ctimeNs].join() } };
}

const isSame = (status: BigIntStats, known: Version) => versionOf(status).validators!.etag === known.validators!.etag;

export function pathFile(path: string, size?: number): ModelFile {
  const fail = (cause: unknown) => unreadable(path, cause);
  const find = () => stat(path, { bigint: true }).catch(fail);
  let version: Version | undefined;
  return {
    name: path,
    size,
    stage: "load",
    upstream: {
      path,
      get version() {
        return version;
      },
      find,
      compare: async (known) => (isSame(await find(), known) ? "same" : "changed"),
    },
    async *read() {
      const handle = await open(path).catch(fail);
      try {
        const opened = await handle.stat({ bigint: true });
        version ??= versionOf(opened);
        // The size is only a guide: a pipe has none.
        for (let left = Number(opened.size); ;) {
          const buffer = new Uint8Array(Math.min(Math.max(left, LEAST_READ_BYTES), MAX_PIECE_BYTES));
          const { bytesRead } = await handle.read(buffer).catch(fail);
          if (bytesRead === 0) break;
          left -= bytesRead;
          yield buffer.subarray(0, bytesRead);
        }
        // A file that was deleted, or had another moved over it, stays whole for whoever has it open.
        const now = await handle.stat({ bigint: true });
        if (now.isFile() && now.nlink > 0 && !isSame(now, versionOf(opened))) {
          throw new StartOver(`${path} changed while it was being read`, { code: "invalid-model" });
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

export async function locatePath(source: string | URL, base = ""): Promise<SourceLocation> {
  if (/^(blob|data):/.test(String(source))) return new URL(source);
  try {
    const path = resolve(base, toPath(source));
    const status = await stat(path);
    if (status.isDirectory()) return await pathFolder(path);
    if (namesCheckpoint(path)) return await pathFolder(dirname(path), namedWeights(basename(path)));
    return isPartName(path)
      ? ggufFiles(await pathFolder(dirname(path)), basename(path))
      : [placed(pathFile(path, status.size), async () => [await pathFolder(dirname(path)), basename(path)])];
  } catch (cause) {
    if (cause instanceof WeftError) throw cause;
    return unreadable(source, cause);
  }
}
