import { find } from "../shared/dom.js";
import { AnswerView } from "./answer-view.js";
import type { Answer, Message } from "./history.js";
import { questionView } from "./question-view.js";

/** Within this many pixels of the end, the view follows the reply. Further up, the reader is left in peace. */
const FOLLOW_DISTANCE = 32;

export interface TranscriptActions {
  edit: (index: number, text: string) => void;
  regenerate: () => void;
}

export class Transcript {
  readonly #root = find("#transcript");
  readonly #scroller = find("#scroller");
  readonly #actions: TranscriptActions;
  readonly #views = new WeakMap<Message, HTMLElement>();
  #writing?: AnswerView;
  #frame = 0;

  constructor(actions: TranscriptActions) {
    this.#actions = actions;
  }

  /** Shows these messages, and after them the answer that is being written, if any. */
  show(messages: Message[], writing?: Answer): void {
    this.#writing = writing && new AnswerView(writing);
    this.#writing?.update();
    if (writing) this.#views.set(writing, this.#writing!.root);
    const all = writing ? [...messages, writing] : messages;
    const views = all.map((message, index) => this.#viewOf(message, index));
    // Those that stay are not put in again, or a screen reader would read them out again.
    const kept = views.findIndex((view, index) => view !== this.#root.children[index]);
    for (const view of [...this.#root.children].slice(kept < 0 ? views.length : kept)) view.remove();
    this.#root.append(...views.slice(this.#root.children.length));
    this.#root.setAttribute("aria-busy", String(!!writing));
    find("#welcome").hidden = views.length > 0;
    this.#scroller.scrollTop = views.length > 0 ? this.#scroller.scrollHeight : 0;
  }

  /** The answer has grown. It is drawn once a frame, however fast it comes. */
  update(): void {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#following(() => this.#writing?.update());
    });
  }

  /** Says what the answer is waiting for, until it has text. */
  showWait(status: string): void {
    this.#writing?.showWait(status);
  }

  finish(): void {
    this.#following(() => {
      this.#writing?.finish(this.#actions.regenerate);
      this.#writing?.toggleProbabilities();
    });
    this.#writing = undefined;
    this.#root.setAttribute("aria-busy", "false");
  }

  editLast(): void {
    [...this.#root.querySelectorAll<HTMLElement>(".edit")].at(-1)?.click();
  }

  #viewOf(message: Message, index: number): HTMLElement {
    let view = this.#views.get(message);
    if (view) return view;
    if (message.role === "user") {
      view = questionView(message, (text) => this.#actions.edit(index, text));
    } else {
      const answer = new AnswerView(message);
      answer.finish(this.#actions.regenerate);
      view = answer.root;
    }
    this.#views.set(message, view);
    return view;
  }

  #following(change: () => void): void {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    change();
    if (scrollHeight - scrollTop - clientHeight < FOLLOW_DISTANCE)
      this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }
}
