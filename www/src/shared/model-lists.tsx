// The lists from which a model is chosen: the recommended ones, and those that are stored.

import type { CachedModel } from "weft-llm";
import { IconButton } from "./controls.js";
import { size } from "./format.js";
import type { ModelPicker } from "./model-picker.js";
import { NoticeView } from "./notice-view.js";
import { nameOf } from "./source.js";
import { isWhole, storedModels } from "./stored-models.js";

export function RecommendedModels({ id, picker }: { id?: string; picker: ModelPicker }) {
  return (
    <div id={id} class="model-cards">
      {picker.recommended.map(({ source, name, blurb, bytes }) => (
        <button class="model-card" title={source} onClick={() => void picker.load(source)}>
          <strong>{name}</strong>
          {isWhole(storedModels.find(source)) ? (
            <span class="badge on">Stored</span>
          ) : (
            <span class="badge">{size(bytes)}</span>
          )}
          <small>{blurb}</small>
        </button>
      ))}
    </div>
  );
}

function StoredRow({ model, picker }: { model: CachedModel; picker: ModelPicker }) {
  const { source, bytes, totalBytes } = model;
  const name = nameOf(source);
  return (
    <li>
      <button class="row" title={source} onClick={() => void picker.load(source)}>
        <span>{name}</span>
        <small>{isWhole(model) ? size(bytes) : `${size(bytes)} of ${size(totalBytes)}, unfinished`}</small>
      </button>
      <IconButton icon="trash" label={`Delete ${name}`} onClick={() => void storedModels.deleteIfConfirmed(model)} />
    </li>
  );
}

export function StoredModels({ picker }: { picker: ModelPicker }) {
  const models = storedModels.list.value;
  return (
    <section class="stored" data-refocus=".row">
      <h3>Stored on this device</h3>
      {models?.length === 0 && <p class="note">Nothing yet. What you download is kept here, and then works offline.</p>}
      <ul class="rows">
        {models?.map((model) => (
          <StoredRow key={model.source} model={model} picker={picker} />
        ))}
      </ul>
      <NoticeView notice={storedModels.failure.value} />
    </section>
  );
}
