// Small files, which are read whole.

import { WeftError } from "../errors.js";
import { type Folder, MissingFile } from "./file.js";
import { isWebPage, refuseImpostor } from "./impostor.js";
import type { Piece } from "./pieces.js";
import { Forbidden } from "./request.js";

const MAX_DOCUMENT_BYTES = 128 << 20;

export async function wholeOf(name: string, pieces: AsyncIterable<Piece>): Promise<Piece> {
  const all: Piece[] = [];
  let size = 0;
  for await (const piece of pieces) {
    all.push(piece);
    size += piece.length;
    if (size > MAX_DOCUMENT_BYTES) throw new WeftError("invalid-model", `${name} is over the limit of 128 MiB`);
  }
  return new Uint8Array(await new Blob(all).arrayBuffer());
}

/** A template in another encoding would still render, as noise. */
export function textOf(name: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new WeftError("invalid-model", `${name} is not text in UTF-8; save it in that encoding`, { cause });
  }
}

/** Gives nothing if the folder has no such file. */
export async function readDocument(
  folder: Folder,
  name: string,
  { optional }: { optional: boolean },
): Promise<string | undefined> {
  // A listing may name a subfolder, and not its files.
  if (folder.names?.some((listed) => listed === name || name.startsWith(`${listed}/`)) === false) return undefined;
  const unlisted = folder.names === undefined;
  try {
    const bytes = await wholeOf(name, folder.file(name).read());
    // A single-page app's server answers with its page for any file that it lacks.
    if (unlisted && optional && isWebPage(bytes)) return undefined;
    refuseImpostor(`${name} in ${folder.name}`, bytes);
    return textOf(name, bytes);
  } catch (error) {
    const mayLack = unlisted || !folder.names?.includes(name);
    if (mayLack && (error instanceof MissingFile || (optional && error instanceof Forbidden))) return undefined;
    throw error;
  }
}

export async function hasFile(folder: Folder, name: string): Promise<boolean> {
  if (folder.names) return folder.names.includes(name);
  try {
    for await (const piece of folder.file(name).read()) return !isWebPage(piece);
    return false;
  } catch (error) {
    if (error instanceof MissingFile || error instanceof Forbidden) return false;
    throw error;
  }
}
