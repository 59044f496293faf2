// Conversations as they are stored, in version 4. Every later release must read this, and the older versions.

import { type Conversation, emptyConversation, type Message, type Turn } from "./conversation.js";
import { merge } from "./merge.js";

/** What stays of a deleted conversation, so that no late write can bring it back. */
export interface Tombstone {
  id: string;
  deleted: true;
}

export type Entry = Conversation | Tombstone;

export const isDeleted = (entry?: Entry): entry is Tombstone => !!entry && "deleted" in entry;

/** Version 1 was one list of messages. */
interface RecordV1 {
  version: 1;
  id: string;
  updated: number;
  messages: Message[];
}

/** Version 2 had no tombstones, and version 3 no pictures. */
export type StoredRecord = RecordV1 | ({ version: 2 } & Conversation) | ({ version: 3 | 4 } & Entry);

/** A picture's file, under the key `[conversation, picture]`. Safari stores no Blob in a private window. */
export interface PictureFile {
  type: string;
  bytes: ArrayBuffer;
}

/** A file of any other type, such as SVG, could run scripts when it is opened in a tab. */
export const PICTURE_TYPE = /^image\/(avif|bmp|gif|jpeg|png|webp)$/;

/** By the ids of their pictures. */
export type PictureFiles = ReadonlyMap<string, PictureFile>;

export const recordOf = (entry: Entry): StoredRecord => ({ ...entry, version: 4 });

/** Each version has a key of its own, since a tab that still runs an older page overwrites its keys blindly. */
export const keysOf = (id: string) => ({ current: `${id} v4`, older: [`${id} v3`, `${id} v2`, id] });

/** A record of a later release fails this check, as does a damaged one. Neither is ever shown or changed. */
export function isRecord(value: unknown): value is StoredRecord {
  const { version, id, deleted, messages, turns, chosen } = (value ?? {}) as Record<string, unknown>;
  const allHave = (list: unknown, ...fields: string[]) =>
    Array.isArray(list) &&
    list.every((item?: Record<string, unknown>) => fields.every((field) => typeof item?.[field] === "string"));
  if (typeof id !== "string") return false;
  if (version === 1) return allHave(messages, "content");
  if (version !== 2 && version !== 3 && version !== 4) return false;
  if (version > 2 && deleted === true) return true;
  const hasSoundPictures = ({ pictures = [] }: { pictures?: unknown }) => allHave(pictures, "id", "name");
  return !!chosen && allHave(turns, "content", "id", "parent") && (turns as object[]).every(hasSoundPictures);
}

/** The turns are named after their places, so that each tab and each reading gives them the same ids. */
function fromVersion1({ id, updated, messages }: RecordV1): Conversation {
  const idAt = (index: number) => (index < 0 ? id : `${id}.${index}`);
  const turns = messages.map((message, index): Turn => ({ ...message, id: idAt(index), parent: idAt(index - 1) }));
  return { id, updated, turns, chosen: {} };
}

/** What the records of one id come to. Those of older versions add what the newer lack. */
export function entryOf(id: string, records: StoredRecord[]): Entry {
  let conversation = emptyConversation(id);
  for (const record of records.toSorted((a, b) => b.version - a.version)) {
    if ("deleted" in record) return { id, deleted: true };
    const { updated, turns, chosen } = record.version === 1 ? fromVersion1(record) : record;
    conversation = merge(conversation, { id, updated, turns, chosen });
  }
  return conversation;
}
