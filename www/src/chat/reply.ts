// A reply that this tab has been asked for. It belongs to its conversation and its question, whichever chat is open.

import { type Signal, signal } from "@preact/signals";
import { percent, stopwatch } from "../shared/format.js";
import type { LoadedModel } from "../shared/model-picker.js";
import { type Answer, isBlank, type Turn, withAnswer } from "./conversation.js";
import { generate, type Prompt } from "./generation.js";
import type { History } from "./history.js";
import { Throttle } from "./throttle.js";

/** About this much of a reply is lost if the tab closes. */
const SAVE_SECONDS = 1;
/** Drawing a reply takes at most this share of the time, since the model wants the same cores. */
const DRAWING_SHARE = 0.05;
const DRAWING_PAUSE_SECONDS = { least: 1 / 60, most: 0.5 };

export class Reply {
  /** The answer as it was last drawn. */
  readonly answer: Signal<Turn<Answer>>;
  /** Whether a model has begun on it. Until then it waits for one. */
  hasModel = false;
  /** How far the model has read the conversation, until the first word comes. */
  readonly reading = signal("");
  readonly #stopper = new AbortController();
  readonly #askedAt = Date.now();

  constructor(
    private readonly history: History,
    readonly conversation: string,
    /** The answer before its first word. Its parent is the question. */
    readonly blank: Turn<Answer>,
  ) {
    this.answer = signal(blank);
  }

  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  stop(): void {
    this.#stopper.abort();
  }

  /** Has the model write the answer, and stores it as it grows. Whatever was written stays, however this ends. */
  async write({ model, label }: LoadedModel, prompt: Prompt): Promise<void> {
    this.hasModel = true;
    const growing: Turn<Answer> = { ...this.blank, model: label };
    const snapshot = () => ({ ...growing, ...(growing.tokens && { tokens: [...growing.tokens] }) });
    const stream = generate(growing, model, prompt, {
      signal: this.signal,
      onProgress: ({ stage, done, total }) => {
        const doing = stage === "encode" ? "Looking" : "Reading";
        this.reading.value = done < total ? `${doing}, ${percent(done / total, 0)}` : "";
      },
    });

    const saving = new Throttle(() => this.#save(snapshot()).then(() => SAVE_SECONDS));
    const drawing = new Throttle(() => this.#draw(snapshot()));
    try {
      while (!(await stream.next()).done) {
        // Nothing is stored before the first word, or a reload would show a blank in place of an earlier version.
        if (isBlank(growing)) continue;
        saving.request();
        drawing.request();
      }
    } finally {
      saving.cancel();
      drawing.cancel();
      this.answer.value = growing;
      if (!isBlank(growing)) await this.#save(growing);
    }
  }

  #save(answer: Turn<Answer>): Promise<void> {
    return this.history.change(this.conversation, (stored) => withAnswer(stored, answer, this.#askedAt), answer.id);
  }

  /** Gives the seconds that should pass until the next drawing. */
  async #draw(answer: Turn<Answer>): Promise<number> {
    const elapsed = stopwatch();
    this.answer.value = answer;
    // Preact draws in a microtask, which it has just queued.
    await Promise.resolve();
    return Math.min(DRAWING_PAUSE_SECONDS.most, Math.max(DRAWING_PAUSE_SECONDS.least, elapsed() / DRAWING_SHARE));
  }
}
