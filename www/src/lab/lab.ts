// The lab page's state, and all that a visitor can do to it. The views only draw this and call its methods.

import { batch, computed, signal } from "@preact/signals";
import { Activity } from "../shared/activity.js";
import { download, readText } from "../shared/files.js";
import { count, startOf } from "../shared/format.js";
import { withEntry } from "../shared/maps.js";
import { ModelPicker } from "../shared/model-picker.js";
import { codeOf, errorNotice, messageOf, type Notice, noticeOf, Problem } from "../shared/notice.js";
import { numberIn, type NumberSpec } from "../shared/number-field.js";
import { fileOf, isFinished, type Result, type Windows } from "./results.js";
import { type Run, RUNS } from "./runs.js";

const MAX_TEXT_BYTES = 50e6;
/** A result quotes so many characters of its text's start. */
const QUOTED_CHARACTERS = 60;

export const FIELDS = {
  window: { label: "Window", min: 3, max: 1 << 20, placeholder: "512" },
  stride: { label: "Stride", min: 1, max: 1 << 20, placeholder: "none" },
  chunks: { label: "Chunks", min: 1, max: 1 << 30, placeholder: "all" },
} satisfies Record<keyof Windows, NumberSpec>;

export class Lab {
  readonly modelPicker = new ModelPicker(() => this.#mayEndRun());
  readonly baselinePicker = new ModelPicker(() => this.#mayEndRun());
  readonly text = signal("");
  readonly fields = signal<Partial<Record<keyof Windows, string>>>({});
  readonly running = new Activity();
  readonly reading = new Activity();
  /** The results by their numbers, oldest first. One stays until the visitor removes it. */
  readonly results = signal<ReadonlyMap<number, Result>>(new Map());
  readonly #saved = new WeakSet<Result>();
  readonly #opened = signal<{ name: string; text: string }>();
  readonly #lastNumber = signal(0);

  /** The text's name: that of its file, for as long as it is unchanged. */
  readonly textName = computed(() => {
    const opened = this.#opened.value;
    return opened?.text === this.text.value ? opened.name : "typed text";
  });

  /** A model that is on its way would end the run as it arrived, and so none starts meanwhile. */
  readonly canRun = computed(() => {
    const activities = [this.running, this.reading, this.modelPicker.activity, this.baselinePicker.activity];
    return !!this.modelPicker.loaded.value && !activities.some(({ busy }) => busy.value);
  });

  constructor() {
    for (const picker of [this.modelPicker, this.baselinePicker]) picker.onChange(() => this.running.cancel());
  }

  /** The number that the result of the present run has, if there is such a run. */
  get runningNumber(): number | undefined {
    return this.running.busy.value ? this.#lastNumber.value : undefined;
  }

  /** What leaving the page would cost, if anything. */
  get loss(): string | undefined {
    if (this.running.busy.value) return "A run is under way, and will be lost.";
    const unsaved = [...this.results.value.values()].filter((result) => this.#isUnsaved(result));
    return unsaved.length > 0
      ? `${count(unsaved.length, "result")} that you have not downloaded will be lost.`
      : undefined;
  }

  openText(file: File): Promise<void> {
    return this.reading.run(`Reading ${file.name}…`, async ({ signal }) => {
      // Line ends become LF, as they do in a text that is pasted.
      const text = (await readText(file, MAX_TEXT_BYTES)).replace(/\r\n?/g, "\n");
      signal.throwIfAborted();
      batch(() => {
        this.#opened.value = { name: file.name, text };
        this.text.value = text;
      });
    });
  }

  /** Opens the dialog instead if there is no model yet. */
  start(kind: Result["kind"]): void {
    if (!this.modelPicker.loaded.value) return this.modelPicker.requireModel();
    if (!this.canRun.value) return;
    this.#lastNumber.value++;
    void this.running.run(RUNS[kind].label, async (job) => {
      const run = this.#prepare(kind);
      try {
        await RUNS[kind].work(run, job);
      } catch (error) {
        if (job.signal.aborted) return { text: "The run was stopped. What it had measured stays." };
        return this.#explain(error, run);
      }
    });
  }

  save(result: Result): void {
    const file = fileOf(result);
    download(file.name, file);
    this.#saved.add(result);
  }

  remove(number: number): void {
    const result = this.results.value.get(number)!;
    if (this.#isUnsaved(result) && !confirm("Remove this result? You have not downloaded it.")) return;
    this.results.value = withEntry(this.results.value, number);
  }

  /** An importance matrix takes neither a baseline nor a stride. */
  #prepare(kind: Result["kind"]): Run {
    const [loaded, text, fields] = [this.modelPicker.loaded.value!, this.text.value, this.fields.value];
    const baseline = kind === "perplexity" ? this.baselinePicker.loaded.value : undefined;
    const window = numberIn(FIELDS.window, fields.window || FIELDS.window.placeholder)!;
    const stride = kind === "perplexity" ? numberIn({ ...FIELDS.stride, max: window - 1 }, fields.stride) : undefined;
    const windows = { window, stride, chunks: numberIn(FIELDS.chunks, fields.chunks) };
    if (text.trim() === "") throw new Problem("There is no text yet. Paste one, or open a text file.");

    const about = { name: this.textName.value, characters: text.length, start: startOf(text, QUOTED_CHARACTERS) };
    const subject = { model: loaded.label, baseline: baseline?.label, text: about, ...windows };
    const number = this.#lastNumber.value;
    const show = (result: Result) => void (this.results.value = withEntry(this.results.value, number, result));
    return { model: loaded.model, baseline: baseline?.model, text, subject, show };
  }

  async #explain(cause: unknown, { model, text, subject: { window } }: Run): Promise<Notice> {
    const useWindow = (size: number) => ({
      label: `Use a window of ${size}`,
      take: () => {
        this.fields.value = { ...this.fields.value, window: String(size) };
        this.running.notice.value = undefined;
      },
    });
    if (codeOf(cause) === "context-full") {
      const steps = [useWindow(model.info.trainedContextSize)];
      return errorNotice("The window is longer than this model can read.", cause, steps);
    }
    if (codeOf(cause) !== "invalid-argument") return this.modelPicker.explain(cause);

    // The package does not count a final line break.
    const { length } = await model.tokenize(text.replace(/\n$/, ""));
    if (length < window) {
      const steps = length >= FIELDS.window.min ? [useWindow(length)] : [];
      const fault = `The text has ${count(length, "token")}, which is less than one window of ${window}.`;
      return errorNotice(`${fault} Use a longer text, or a smaller window.`, cause, steps);
    }
    if (!messageOf(cause).includes("baseline")) return noticeOf(cause);
    const steps = [{ label: "Choose another baseline", take: () => this.baselinePicker.choose() }];
    return errorNotice("The baseline has another vocabulary, so the two cannot be compared.", cause, steps);
  }

  #isUnsaved(result: Result): boolean {
    return isFinished(result) && !this.#saved.has(result);
  }

  #mayEndRun(): boolean {
    return !this.running.busy.value || confirm("A run is under way, and a change of model ends it. Go on?");
  }
}
