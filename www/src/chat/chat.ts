import { Activity, type Job } from "../shared/activity.js";
import { find } from "../shared/dom.js";
import { percent, stopwatch } from "../shared/format.js";
import type { LoadedModel } from "../shared/model-picker.js";
import { Composer } from "./composer.js";
import { type Answer, History, type Message, newConversation } from "./history.js";
import { writeReply } from "./reply.js";
import { currentSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

/** At most this much of a reply is lost if the tab closes. */
const SAVE_SECONDS = 1;

/** Runs `action` with the loaded model: at once, or when one has loaded. */
export type WithModel = (action: (loaded: LoadedModel) => void) => void;

/** The open conversation, whose id is the address's fragment, and all that can be done to it. */
export class Chat {
  readonly composer = new Composer({
    send: () => this.#withModel((loaded) => this.#send(loaded)),
    stop: () => this.stop(),
    editLast: () => this.#transcript.editLast(),
  });
  readonly #transcript = new Transcript({
    edit: (index, content) => this.#answerAgain((messages) => [...messages.slice(0, index), { role: "user", content }]),
    regenerate: () => this.#answerAgain((messages) => messages.slice(0, -1)),
  });
  readonly #history = new History({
    change: (elsewhere) => this.#onHistoryChange(elsewhere),
    failure: () => (find("#keeping").textContent = "This browser cannot store chats. They last until the tab closes."),
  });
  readonly #sidebar = new Sidebar((id) => this.#delete(id));
  readonly #activity = new Activity(find("#activity"));
  readonly #withModel: WithModel;
  #conversation = newConversation();

  constructor(withModel: WithModel) {
    this.#withModel = withModel;
    const openAddressed = () => this.#open(location.hash.slice(1));
    addEventListener("hashchange", openAddressed);
    void this.#history.loaded.then(() => (this.#activity.busy ? this.#list() : openAddressed()));
  }

  stop(): void {
    this.#activity.cancel();
  }

  startNew(): void {
    if (location.hash) history.pushState(null, "", location.pathname + location.search);
    this.#sidebar.open = false;
    this.#open("");
    this.composer.focus();
  }

  /** Like every change of conversation, this first stops the reply that is being written. */
  #open(id: string): void {
    void this.#activity.run(null, () => this.#show(this.#history.get(id)));
  }

  #show(conversation = newConversation()): void {
    this.#conversation = conversation;
    this.#transcript.show(conversation.messages);
    this.#list();
  }

  #list(): void {
    this.#sidebar.show(this.#history.newestFirst(), this.#conversation.id);
  }

  #onHistoryChange(elsewhere?: string): void {
    if (elsewhere === this.#conversation.id && !this.#activity.busy) this.#show(this.#history.get(elsewhere));
    else this.#list();
  }

  #delete(id: string): void {
    const remove = () => this.#history.save({ ...newConversation(), id });
    if (id !== this.#conversation.id) return void remove();
    history.replaceState(null, "", location.pathname + location.search);
    void this.#activity.run(null, () => (this.#show(), remove()));
  }

  #send(loaded: LoadedModel): void {
    const content = this.composer.text;
    if (content.trim() === "") return;
    this.composer.text = "";
    void this.#activity.run(null, (job) =>
      this.#answer(loaded, [...this.#conversation.messages, { role: "user", content }], job, () => {
        this.composer.text ||= content;
      }),
    );
  }

  /** `rewind` gives the messages that stay. */
  #answerAgain(rewind: (messages: Message[]) => Message[]): void {
    const { id } = this.#conversation;
    this.#withModel((loaded) => {
      if (id !== this.#conversation.id) return;
      void this.#activity.run(null, (job) => this.#answer(loaded, rewind(this.#conversation.messages), job));
    });
  }

  /** An answer that is cut short stays. One that never began leaves the conversation as it was, and calls `undo`. */
  async #answer({ model, label }: LoadedModel, earlier: Message[], { signal }: Job, undo?: () => void): Promise<void> {
    const conversation = this.#conversation;
    const before = conversation.messages;
    const answer: Answer = { role: "assistant", content: "", model: label };
    conversation.messages = [...earlier, answer];
    history.replaceState(null, "", `#${conversation.id}`);
    this.#transcript.show(earlier, answer);
    this.composer.replying = true;
    this.composer.focus();
    void this.#history.save(conversation);

    const onProgress: Job["onProgress"] = ({ done, total }) =>
      this.#transcript.showWait(done < total ? `Reading, ${percent(done / total, 0)}` : "");
    const reply = writeReply(answer, { model, earlier, settings: currentSettings() }, { signal, onProgress });
    try {
      for (let unsaved = stopwatch(); !(await reply.next()).done;) {
        this.#transcript.update();
        if (unsaved() < SAVE_SECONDS) continue;
        void this.#history.save(conversation);
        unsaved = stopwatch();
      }
    } finally {
      this.#transcript.finish();
      this.composer.replying = false;
      if (!answer.content && !answer.reasoning && !answer.end) {
        conversation.messages = before;
        this.#transcript.show(before);
        undo?.();
      }
      await this.#history.save(conversation);
    }
  }
}
