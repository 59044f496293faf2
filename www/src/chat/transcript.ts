import { find } from "../shared/dom.js";
import { AnswerView } from "./answer-view.js";
import type { Answer, Message } from "./history.js";
import { questionView } from "./question-view.js";

/** Drawing a reply takes at most this share of the time, since the model wants the same cores. */
const DRAWING_SHARE = 0.05;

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
  #drawPending = false;
  #nextDraw = 0;
  /** Whether the view keeps to the end. A reader who scrolls up is left in peace. */
  #following = true;

  constructor(actions: TranscriptActions) {
    this.#actions = actions;
    let lastTop = 0;
    this.#scroller.onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      if (scrollHeight - scrollTop - clientHeight < 2) this.#following = true;
      else if (scrollTop < lastTop) this.#following = false;
      lastTop = scrollTop;
    };
    new ResizeObserver(() => this.#follow()).observe(this.#scroller);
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
    this.#scroller.scrollTop = 0;
    this.#following = true;
    this.#follow();
  }

  /** The answer has grown. */
  update(): void {
    if (this.#drawPending) return;
    this.#drawPending = true;
    const draw = () => {
      const start = performance.now();
      this.#drawPending = false;
      this.#writing?.update();
      this.#follow();
      this.#nextDraw = start + Math.min(500, (performance.now() - start) / DRAWING_SHARE);
    };
    setTimeout(() => requestAnimationFrame(draw), this.#nextDraw - performance.now());
  }

  /** Says what the answer is waiting for, until it has text. */
  showWait(status: string): void {
    this.#writing?.showWait(status);
  }

  finish(): void {
    this.#writing?.finish(this.#actions.regenerate);
    this.#writing?.toggleProbabilities();
    this.#follow();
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

  #follow(): void {
    if (this.#following && this.#root.hasChildNodes()) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }
}
