// Conversations as they are stored, in version 1: one value for each, by id, in IndexedDB's "weft-chat".
// Every later release must read this.

import { createStore, del, get, set, values } from "idb-keyval";

export interface Question {
  role: "user";
  content: string;
}

export interface TokenOdds {
  /** In UTF-8. A token may hold a part of a character. */
  bytes: number[];
  logprob: number;
}

export interface Answer {
  role: "assistant";
  content: string;
  reasoning?: string;
  /** Its name, for people. */
  model: string;
  /** Absent if the reply was cut off: by the user, by a failure, or by closing the page. */
  end?: {
    reason: "finished" | "max-tokens" | "context-full";
    tokens: number;
    tokensPerSecond: number;
    promptTokens: number;
    reusedTokens: number;
  };
  /** Only if they were asked for. */
  tokens?: (TokenOdds & { top: TokenOdds[] })[];
}

export type Message = Question | Answer;

export interface Conversation {
  version: 1;
  id: string;
  /** In milliseconds since the epoch. */
  updated: number;
  messages: Message[];
}

export function newConversation(): Conversation {
  const id = Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("");
  return { version: 1, id, updated: Date.now(), messages: [] };
}

/** What a later release wrote is not shown, and so never changed. */
function isReadable(value: unknown): value is Conversation {
  const { version, id, messages } = (value ?? {}) as Partial<Conversation>;
  const isMessage = (message?: Message) => typeof message?.content === "string";
  return version === 1 && typeof id === "string" && Array.isArray(messages) && messages.every(isMessage);
}

export interface HistoryEvents {
  /** `elsewhere` is the id of a conversation that another tab changed. */
  change: (elsewhere?: string) => void;
  /** The conversations last only as long as the page. */
  failure: () => void;
}

/** All conversations, in memory and in storage, kept in step with other tabs. Nothing here rejects. */
export class History {
  readonly loaded: Promise<void>;
  readonly #conversations = new Map<string, Conversation>();
  readonly #store = createStore("weft-chat", "conversations");
  readonly #tabs = new BroadcastChannel("weft-chat");
  readonly #events: HistoryEvents;

  constructor(events: HistoryEvents) {
    this.#events = events;
    this.loaded = this.#attempt(async () => {
      for (const value of (await values<unknown>(this.#store)).filter(isReadable))
        this.#conversations.set(value.id, value);
    });
    this.#tabs.onmessage = ({ data: id }: MessageEvent<string>) =>
      this.#attempt(async () => {
        const value = await get<unknown>(id, this.#store);
        if (isReadable(value)) this.#conversations.set(id, value);
        else this.#conversations.delete(id);
        events.change(id);
      });
  }

  get(id: string): Conversation | undefined {
    return this.#conversations.get(id);
  }

  newestFirst(): Conversation[] {
    return [...this.#conversations.values()].sort((a, b) => b.updated - a.updated);
  }

  /** One without messages is removed. */
  save(conversation: Conversation): Promise<void> {
    const { id, messages } = conversation;
    conversation.updated = Date.now();
    if (messages.length > 0) this.#conversations.set(id, conversation);
    else this.#conversations.delete(id);
    this.#events.change();
    return this.#attempt(async () => {
      await (messages.length > 0 ? set(id, conversation, this.#store) : del(id, this.#store));
      this.#tabs.postMessage(id);
    });
  }

  #attempt(action: () => Promise<void>): Promise<void> {
    return action().catch(this.#events.failure);
  }
}
