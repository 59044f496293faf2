// What a session has said and heard, and how that is kept within the context window.

import type { Model } from "../model/model.js";
import type { AnyMessage, ChatMessage, ChatTool, ImageInput } from "../shared/types.js";
import { isWeftError, quotaExceeded } from "./errors.js";

/** A history holds no reasoning. These are the variables of `reasoning_effort: "none"`. */
const NO_REASONING = { thinking: false, enable_thinking: false };

export type Ending = "new-turn" | "continue" | "none";

/** Some templates put the system message into the user's first, and so refuse it while it stands alone. */
export function wantsUser(messages: readonly AnyMessage[], error: unknown): boolean {
  return messages.every(({ role }) => role === "system") && isWeftError(error, "invalid-argument", "unsupported");
}

export class History {
  /** What no overflow removes: the initial prompts, or else a system message. */
  #initial: ChatMessage[] = [];
  /** The messages of each call, with its reply. */
  #turns: ChatMessage[][] = [];
  #pictureLengths = new WeakMap<ImageInput, number>();
  /** The tokens of all that. */
  usage = 0;

  constructor(
    readonly model: Model,
    readonly tools: ChatTool[] | undefined,
  ) {}

  get messages(): ChatMessage[] {
    return [...this.#initial, ...this.#turns.flat()];
  }

  get window(): number {
    return this.model.runtime.contextSize;
  }

  clone(): History {
    const copy = new History(this.model, this.tools);
    [copy.#initial, copy.#turns, copy.usage] = [this.#initial, [...this.#turns], this.usage];
    copy.#pictureLengths = this.#pictureLengths;
    return copy;
  }

  /** The tokens that these messages would add. */
  async measure(turn: ChatMessage[], signal: AbortSignal): Promise<number> {
    const { usage } = this;
    return Math.max(0, (await this.#count([...this.messages, ...turn], "none", signal)) - usage);
  }

  /**
   * Removes the oldest turns until `turn` fits, with `room` tokens after it. Returns whether any had to go. If that
   * cannot help, it throws and removes nothing.
   */
  async makeRoom(turn: ChatMessage[], ending: Ending, room: number, signal: AbortSignal): Promise<boolean> {
    const turns = this.#turns;
    // What is left must be evaluated again, so half of the turns go at a time.
    for (let kept = turns.length; ; kept >>= 1) {
      const before = [...this.#initial, ...turns.slice(turns.length - kept).flat()];
      const needed = room + (await this.#count([...before, ...turn], ending, signal));
      if (needed <= this.window) {
        if (kept === turns.length) return false;
        [this.usage, this.#turns] = [await this.#count(before, "none", signal), turns.slice(turns.length - kept)];
        return true;
      }
      if (kept > 0) continue;
      const requested = this.usage + (await this.measure(turn, signal));
      throw quotaExceeded("the conversation", requested > this.window ? requested : needed, this.window);
    }
  }

  /** Removes the older half of the turns, whatever their size. Returns whether there were any. */
  async halve(signal: AbortSignal): Promise<boolean> {
    if (this.#turns.length === 0) return false;
    const kept = this.#turns.slice(Math.ceil(this.#turns.length / 2));
    [this.usage, this.#turns] = [await this.#count([...this.#initial, ...kept.flat()], "none", signal), kept];
    return true;
  }

  async add(turn: ChatMessage[], signal: AbortSignal, isInitial = false): Promise<void> {
    const usage = await this.#count([...this.messages, ...turn], "none", signal);
    signal.throwIfAborted();
    const lasting = isInitial ? turn.length : Number(turn[0].role === "system");
    this.#initial = [...this.#initial, ...turn.slice(0, lasting)];
    if (lasting < turn.length) this.#turns.push(turn.slice(lasting));
    // The marks that close a reply need not have fitted.
    this.usage = Math.min(usage, this.window);
  }

  async #count(messages: ChatMessage[], ending: Ending, signal: AbortSignal): Promise<number> {
    if (messages.length === 0) return 0;
    const options = { tools: this.tools, ending, variables: NO_REASONING };
    let { length: count } = await this.model.tokenizeChat(messages, options).catch((error: unknown) => {
      if (!wantsUser(messages, error)) throw error;
      return this.model.tokenizeChat([...messages, { role: "user", content: "" }], options);
    });
    for (const part of messages.flatMap(({ content }) => (typeof content === "string" ? [] : (content ?? [])))) {
      if (part.type === "image") count += (await this.#lengthOf(part.image, signal)) - 1;
    }
    signal.throwIfAborted();
    return count;
  }

  /** The model keeps what it has encoded, so this work is not lost. */
  async #lengthOf(image: ImageInput, signal: AbortSignal): Promise<number> {
    const length = this.#pictureLengths.get(image) ?? (await this.model.encodeImage(image, { signal })).length;
    this.#pictureLengths.set(image, length);
    return length;
  }
}
