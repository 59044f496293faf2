// The chat page's state, and all that a visitor can do to it. The views only draw this and call its methods.

import { batch, computed, effect, signal } from "@preact/signals";
import { Activity } from "../shared/activity.js";
import { MODELS_WITH_PICTURES } from "../shared/catalog.js";
import { withEntry } from "../shared/maps.js";
import { ModelPicker } from "../shared/model-picker.js";
import { type Notice, Problem } from "../shared/notice.js";
import { askForPersistence } from "../shared/persistence.js";
import { type Attachment, Attachments } from "./attachments.js";
import {
  type Answer,
  blankAnswer,
  ID_PATTERN,
  isBlank,
  newId,
  pathTo,
  type Picture,
  picturesOf,
  shownBranch,
  type ShownTurn,
  type Turn,
  withExchange,
  withShown,
} from "./conversation.js";
import { Dictation } from "./dictation.js";
import { chatMessagesOf, type Prompt } from "./generation.js";
import { History } from "./history.js";
import { Preferences } from "./preferences.js";
import { Reply } from "./reply.js";
import { requestFieldsOf, settingsIn } from "./settings.js";
import { exportChats, importChats } from "./transfer.js";

/** So many alternatives are recorded with each token's probability. */
const ALTERNATIVES = 5;

/** A question that is being edited. Nothing is changed until it is sent to a model. */
export interface Edit {
  conversation: string;
  question: string;
  text: string;
  pictures: readonly (Picture | Attachment)[];
  /** It was sent while there was no model, and goes on once there is one. Until then it can be cancelled. */
  waits: boolean;
}

/** Why a conversation's latest reply failed. */
export interface Failure {
  question: string;
  error: unknown;
}

const idInAddress = (): string => ID_PATTERN.exec(location.hash.slice(1))?.[0] ?? "";
const addressOf = (id: string): string => (id ? `#${id}` : location.pathname + location.search);
const editKey = (conversation: string, question: string): string => `${conversation} ${question}`;

export class Chat {
  readonly history = new History();
  readonly preferences = new Preferences();
  readonly picker = new ModelPicker(undefined, MODELS_WITH_PICTURES);
  /** Exports, imports and deletions. */
  readonly filing = new Activity();

  /** The id of the open conversation, which the fragment of the page's address holds too. */
  readonly openId = signal(idInAddress());
  readonly draft = signal("");
  readonly attachments = new Attachments();
  readonly dictation = new Dictation((text) => (this.draft.value = this.draft.value.replace(/\S$/, "$& ") + text));
  readonly recordsProbabilities = signal(false);
  /** The ids of the answers whose token probabilities are shown in place of their text. */
  readonly showsProbabilities = signal<ReadonlyMap<string, true>>(new Map());
  readonly showsSettings = signal(false);
  readonly showsCamera = signal(false);
  /** On a narrow screen the list of conversations takes the open one's place, for as long as this is set. */
  readonly showsList = signal(false);
  readonly remark = signal<Notice>();

  /** The replies under way and the failures, each under its conversation's id. */
  readonly replies = signal<ReadonlyMap<string, Reply>>(new Map());
  readonly #failures = signal<ReadonlyMap<string, Failure>>(new Map());
  readonly #edits = signal<ReadonlyMap<string, Edit>>(new Map());
  /** The question whose editor was last used. It stays in view, even if another tab chooses another branch. */
  readonly #pinned = signal<string>();

  readonly conversation = computed(() => this.history.conversations.value.get(this.openId.value));
  readonly reply = computed(() => this.replies.value.get(this.openId.value));
  readonly failure = computed(() => this.#failures.value.get(this.openId.value));

  /** The messages in view. A further answer is not stored before its first word, and until then it is added here. */
  readonly branch = computed((): ShownTurn[] => {
    const [conversation, blank] = [this.conversation.value, this.reply.value?.blank];
    if (!conversation) return [];
    const pinned = this.#pinned.value;
    const branch = shownBranch(pinned ? withShown(conversation, pinned) : conversation);
    if (!blank || conversation.turns.some(({ id }) => id === blank.id)) return branch;
    const question = branch.findIndex(({ turn }) => turn.id === blank.parent);
    return question < 0 ? branch : [...branch.slice(0, question + 1), { turn: blank, versions: [blank] }];
  });

  /** How many of the first messages in view the model did not see when it wrote the latest answer. */
  readonly unseenCount = computed(() => {
    const answers = this.branch.value.flatMap(({ turn }) => (turn.role === "assistant" && !isBlank(turn) ? turn : []));
    const { messages = 0, contextSize = 0 } = answers.at(-1)?.unseen ?? {};
    // What a larger context leaves out is known only with the next answer.
    return (this.picker.loaded.value?.model.runtime.contextSize ?? 0) > contextSize ? 0 : messages;
  });

  constructor() {
    addEventListener("hashchange", () => this.#show(idInAddress()));
    effect(() => {
      for (const [id, reply] of this.replies.value) if (this.history.wasDeleted(id)) reply.stop();
    });
    this.picker.onChange((loaded) => {
      for (const reply of this.replies.value.values()) if (reply.hasModel) reply.stop();
      for (const edit of this.#edits.value.values()) if (loaded && edit.waits) this.sendEdit(edit);
    });
  }

  /** Without an id, this opens a new conversation. */
  open(id = ""): void {
    if (id !== this.openId.value) window.history.pushState(null, "", addressOf(id));
    this.#show(id);
  }

  /** Sends a message in the open conversation. It is stored at once, even if its reply has to wait for a model. */
  send(content: string): void {
    const { list, activity } = this.attachments;
    if ((content.trim() === "" && list.value.length === 0) || this.reply.value || activity.busy.value) return;
    // An address may name a conversation that has not been read yet, or one that is gone.
    const isKnown = this.conversation.value || (this.history.isLoading.value && this.openId.value);
    batch(() => {
      if (!isKnown) this.#replaceOpen(newId());
      if (this.draft.value === content) this.draft.value = "";
      this.#ask(this.openId.value, content, this.attachments.take());
    });
  }

  regenerate(question: string, conversation = this.openId.value): void {
    this.#pinned.value = undefined;
    void this.#answer(conversation, blankAnswer(question));
  }

  stop(): void {
    this.reply.value?.stop();
  }

  showVersion({ id }: Turn): void {
    this.#pinned.value = undefined;
    void this.history.change(this.openId.value, (stored) => withShown(stored, id));
  }

  editOf(question: Turn): Edit | undefined {
    return this.#edits.value.get(editKey(this.openId.value, question.id));
  }

  /** Opens a question's editor, or changes what is in it. */
  edit(question: Turn, change: Partial<Pick<Edit, "text" | "pictures">> = {}): void {
    const { text, pictures } = this.editOf(question) ?? { text: question.content, pictures: picturesOf(question) };
    this.#pinned.value = question.id;
    this.#setEdit({ conversation: this.openId.value, question: question.id, text, pictures, ...change, waits: false });
  }

  cancelEdit({ conversation, question }: Edit): void {
    if (this.#pinned.value === question) this.#pinned.value = undefined;
    this.#edits.value = withEntry(this.#edits.value, editKey(conversation, question));
  }

  sendEdit(edit: Edit): void {
    if (edit.text.trim() === "" && edit.pictures.length === 0) return;
    if (!this.picker.loaded.value) {
      this.#setEdit({ ...edit, waits: true });
      return this.picker.requireModel();
    }
    batch(() => {
      this.cancelEdit(edit);
      this.#ask(edit.conversation, edit.text, edit.pictures, edit.question);
    });
  }

  toggleProbabilities({ id }: Turn, shown = !this.showsProbabilities.value.has(id)): void {
    this.showsProbabilities.value = withEntry(this.showsProbabilities.value, id, shown || undefined);
  }

  dismissFailure(conversation = this.openId.value): void {
    this.#failures.value = withEntry(this.#failures.value, conversation);
  }

  delete(id: string): Promise<void> {
    return this.filing.enqueue("Deleting…", async () => {
      await this.history.delete(id).catch((cause: unknown) => {
        const steps = [{ label: "Try again", take: () => this.delete(id) }];
        throw new Problem("The browser could not delete that chat.", { cause, steps });
      });
      if (id === this.openId.value) this.#replaceOpen("");
    });
  }

  export(): Promise<void> {
    return this.filing.enqueue("Exporting…", () => exportChats(this.history));
  }

  import(file: File): Promise<void> {
    this.showsList.value = true;
    return this.filing.enqueue("Importing…", () => importChats(this.history, file));
  }

  #show(id: string): void {
    batch(() => {
      this.openId.value = id;
      this.showsList.value = false;
      this.remark.value = undefined;
    });
  }

  /** Unlike `open`, this leaves no step for the browser's Back button. */
  #replaceOpen(id: string): void {
    window.history.replaceState(null, "", addressOf(id));
    this.openId.value = id;
  }

  #setEdit(edit: Edit): void {
    this.#edits.value = withEntry(this.#edits.value, editKey(edit.conversation, edit.question), edit);
  }

  /** Adds a question, at the end of a conversation or as a version of the one that it `edits`, and has it answered. */
  #ask(conversation: string, content: string, given: readonly (Picture | Attachment)[], edits?: string): void {
    this.#pinned.value = undefined;
    const [pictures, attached] = [given.map(({ id, name }) => ({ id, name })), given.filter((one) => "file" in one)];
    const exchange = { content, pictures, answer: blankAnswer(newId()), edits, time: Date.now() };
    const files = new Map(attached.map(({ id, file }) => [id, file]));
    const stored = this.history.changeWith(files, conversation, (current) => withExchange(current, exchange));
    askForPersistence();
    void this.#answer(conversation, exchange.answer, stored);
    void stored.then(() => this.history.wasDeleted(conversation) && this.#giveBack(content, attached));
  }

  #giveBack(content: string, attached: Attachment[]): void {
    this.attachments.putBack(attached);
    this.draft.value = [content, this.draft.value].filter(Boolean).join("\n\n");
    this.remark.value = { text: "That chat has been deleted, so your message was not sent. It is back in the field." };
  }

  /** Fills in a blank answer, once its question is `stored` and there is a model. Never rejects. */
  async #answer(conversation: string, blank: Turn<Answer>, stored?: Promise<void>): Promise<void> {
    const reply = new Reply(this.history, conversation, blank);
    batch(() => {
      this.replies.value.get(conversation)?.stop();
      this.replies.value = withEntry(this.replies.value, conversation, reply);
      this.remark.value = undefined;
      this.dismissFailure(conversation);
      this.picker.requireModel();
    });
    await stored;
    const failure = await this.#write(reply);
    batch(() => {
      if (reply.answer.value.tokens) this.toggleProbabilities(blank, true);
      if (this.replies.value.get(conversation) !== reply) return;
      this.replies.value = withEntry(this.replies.value, conversation);
      this.#failures.value = withEntry(this.#failures.value, conversation, failure);
    });
  }

  async #write(reply: Reply): Promise<Failure | undefined> {
    try {
      await reply.write(await this.picker.whenLoaded(reply.signal), await this.#promptFor(reply));
    } catch (error) {
      return reply.signal.aborted ? undefined : { question: reply.blank.parent, error };
    }
  }

  #attachmentsOf(conversation: string, turn: Turn): Promise<Attachment[]> {
    const withFile = async (picture: Picture) => {
      const file = await this.history.fileOf(conversation, picture.id);
      if (!file)
        throw new Problem(`The picture “${picture.name}” is no longer stored. Edit its message to take it out.`, {
          steps: [],
        });
      return { ...picture, file };
    };
    return Promise.all(picturesOf(turn).map(withFile));
  }

  async #promptFor({ conversation, blank }: Reply): Promise<Prompt> {
    const settings = settingsIn(this.preferences);
    const probabilities = this.recordsProbabilities.value && { logprobs: true, top_logprobs: ALTERNATIVES };
    const path = pathTo(this.history.conversations.value.get(conversation)!, blank.parent);
    const pictures = await Promise.all(path.map((turn) => this.#attachmentsOf(conversation, turn)));
    return {
      messages: chatMessagesOf(settings.system, path, pictures),
      fields: { ...requestFieldsOf(settings), ...probabilities },
    };
  }
}
