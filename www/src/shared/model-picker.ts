import { type LoadOptions, loadModel, type Model, type ModelSource } from "weft-llm";
import { Activity, type Job } from "./activity.js";
import { find, optionalNumber } from "./dom.js";
import { count, stopwatch } from "./format.js";

export interface LoadedModel {
  model: Model;
  /** Tells apart two quantisations of one model, which its own name does not. */
  label: string;
  loadSeconds: number;
  downloaded: boolean;
}

/** The site's host says in config.json where the hub is. */
async function hubUrl(signal: AbortSignal): Promise<string> {
  const response = await fetch("config.json", { signal });
  if (!response.ok) throw new Error(`The site's config.json answered ${response.status}.`);
  const config = (await response.json()) as { hubUrl: string };
  return new URL(config.hubUrl, document.baseURI).href;
}

/** The form that chooses and loads a model. It owns the model, which stays in use until another has loaded. */
export class ModelPicker {
  loaded?: LoadedModel;
  readonly #root: HTMLElement;
  readonly #onChange: (loaded: LoadedModel | undefined) => void;

  /** `onChange` is called just before the model that it replaces is disposed of. */
  constructor(root: HTMLElement, onChange: (loaded: LoadedModel | undefined) => void) {
    this.#root = root;
    this.#onChange = onChange;
    root.append(find<HTMLTemplateElement>("#picker-template").content.cloneNode(true));

    const activity = new Activity(find(".activity", root));
    find("form", root).onsubmit = (event) => {
      event.preventDefault();
      void activity.run("Loading the model…", (job) => this.#load(job));
    };
    find(".loaded button", root).onclick = () => this.#replace(undefined);
    this.#field("source").onchange = () => this.#showRelevantFields();
    this.#showRelevantFields();
  }

  #field(name: string): HTMLInputElement {
    return find(`[name=${name}]`, this.#root);
  }

  #showRelevantFields(): void {
    const kind = this.#field("source").value;
    for (const name of ["address", "file", "folder", "quantize"]) {
      const field = this.#field(name);
      field.disabled = name === "quantize" ? kind === "file" : kind !== name;
      field.closest("label")!.hidden = field.disabled;
    }
  }

  #choice(): { source: ModelSource; name: string } {
    const kind = this.#field("source").value;
    if (kind === "file" || kind === "folder") {
      const files = [...this.#field(kind).files!];
      return { source: files, name: files[0].webkitRelativePath.split("/")[0] || files[0].name };
    }
    const address = kind === "address" ? this.#field("address").value.trim() : kind;
    return {
      source: address,
      name: address
        .replace(/\/?([?#].*)?$/, "")
        .split("/")
        .at(-1)!,
    };
  }

  async #load(job: Job): Promise<void> {
    const { source, name } = this.#choice();
    const weights = this.#field("quantize");
    const quantize = weights.value as NonNullable<LoadOptions["quantize"]>;
    const threads = optionalNumber(this.#field("threads"));
    const downloaded = typeof source === "string";
    const isGguf = weights.disabled || /gguf|:\w+$/i.test(name);
    const label = isGguf ? name : `${name}, ${quantize === "none" ? "unquantised" : quantize.toUpperCase()}`;

    const options = { ...job, quantize, threads, hubUrl: downloaded ? await hubUrl(job.signal) : undefined };
    const elapsed = stopwatch();
    const model = await loadModel(source, options);
    this.#replace({ model, label, loadSeconds: elapsed(), downloaded });
  }

  #replace(loaded: LoadedModel | undefined): void {
    const previous = this.loaded;
    this.loaded = loaded;
    find(".loaded", this.#root).hidden = !loaded;
    if (loaded) {
      const { threads, simd, notes } = loaded.model.runtime;
      const facts = [loaded.label, count(threads, "thread"), simd === "relaxed" ? "relaxed SIMD" : "SIMD128"];
      find(".loaded span", this.#root).textContent = facts.join(" · ");
      find(".loaded span", this.#root).title = notes.join("\n");
    }
    this.#onChange(loaded);
    void previous?.model.dispose();
  }
}
