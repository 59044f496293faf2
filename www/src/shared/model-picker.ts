// The model that a page uses, and the loading of another.

import { batch, signal } from "@preact/signals";
import { inspectModel, loadModel, type LoadOptions, type Model, type ModelInfo } from "weft-llm";
import { Activity, type JobControls } from "./activity.js";
import { CHAT_MODELS, TRANSCRIBERS } from "./catalog.js";
import { describeModel, fitProblem } from "./fit.js";
import { stopwatch } from "./format.js";
import { findGpuAdapter } from "./gpu.js";
import { cancelNotice, failureNotice, type LoadAttempt, mayBlameOptions, storageNotice } from "./load-notices.js";
import { loadOptionsOf, type OptionFields } from "./load-options.js";
import { codeOf, endsModel, type Notice, noticeOf, Problem, type Step } from "./notice.js";
import { askForPersistence } from "./persistence.js";
import { labelOf, nameOf, type Source } from "./source.js";
import { isWhole, storedModels } from "./stored-models.js";

export interface LoadedModel {
  model: Model;
  source: Source;
  options: OptionFields;
  label: string;
  loadSeconds: number;
  downloaded: boolean;
}

/** The site's host says in config.json where the hub is. */
async function hubUrl(signal: AbortSignal, retry: Step): Promise<string> {
  try {
    const config = (await (await fetch("config.json", { signal })).json()) as { hubUrl: string };
    return new URL(config.hubUrl, document.baseURI).href;
  } catch (cause) {
    throw new Problem("This site cannot be reached. Check your connection.", { cause, steps: [retry] });
  }
}

/** The picker owns the loaded model, which stays in use until another has loaded. */
export class ModelPicker {
  readonly loaded = signal<LoadedModel>();
  /** The options for the next load. */
  readonly options = signal<OptionFields>({});
  /** An address may hold credentials, so it stays in its field only for as long as it may need correcting. */
  readonly address = signal("");
  /** Whether the dialog is open, and whether the options in it are unfolded. */
  readonly choosing = signal(false);
  readonly showsOptions = signal(false);
  readonly activity = new Activity();
  /** What is known of the model that is loading. */
  readonly facts = signal("");
  readonly #listeners: ((loaded: LoadedModel | undefined) => void)[] = [];
  readonly #chooseAnother: Step = { label: "Choose another model", take: () => this.choose() };

  /** `mayReplace` is asked before a visitor's step takes the loaded model away. */
  constructor(
    private readonly mayReplace: () => boolean = () => true,
    readonly recommended = CHAT_MODELS,
  ) {}

  /** A listener hears of a new model, or of none, before the old one is disposed of. So it can stop its work first. */
  onChange(listener: (loaded: LoadedModel | undefined) => void): void {
    this.#listeners.push(listener);
  }

  choose(): void {
    this.choosing.value = true;
    void storedModels.refresh();
    void findGpuAdapter();
  }

  /** Opens the dialog, unless a model is loaded or on its way. */
  requireModel(): void {
    if (!this.loaded.value && !this.activity.busy.value) this.choose();
  }

  /** Tells whether the model has loaded. `change` joins the options only then, so one that fails does not stick. */
  async load(source: Source, change: OptionFields = {}, { anyway = false } = {}): Promise<boolean> {
    if (!this.mayReplace()) return false;
    this.choosing.value = false;
    const attempt = this.#attempt(source, change);
    let loaded: LoadedModel | undefined;
    await this.activity.run(`Loading ${nameOf(source)}…`, async (job) => {
      try {
        const options = await this.#optionsFor(attempt, job.signal);
        // A stored model has been looked at before, so it starts at once, unless its context is to be another.
        const isKnown =
          typeof source === "string" && isWhole(storedModels.find(source)) && !attempt.options.contextSize;
        if (!isKnown && !anyway) this.facts.value = await this.#inspect(attempt, options, change);
        loaded = await this.#open(attempt, options, job);
      } catch (error) {
        return this.#explain(error, attempt, job.signal);
      } finally {
        this.facts.value = "";
      }
      this.#replace(loaded, change);
      await storedModels.refresh();
      return loaded.downloaded ? storageNotice(source as string) : undefined;
    });
    return !!loaded;
  }

  /** Says what a model is and what it takes, and offers to load it. */
  check(source: Source): Promise<void> {
    this.choosing.value = false;
    const attempt = this.#attempt(source, {});
    return this.activity.run(`Looking at ${nameOf(source)}…`, async ({ signal }) => {
      try {
        const facts = await this.#inspect(attempt, await this.#optionsFor(attempt, signal), {});
        const steps = [{ label: "Load it", take: () => this.load(source) }, this.#chooseAnother];
        return { text: `${nameOf(source)}: ${facts}.`, steps };
      } catch (error) {
        return signal.aborted ? undefined : failureNotice(error, attempt);
      }
    });
  }

  unload(): void {
    if (!this.mayReplace()) return;
    this.choosing.value = false;
    this.#replace(undefined);
  }

  /** Resolves once there is a model, or rejects with the signal's reason. */
  async whenLoaded(signal: AbortSignal): Promise<LoadedModel> {
    signal.throwIfAborted();
    let unsubscribe: () => void;
    return new Promise<LoadedModel>((resolve, reject) => {
      unsubscribe = this.loaded.subscribe((loaded) => loaded && resolve(loaded));
      signal.addEventListener("abort", () => reject(signal.reason as Error));
    }).finally(() => unsubscribe());
  }

  /** Explains why a call on the loaded model failed. `retry` makes that call again. */
  explain(error: unknown, retry?: () => void): Notice {
    const loaded = this.loaded.value;
    if (loaded && endsModel(error)) {
      const take = async () => (await this.load(loaded.source)) && retry?.();
      return noticeOf(error, [{ label: "Load it again", take }]);
    }
    const blamesModel = ["unsupported", "invalid-model", "out-of-memory"].includes(codeOf(error) ?? "");
    const steps = blamesModel ? [this.#chooseAnother] : [];
    return noticeOf(error, retry ? [...steps, { label: "Try again", take: retry }] : steps);
  }

  /** Unlike the other options this goes with the model, since it makes the load of one that cannot see fail. */
  #imagesFor(source: Source): string {
    const isProjector = ({ name, webkitRelativePath }: File) => !webkitRelativePath && /mmproj/i.test(name);
    if (source === this.loaded.value?.source && this.loaded.value.options.images) return "true";
    const sees =
      typeof source === "string"
        ? this.recommended.some((model) => model.sees && model.source === source)
        : source.some(isProjector);
    return sees ? "true" : "";
  }

  #attempt(source: Source, change: OptionFields): LoadAttempt {
    return {
      source,
      options: { ...this.options.value, images: this.#imagesFor(source), ...change },
      load: (other, further) => this.load(other, { ...change, ...further }),
      chooseAnother: this.#chooseAnother,
      dismiss: () => (this.activity.notice.value = undefined),
    };
  }

  async #optionsFor({ source, options, load }: LoadAttempt, signal: AbortSignal): Promise<LoadOptions> {
    const showOptions = () => ((this.showsOptions.value = true), this.choose());
    const checked = loadOptionsOf(options, [{ label: "Open the options", take: showOptions }]);
    const retry = { label: "Try again", take: () => load(source) };
    return { ...checked, hubUrl: typeof source === "string" ? await hubUrl(signal, retry) : undefined, signal };
  }

  /** A speech model is of no use where text is read, nor any other where speech is. */
  #kindProblem(source: Source, { kind }: ModelInfo): Problem | undefined {
    const hears = kind === "transcriber";
    if (hears === (this.recommended === TRANSCRIBERS)) return undefined;
    const fault = hears
      ? "only turns speech into text. It is for the microphone and the page “Transcribe”"
      : "is no speech model";
    return new Problem(`${nameOf(source)} ${fault}.`, { steps: [this.#chooseAnother] });
  }

  /** Describes a model, or throws a problem if it does not fit. */
  async #inspect(attempt: LoadAttempt, options: LoadOptions, change: OptionFields): Promise<string> {
    const found = await inspectModel(attempt.source, options);
    const problem =
      this.#kindProblem(attempt.source, found.info) ??
      (await fitProblem(found, attempt, () => this.load(attempt.source, change, { anyway: true })));
    if (problem) throw problem;
    return describeModel(found);
  }

  async #open(
    { source, options }: LoadAttempt,
    checked: LoadOptions,
    { onProgress }: JobControls,
  ): Promise<LoadedModel> {
    const elapsed = stopwatch();
    let downloaded = false;
    const model = await loadModel(source, {
      ...checked,
      onProgress(progress) {
        downloaded ||= progress.stage === "download";
        if (downloaded) askForPersistence();
        onProgress(progress);
      },
    });
    const problem = this.#kindProblem(source, model.info);
    if (problem) throw (await model.dispose(), problem);
    return { model, source, options, label: labelOf(source, model.info), loadSeconds: elapsed(), downloaded };
  }

  async #explain(error: unknown, attempt: LoadAttempt, signal: AbortSignal): Promise<Notice> {
    await storedModels.refresh();
    if (signal.aborted) return cancelNotice(attempt);
    // A GPU that has failed one load is likely to fail them all, so later loads may use the CPU again.
    if (mayBlameOptions(error) && this.options.value.backend === "webgpu") {
      this.options.value = { ...this.options.value, backend: "auto" };
    }
    return failureNotice(error, attempt);
  }

  #replace(loaded: LoadedModel | undefined, change: OptionFields = {}): void {
    const previous = this.loaded.value;
    batch(() => {
      this.options.value = { ...this.options.value, ...change };
      this.address.value = "";
      this.loaded.value = loaded;
      for (const listener of this.#listeners) listener(loaded);
    });
    void previous?.model.dispose();
  }
}
