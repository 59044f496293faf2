// What the cache stores, in version 2. Every later release must read this, and version 1.
//
//   <key>-<hub>/       16 hex digits of the SHA-256 of an address's key, then 8 of that of its hub's URL, or of ""
//     model.json       a ModelRecord, followed by a field "digest": that of the JSON text without this field
//     <id>.<offset>    a part: bytes of the record's file with that id, from byte <offset> on
//
// Parts may have any size; each begins where the last ends. So a download that was cut leaves a prefix that can be
// continued, and nothing needs a store that can append. An id belongs to one version of a file, so even two writers at
// once could not mix versions. Readers ignore fields that they do not know.

import { messageOf } from "../shared/errors.js";
import { digest, randomHex } from "../shared/bytes.js";
import type { Piece } from "../sources/bytes.js";
import { withoutCredentials } from "../sources/credentials.js";
import { StartOver } from "../sources/file.js";
import type { Version } from "../sources/version.js";
import { type Address, urlAddress } from "./address.js";
import type { Store } from "./store.js";

/** One version of one of a model's files. Once the file has arrived in full, `size` is always set. */
export interface FileRecord extends Version {
  /** The file's path in its repo, or else on its server. */
  path: string;
  /** A random name for this version, with which the names of its parts begin. */
  id: string;
  /** The digest of each part, by its offset. Version 1 had none. */
  parts?: Record<number, string>;
}

export interface ModelRecord {
  version: 2;
  source: string;
  /** The name of the folder that its address leads to. Version 1 put a model with a signed address in another. */
  identity: string;
  /** The files of the last version that arrived in full and passed its checks. Empty until one has. */
  files: FileRecord[];
  /** The files of a download that is not finished. */
  pending: FileRecord[];
  /** The checksums that the engine took of `files`, in loads where their bytes were known to be sound. */
  checksums: string[];
  /** The optional files that the source was asked for. */
  sought: string[];
}

interface ModelRecordV1 {
  version: 1;
  source: string;
  complete: boolean;
  files: FileRecord[];
}

export const RECORD_NAME = "model.json";
const FOLDER_NAME = /^[0-9a-f]{16}-[0-9a-f]{8}$/;

export const partName = ({ id }: FileRecord, offset: number): string => `${id}.${offset}`;
export const newId = (): string => randomHex(4);
/** Whether a file is one of a checkpoint's small text files, and not weights. */
export const isDocument = (path: string): boolean => /\.(json|jinja|txt)$/.test(path);
/** An edition names one stored version of a whole model. It changes whenever any of its files is replaced. */
export const editionOf = ({ files }: ModelRecord): string => files.map(({ id }) => id).join();

export function newRecord(source: string, identity: string): ModelRecord {
  return { version: 2, source, identity, files: [], pending: [], checksums: [], sought: [] };
}

/** The start of the folder names for an address, which is the same on every hub. */
export const folderPrefix = ({ key }: Address): Promise<string> => digest(key, 8);

export async function folderOf(address: Address): Promise<string> {
  return `${await folderPrefix(address)}-${await digest(address.hubUrl ?? "", 4)}`;
}

/** Lists the cache's own folders. Anything else in the store is left alone. */
export async function foldersOf(store: Store): Promise<string[]> {
  return (await store.folders()).filter((name) => FOLDER_NAME.test(name));
}

export async function writeRecord(store: Store, folder: string, record: ModelRecord): Promise<void> {
  const text = JSON.stringify(record);
  const signed = `${text.slice(0, -1)},"digest":"${await digest(text)}"}`;
  await store.write(folder, RECORD_NAME, new TextEncoder().encode(signed));
}

/** Version 1 stored an address as it was given, and named the folder after it. */
async function upgrade({ source, complete, files }: ModelRecordV1, folder: string): Promise<ModelRecord> {
  const isUrl = folder.endsWith(await digest("", 4));
  const identity = isUrl ? await folderOf(urlAddress(new URL(source))) : folder;
  const record = newRecord(withoutCredentials(source), identity);
  return { ...record, [complete ? "files" : "pending"]: [...files] };
}

export interface ParsedRecord {
  /** "foreign" is a record in the format of a later release. */
  record: ModelRecord | "damaged" | "foreign";
  /** Whether the stored text may have credentials in it. */
  leaks: boolean;
  /** Whether it is stored in version 1, which may have kept further copies of the model in other folders. */
  isVersion1?: boolean;
}

async function parseRecord(bytes: Piece, folder: string): Promise<ParsedRecord> {
  const text = new TextDecoder().decode(bytes);
  try {
    const { digest: stated, ...record } = JSON.parse(text) as (ModelRecord | ModelRecordV1) & { digest?: string };
    if (record.version === 1) {
      const upgraded = await upgrade(record, folder);
      return { record: upgraded, leaks: upgraded.source !== record.source, isVersion1: true };
    }
    const isSound = stated === (await digest(JSON.stringify(record)));
    if (record.version > 2 && (isSound || stated === undefined)) return { record: "foreign", leaks: false };
    if (isSound) return { record, leaks: false };
  } catch {
    // A record that cannot be parsed is damaged too.
  }
  return { record: "damaged", leaks: text.includes("?") };
}

/** Resolves to undefined for a folder without a record. */
export async function readRecord(store: Store, folder: string): Promise<ParsedRecord | undefined> {
  const bytes = await store.load(folder, RECORD_NAME);
  return bytes?.length ? parseRecord(bytes, folder) : undefined;
}

export interface FolderContents {
  record: ModelRecord;
  /** The number of stored bytes of each file, by its id. */
  lengths: Map<string, number>;
  bytes: number;
  /** The model's full size. Until the model is whole, this is an estimate that is greater than `bytes`. */
  totalBytes: number;
  /** Whether the record has `files`, and all their parts are stored. */
  whole: boolean;
  /** Whether the folder has files that the record does not name, as after a download that was killed. */
  hasStrays: boolean;
}

/** Whether a file in a model's folder is the record, or a part of one of these files. */
function belongsTo(files: FileRecord[]): (name: string) => boolean {
  const ids = new Set(files.map(({ id }) => id));
  return (name) => name === RECORD_NAME || ids.has(name.split(".")[0]);
}

export async function removeAllBut(store: Store, folder: string, files: FileRecord[]): Promise<void> {
  const stays = belongsTo(files);
  for (const name of (await store.sizes(folder)).keys()) if (!stays(name)) await store.remove(folder, name);
}

/** The record goes last, so that a removal that is cut short leaves a model that is listed, and can be deleted again. */
export async function removeFolder(store: Store, folder: string): Promise<void> {
  await removeAllBut(store, folder, []);
  await store.remove(folder);
}

export async function measure(store: Store, folder: string, record: ModelRecord): Promise<FolderContents> {
  const { files, pending } = record;
  const sizes = await store.sizes(folder);
  const lengths = new Map<string, number>();
  for (const file of [...files, ...pending]) {
    let length = 0;
    for (let size; (size = sizes.get(partName(file, length)));) length += size;
    lengths.set(file.id, length);
  }
  const whole = files.length > 0 && files.every(({ id, size }) => lengths.get(id) === size);
  const [bytes, announced] = amountsOf(whole ? files : [...files, ...pending], lengths);
  const hasStrays = ![...sizes.keys()].every(belongsTo([...files, ...pending]));
  return { record, lengths, bytes, totalBytes: whole ? bytes : Math.max(announced, bytes + 1), whole, hasStrays };
}

/** Returns the bytes that are stored, and the bytes expected in all. Of two files with one path, the later counts. */
export function amountsOf(files: FileRecord[], lengths: Map<string, number>): [number, number] {
  let [bytes, announced] = [0, 0];
  for (const { id, size, validators } of new Map(files.map((file) => [file.path, file])).values()) {
    bytes += lengths.get(id)!;
    announced += size ?? validators?.length ?? lengths.get(id)!;
  }
  return [bytes, announced];
}

/** Thrown when stored bytes differ from those that were written. */
export class Damaged extends StartOver {
  constructor(readonly file: FileRecord) {
    super(`the stored copy of ${file.path} is damaged`, { stale: file.path });
  }
}

/**
 * Something stored cannot be read. That proves no damage: it may have been deleted or replaced, or the failure may pass.
 */
export class Unreadable extends StartOver {
  constructor(what: string, cause: unknown) {
    super(`cannot read ${what}: ${messageOf(cause)}`, { cause });
  }
}

/** Reads a file's parts in order, each through `read`, until `length` bytes have passed. */
async function* walk(
  file: FileRecord,
  length: number,
  read: (offset: number) => AsyncIterable<Piece>,
): AsyncGenerator<Piece> {
  try {
    for (let offset = 0; offset < length;) {
      const start = offset;
      for await (const piece of read(start)) {
        offset += piece.length;
        yield piece;
      }
      if (offset === start || offset > length) throw new Error("a part has changed");
    }
  } catch (cause) {
    if (cause instanceof Damaged) throw cause;
    throw new Unreadable(`the stored ${file.path}`, cause);
  }
}

/** Reads without checking digests. This is for weights, of which the engine takes a checksum anyway. */
export function readUnchecked(store: Store, folder: string, file: FileRecord, length: number): AsyncGenerator<Piece> {
  return walk(file, length, (offset) => store.read(folder, partName(file, offset)));
}

/** Reads and checks each part against its digest. A part from version 1 of the format has none, and is given one. */
export function readChecked(store: Store, folder: string, file: FileRecord, length: number): AsyncGenerator<Piece> {
  const parts = (file.parts ??= {});
  return walk(file, length, async function* (offset) {
    const part = await store.load(folder, partName(file, offset));
    if (!part) throw new Error("it has been removed");
    const found = await digest(part);
    if ((parts[offset] ??= found) !== found) throw new Damaged(file);
    yield part;
  });
}
