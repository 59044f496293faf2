// What the cache stores, in version 1. Every later release must read this.
//
//   <key>-<attempt>/    one download of one source: 16 hex digits of the source's SHA-256, then 8 random ones
//     model.json        a ModelRecord
//     <file>.<offset>   a part: bytes of the record's file number <file>, from byte <offset> on
//
// Parts may have any size; each begins where the last ends. So a download that was cut leaves a prefix that can be
// continued, and nothing needs a store that can append. A download writes only to its own folder, so two tabs or
// processes cannot mix their bytes. Readers ignore fields and files that they do not know.

import type { Piece } from "../sources/pieces.js";
import type { Store } from "./store.js";

export interface FileRecord {
  /** Without its query, which is the source's. */
  url: string;
  /** Exact once the model is complete; until then, what the server announced. */
  size?: number;
  etag?: string;
  lastModified?: string;
  /** The server answered 404, as it may for a checkpoint's optional files. */
  missing?: true;
}

export interface ModelRecord {
  version: 1;
  /** An "hf:" name as it was given, or an absolute URL. */
  source: string;
  /** For an "hf:" name. */
  hubUrl?: string;
  /** Set last of all, once every file has arrived and the model has passed its checks. */
  complete: boolean;
  /** The files of a repo on the hub, which say what an "hf:" name stands for. */
  listing?: { path: string; size: number }[];
  files: FileRecord[];
}

export const RECORD_NAME = "model.json";
const FOLDER_NAME = /^[0-9a-f]{16}-[0-9a-f]{8}$/;

export const partName = (file: number, offset: number): string => `${file}.${offset}`;

const hex = (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

async function keyOf(source: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(source)), 0, 8));
}

export async function newFolderName(source: string): Promise<string> {
  return `${await keyOf(source)}-${hex(crypto.getRandomValues(new Uint8Array(4)))}`;
}

/** The folders of one source, or of all. Whatever else lies in the store is not the cache's to touch. */
export async function foldersOf(store: Store, source?: string): Promise<string[]> {
  const key = source === undefined ? "" : await keyOf(source);
  return (await store.folders()).filter((name) => FOLDER_NAME.test(name) && name.startsWith(key)).sort();
}

export interface Contents {
  record: ModelRecord;
  bytes: number;
  /** The record is complete, and all its parts are there. */
  whole: boolean;
}

/** A folder that a later release wrote in a later format is "foreign". */
export async function inspect(store: Store, folder: string): Promise<Contents | "foreign" | "damaged"> {
  try {
    const pieces: Piece[] = [];
    for await (const piece of store.read(folder, RECORD_NAME)) pieces.push(piece);
    const record = JSON.parse(await new Blob(pieces).text()) as ModelRecord;
    if (record.version > 1) return "foreign";
    if (record.version !== 1 || typeof record.source !== "string") return "damaged";
    const sizes = await store.sizes(folder);
    const lengths = record.files.map((_, file) => {
      let offset = 0;
      for (let size; (size = sizes.get(partName(file, offset)));) offset += size;
      return offset;
    });
    const whole = record.complete && record.files.every(({ size = 0 }, file) => lengths[file] === size);
    return { record, bytes: lengths.reduce((a, b) => a + b, 0), whole };
  } catch {
    return "damaged";
  }
}
