// The search page's state, and all that a visitor can do to it. The views only draw this and call its methods.

import { signal } from "@preact/signals";
import { Activity, type JobControls } from "../shared/activity.js";
import { EMBEDDERS, RERANKERS } from "../shared/catalog.js";
import { readText } from "../shared/files.js";
import { count } from "../shared/format.js";
import { withEntry } from "../shared/maps.js";
import { ModelPicker } from "../shared/model-picker.js";
import { codeOf, errorNotice, messageOf, type Notice, Problem } from "../shared/notice.js";
import { best, type EmbeddedPassage, embedPassages, type Hit, nearest } from "./ranking.js";

const MAX_FILE_BYTES = 10e6;
/** A notice names so many of the files that could not be read. */
const NAMED_FAILURES = 3;

export interface TextFile {
  text: string;
  /** They are absent until the present embedder has read the text. */
  passages?: EmbeddedPassage[];
}

export class Search {
  readonly embedderPicker = new ModelPicker(undefined, EMBEDDERS);
  readonly rerankerPicker = new ModelPicker(undefined, RERANKERS);
  /** The files by their paths. */
  readonly files = signal<ReadonlyMap<string, TextFile>>(new Map());
  readonly query = signal("");
  readonly answer = signal<{ query: string; hits: Hit[] }>();
  readonly reading = new Activity();
  /** Embeds the files, and searches them. */
  readonly working = new Activity();
  /** The query that was asked last. It is asked again when the files or a model change. */
  #asked = "";

  constructor() {
    this.embedderPicker.onChange(() => {
      this.files.value = new Map([...this.files.value].map(([name, { text }]) => [name, { text }]));
      this.#update();
    });
    this.rerankerPicker.onChange(() => this.#update());
  }

  /** A file takes the place of an earlier one with its path. One that is no text does not keep the others out. */
  add(files: File[]): Promise<void> {
    return this.reading.enqueue(`Reading ${count(files.length, "file")}…`, async ({ signal }) => {
      const [texts, failures] = [new Map<string, TextFile>(), [] as string[]];
      for (const file of files) {
        try {
          const text = (await readText(file, MAX_FILE_BYTES)).replace(/\r\n?/g, "\n");
          if (text.trim() === "") throw new Problem(`“${file.name}” is empty.`);
          texts.set(file.webkitRelativePath || file.name, { text });
        } catch (error) {
          failures.push(messageOf(error));
        }
        signal.throwIfAborted();
      }
      this.files.value = new Map([...this.files.value, ...texts]);
      if (texts.size > 0) this.#update();
      const others = failures.splice(NAMED_FAILURES).length;
      if (others > 0) failures.push(`${count(others, "more file")} could not be read.`);
      return failures.length > 0 ? errorNotice(failures.join(" ")) : undefined;
    });
  }

  remove(name: string): void {
    this.files.value = withEntry(this.files.value, name);
    this.#update();
  }

  /** Opens the dialog too if there is no embedder yet. The search starts once there is one. */
  submit(): void {
    this.#asked = this.query.value.trim();
    if (this.files.value.size === 0) {
      this.working.notice.value = errorNotice("There is nothing to search yet. Add a text file.");
      return;
    }
    this.embedderPicker.requireModel();
    this.#update();
  }

  #update(): void {
    this.answer.value = undefined;
    this.working.cancel();
    if (!this.embedderPicker.loaded.value) return;
    void this.working.enqueue(this.#asked ? "Searching…" : "Preparing the files…", (job) => this.#work(job));
  }

  /** No search leaves a file out, so it first embeds those that lack their vectors. */
  async #work(job: JobControls): Promise<Notice | void> {
    const [query, { model }] = [this.#asked, this.embedderPicker.loaded.value!];
    let blamed = this.embedderPicker;
    try {
      for (const [name, { text }] of [...this.files.value].filter(([, { passages }]) => !passages)) {
        const passages = await embedPassages(model, name, text, job);
        job.signal.throwIfAborted();
        this.files.value = withEntry(this.files.value, name, { text, passages });
      }
      const passages = [...this.files.value.values()].flatMap(({ passages = [] }) => passages);
      if (query === "" || passages.length === 0) return;
      const candidates = await nearest(model, query, passages, job);
      blamed = this.rerankerPicker;
      const hits = await best(blamed.loaded.value?.model, query, candidates, job);
      job.signal.throwIfAborted();
      this.answer.value = { query, hits };
    } catch (error) {
      if (job.signal.aborted) return;
      if (codeOf(error) !== "unsupported") return blamed.explain(error);
      const role = blamed === this.embedderPicker ? "an embedder" : "a reranker";
      const steps = [{ label: "Choose another model", take: () => blamed.choose() }];
      return errorNotice(`${blamed.loaded.value?.label} cannot serve as ${role}.`, error, steps);
    }
  }
}
