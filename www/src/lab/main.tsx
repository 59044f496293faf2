// Starts the lab page, which measures perplexity and divergence, and makes importance matrices.

import { ActivityView } from "../shared/activity-view.js";
import { FileButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import { acceptDrops } from "../shared/drops.js";
import { askBeforeLeaving } from "../shared/leaving.js";
import { NumberField } from "../shared/number-field.js";
import { startPage } from "../shared/page.js";
import { PickerCard } from "../shared/picker-view.js";
import { isWeights } from "../shared/source.js";
import { FIELDS, Lab } from "./lab.js";
import { ResultView } from "./result-view.js";

function TextField({ lab: { text, textName } }: { lab: Lab }) {
  return (
    <label>
      <span>Text{text.value && `: ${textName.value}`}</span>
      <textarea
        id="text"
        rows={6}
        placeholder="Paste a text, or drop a file here"
        dir={directionOf(text.value)}
        value={text.value}
        onInput={({ currentTarget }) => (text.value = currentTarget.value)}
      />
    </label>
  );
}

function Task({ lab }: { lab: Lab }) {
  const { fields } = lab;
  // The buttons are only marked as disabled, so that the one that started a run keeps the focus.
  const isDisabled = !!lab.modelPicker.loaded.value && !lab.canRun.value;

  function onSubmit(event: Event): void {
    event.preventDefault();
    lab.start("perplexity");
  }

  return (
    <form id="task" class="card" noValidate data-refocus=".primary" onSubmit={onSubmit}>
      <TextField lab={lab} />
      <ActivityView id="reading" activity={lab.reading} />
      <div class="fields">
        <FileButton name="text-file" onFiles={([file]) => lab.openText(file)}>
          Open a text file
        </FileButton>
      </div>
      <div class="fields">
        {(["window", "stride", "chunks"] as const).map((name) => (
          <NumberField
            name={name}
            spec={FIELDS[name]}
            value={fields.value[name]}
            onInput={(text) => (fields.value = { ...fields.value, [name]: text })}
          />
        ))}
      </div>
      <p class="note">
        Without a stride, the text is cut into windows and the second half of each is scored. With one, the window
        slides by that many tokens and scores just those. An importance matrix takes no stride.
      </p>
      <div class="fields">
        <button class="primary" aria-disabled={isDisabled}>
          Measure perplexity
        </button>
        <button type="button" aria-disabled={isDisabled} onClick={() => lab.start("imatrix")}>
          Make importance matrix
        </button>
      </div>
      <ActivityView id="activity" activity={lab.running} />
    </form>
  );
}

function Results({ lab }: { lab: Lab }) {
  return [...lab.results.value]
    .reverse()
    .map(([number, result]) => (
      <ResultView key={number} lab={lab} number={number} result={result} isRunning={number === lab.runningNumber} />
    ));
}

const lab = new Lab();
startPage(
  <div data-refocus="#task .primary">
    <h1>Evaluation lab</h1>
    <p class="lead">
      Measure a model's perplexity on your own text, see what it lost against a baseline, and make an importance matrix
      for a better quantisation.
    </p>
    <PickerCard id="model" title="Model" picker={lab.modelPicker} />
    <PickerCard
      id="baseline"
      title="Baseline"
      remark="optional, with the same vocabulary"
      picker={lab.baselinePicker}
    />
    <Task lab={lab} />
    <Results lab={lab} />
  </div>,
);

acceptDrops((files, zone) => {
  if (!files.some(({ name }) => isWeights(name))) return lab.openText(files[0]);
  return (zone.id === "baseline" ? lab.baselinePicker : lab.modelPicker).load(files);
}, "#model, #baseline, #task");
askBeforeLeaving(() => lab.loss);
