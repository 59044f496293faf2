// All conversations as this tab shows them: what is stored, with the changes on top that are not stored yet.

import { batch, computed, signal } from "@preact/signals";
import { withEntry } from "../shared/maps.js";
import { type Conversation, emptyConversation, newId, pictureIds, type Turn } from "./conversation.js";
import * as database from "./database.js";
import { merge } from "./merge.js";
import { type Entry, isDeleted, type PictureFile, type PictureFiles } from "./records.js";

export type Change = (conversation: Conversation) => Conversation;

/** One conversation's changes in their order, each under a name by which a later one can replace it. */
type Changes = ReadonlyMap<string, Change>;

/** No change reaches a deleted conversation. */
function applied(entry: Entry, changes: Changes): Entry {
  return isDeleted(entry) ? entry : [...changes.values()].reduce((changed, change) => change(changed), entry);
}

export interface ImportCounts {
  added: number;
  extended: number;
  unchanged: number;
}

export class History {
  /** Only what a transaction has read or written goes in here. */
  readonly #stored = signal<ReadonlyMap<string, Entry>>(new Map());
  /** A change waits here until it is stored. If that fails it stays, and so is still shown and is tried again. */
  readonly #pending = signal<ReadonlyMap<string, Changes>>(new Map());
  /** The files of the pictures in those changes. */
  readonly #pendingFiles = new Map<string, PictureFile>();
  #queue: Promise<unknown> = Promise.resolve();

  readonly isLoading = signal(true);
  /** Why stored chats may be missing here, and why changes are waiting, for as long as that is so. */
  readonly readFailure = signal<unknown>();
  readonly writeFailure = signal<unknown>();

  readonly conversations = computed<ReadonlyMap<string, Conversation>>(() => {
    const entries = new Map(this.#stored.value);
    for (const [id, changes] of this.#pending.value) {
      entries.set(id, applied(entries.get(id) ?? emptyConversation(id), changes));
    }
    const present = [...entries.values()].flatMap((entry) => (isDeleted(entry) || !entry.turns.length ? [] : entry));
    return new Map(
      present.sort((a, b) => b.updated - a.updated).map((conversation) => [conversation.id, conversation]),
    );
  });

  constructor() {
    void this.refresh();
    database.onChangeElsewhere((ids) => this.refresh(ids));
    // A page that comes back from the browser's back-forward cache has heard nothing meanwhile.
    addEventListener("pageshow", ({ persisted }) => void (persisted && this.refresh()));
  }

  wasDeleted(id: string): boolean {
    return isDeleted(this.#stored.value.get(id));
  }

  /** A change keeps the turns that it does not touch, so a shown turn that is not in this set has not been stored. */
  storedTurns(id: string): ReadonlySet<Turn> {
    const entry = this.#stored.value.get(id);
    return new Set(entry && !isDeleted(entry) ? entry.turns : []);
  }

  /** Reads some conversations again, or all. Never rejects. */
  refresh(ids?: string[]): Promise<void> {
    return this.#inTurn(async () => {
      try {
        if (ids) return this.#note(await database.read(ids));
        this.#stored.value = new Map((await database.readAll()).map((entry) => [entry.id, entry]));
        this.readFailure.value = undefined;
      } catch (error) {
        this.readFailure.value = error;
      } finally {
        this.isLoading.value = false;
      }
    });
  }

  /** Shows a change at once, and resolves when it has been stored or that has failed. */
  change(id: string, change: Change, name = newId()): Promise<void> {
    const pending = this.#pending.value;
    this.#pending.value = withEntry(pending, id, withEntry(pending.get(id) ?? new Map(), name, change));
    return this.flush();
  }

  /** Like `change`, for one that brings new pictures. */
  changeWith(files: PictureFiles, id: string, change: Change): Promise<void> {
    for (const [picture, file] of files) this.#pendingFiles.set(picture, file);
    return this.change(id, change);
  }

  async fileOf(conversation: string, picture: string): Promise<PictureFile | undefined> {
    return this.#pendingFiles.get(picture) ?? database.readPicture(conversation, picture);
  }

  /** Stores the changes that wait. Each conversation has its own transaction, so that one cannot hold up the rest. */
  flush(): Promise<void> {
    return this.#inTurn(async () => {
      let failure: unknown;
      for (const [id, changes] of this.#pending.value) {
        try {
          const entries = await database.update([id], (stored) => applied(stored, changes), this.#pendingFiles);
          batch(() => (this.#note(entries), this.#settle(id, changes)));
          if (!isDeleted(entries[0])) for (const picture of pictureIds(entries[0])) this.#pendingFiles.delete(picture);
        } catch (error) {
          failure = error;
        }
      }
      this.writeFailure.value = failure;
    });
  }

  /** A conversation stays in view until its deletion is stored. This rejects if it cannot be. */
  async delete(id: string): Promise<void> {
    await this.#inTurn(async () => {
      const tombstone: Entry = { id, deleted: true };
      await database
        .update([id], () => tombstone)
        .catch((error: unknown) => {
          // A conversation that was never stored has only to leave this tab.
          if (this.#stored.value.has(id)) throw error;
        });
      batch(() => {
        this.#note([tombstone]);
        this.#pending.value = withEntry(this.#pending.value, id);
      });
    });
    // The deletion may have made space for other changes.
    await this.flush();
  }

  /** Adds what a file has and the storage lacks, all or none. Only this brings a deleted conversation back. */
  import(conversations: Conversation[], files: PictureFiles): Promise<ImportCounts> {
    return this.#inTurn(async () => {
      const counts = { added: 0, extended: 0, unchanged: 0 };
      const byId = new Map(conversations.map((conversation) => [conversation.id, conversation]));
      const entries = await database.update(
        [...byId.keys()],
        (stored) => {
          const ours = isDeleted(stored) ? emptyConversation(stored.id) : stored;
          const merged = merge(ours, byId.get(ours.id)!);
          counts[ours.turns.length === 0 ? "added" : merged === ours ? "unchanged" : "extended"]++;
          return merged;
        },
        files,
      );
      this.#note(entries);
      return counts;
    });
  }

  /** This tab's transactions run one at a time, so that no result can replace a newer one. */
  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  #note(entries: Entry[]): void {
    this.#stored.value = new Map([...this.#stored.value, ...entries.map((entry) => [entry.id, entry] as const)]);
  }

  /** Forgets the changes that have been stored, and keeps those that came meanwhile. */
  #settle(id: string, stored: Changes): void {
    const rest = [...this.#pending.value.get(id)!].filter(([name, change]) => stored.get(name) !== change);
    this.#pending.value = withEntry(this.#pending.value, id, rest.length > 0 ? new Map(rest) : undefined);
  }
}
