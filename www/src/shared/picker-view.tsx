// Shows the model that a page uses, the progress of a load, and the dialog in which another model is chosen.

import type { Model } from "weft-llm";
import { ActivityView } from "./activity-view.js";
import { Dialog, FileButton, Icon } from "./controls.js";
import { count } from "./format.js";
import { gpuAdapter } from "./gpu.js";
import { CONTEXT_SIZE, type OptionFields, THREADS } from "./load-options.js";
import { RecommendedModels, StoredModels } from "./model-lists.js";
import type { ModelPicker } from "./model-picker.js";
import { NumberField } from "./number-field.js";
import { sourceFromText } from "./source.js";

interface Props {
  picker: ModelPicker;
  /** Only the chat page takes its context's size from the options. */
  asksContextSize?: boolean;
}

export function describeRuntime({ backend, threads, simd }: Model["runtime"]): string {
  if (backend === "webgpu") return "WebGPU";
  return `CPU · ${count(threads, "thread")} · ${simd === "relaxed" ? "relaxed SIMD" : "SIMD128"}`;
}

function LoadedSection({ picker }: Props) {
  const loaded = picker.loaded.value;
  if (!loaded) return null;
  const { runtime } = loaded.model;
  const onCpu = runtime.backend === "cpu";
  return (
    <section class="loaded">
      <p>
        <strong>{loaded.label}</strong> <small>{describeRuntime(runtime)}</small>
      </p>
      <div class="steps">
        {(!onCpu || gpuAdapter.value) && (
          <button class="quiet" onClick={() => void picker.load(loaded.source, { backend: onCpu ? "webgpu" : "cpu" })}>
            {onCpu ? "Use WebGPU" : "Use the CPU"}
          </button>
        )}
        <button class="quiet" onClick={() => picker.unload()}>
          Unload
        </button>
      </div>
      <ul class="note">
        {runtime.notes.map((note) => (
          <li>{note}</li>
        ))}
      </ul>
    </section>
  );
}

function OtherSources({ picker }: Props) {
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const source = sourceFromText(picker.address.value);
    void (event.submitter?.matches("[name=check]") ? picker.check(source) : picker.load(source));
  }
  return (
    <section>
      <h3>Any other</h3>
      <form class="address fields" onSubmit={submit}>
        <input
          name="address"
          aria-label="Hugging Face name or URL"
          placeholder="owner/repo:Q4_K_M, or a URL"
          autocapitalize="off"
          autocomplete="off"
          spellcheck={false}
          required
          value={picker.address.value}
          onInput={({ currentTarget }) => (picker.address.value = currentTarget.value)}
        />
        <button class="primary">Load</button>
        <button name="check" title="Shows its size and its memory, without downloading it">
          Check
        </button>
      </form>
      <div class="fields">
        <FileButton name="file" picks="files" onFiles={(files) => picker.load(files)}>
          Open GGUF file
        </FileButton>
        <FileButton name="folder" picks="folder" onFiles={(files) => picker.load(files)}>
          Open folder
        </FileButton>
        <small class="with-mouse">or drop either on the page</small>
      </div>
    </section>
  );
}

function Options({ picker: { options, showsOptions }, asksContextSize }: Props) {
  const { backend = "auto", quantize = "", threads, contextSize } = options.value;
  const set = (change: OptionFields) => void (options.value = { ...options.value, ...change });
  return (
    <details open={showsOptions.value} onToggle={({ currentTarget }) => (showsOptions.value = currentTarget.open)}>
      <summary>Options for the next load</summary>
      <form class="options fields" onSubmit={(event) => event.preventDefault()}>
        <label>
          Back end
          <select name="backend" value={backend} onInput={({ currentTarget }) => set({ backend: currentTarget.value })}>
            <option value="auto">Automatic</option>
            <option value="cpu">CPU</option>
            {(gpuAdapter.value || backend === "webgpu") && <option value="webgpu">WebGPU</option>}
          </select>
        </label>
        <label>
          Checkpoint weights
          <select
            name="quantize"
            value={quantize}
            onInput={({ currentTarget }) => set({ quantize: currentTarget.value })}
          >
            <option value="">Automatic</option>
            <option value="q8_0">Q8_0</option>
            <option value="q4_0">Q4_0</option>
            <option value="none">Unquantised</option>
          </select>
        </label>
        <NumberField name="threads" spec={THREADS} value={threads} onInput={(threads) => set({ threads })} />
        {asksContextSize && (
          <NumberField
            name="contextSize"
            spec={CONTEXT_SIZE}
            value={contextSize}
            onInput={(contextSize) => set({ contextSize })}
          />
        )}
      </form>
    </details>
  );
}

/** The content of a picker's dialog. */
export function ModelChoices({ picker, asksContextSize }: Props) {
  return (
    <>
      <LoadedSection picker={picker} />
      <section>
        <h3>Recommended</h3>
        <RecommendedModels picker={picker} />
      </section>
      <OtherSources picker={picker} />
      <StoredModels picker={picker} />
      <Options picker={picker} asksContextSize={asksContextSize} />
    </>
  );
}

export function PickerView({ picker, asksContextSize }: Props) {
  const loaded = picker.loaded.value;
  return (
    <>
      <button class={loaded ? "current on" : "current"} aria-haspopup="dialog" onClick={() => picker.choose()}>
        <strong>{loaded?.label ?? "Choose a model"}</strong>
        {loaded && <small>{describeRuntime(loaded.model.runtime)}</small>}
        <Icon name="chevron" />
      </button>
      <ActivityView activity={picker.activity} remark={picker.facts.value} />
      <Dialog title="Models" open={picker.choosing}>
        <ModelChoices picker={picker} asksContextSize={asksContextSize} />
      </Dialog>
    </>
  );
}

interface PickerCardProps {
  id: string;
  title: string;
  remark?: string;
  picker: ModelPicker;
}

export function PickerCard({ id, title, remark, picker }: PickerCardProps) {
  return (
    <section id={id} class="card picker" aria-label={title} data-refocus=".current">
      <h2>
        {title} <small>{remark}</small>
      </h2>
      <PickerView picker={picker} />
    </section>
  );
}
