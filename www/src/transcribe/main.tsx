// Starts the page that transcribes a visitor's recording, and makes subtitles of it.

import { ActivityView } from "../shared/activity-view.js";
import { CopyButton, FileButton } from "../shared/controls.js";
import { acceptDrops } from "../shared/drops.js";
import { askBeforeLeaving } from "../shared/leaving.js";
import { startPage } from "../shared/page.js";
import { PickerCard } from "../shared/picker-view.js";
import { isWeights } from "../shared/source.js";
import { Player } from "./player.js";
import { languagesOf, Transcription } from "./transcription.js";

interface Props {
  transcription: Transcription;
}

function Recording({ transcription }: Props) {
  const { picker, media, language, translates, prompt } = transcription;
  function onSubmit(event: Event): void {
    event.preventDefault();
    transcription.start();
  }
  return (
    <form id="recording" class="card" aria-label="Recording" data-refocus="input" onSubmit={onSubmit}>
      <h2>
        Recording <small>{media.value?.file.name}</small>
      </h2>
      <div class="fields">
        <label>
          Language
          <select
            name="language"
            value={language.value}
            onInput={({ currentTarget }) => (language.value = currentTarget.value)}
          >
            <option value="">Detect it</option>
            {languagesOf(picker.loaded.value?.model.info).map(([code, name]) => (
              <option value={code}>{name}</option>
            ))}
          </select>
        </label>
        <label>
          Write it
          <select name="task" onInput={({ currentTarget }) => (translates.value = currentTarget.value === "translate")}>
            <option value="transcribe">As spoken</option>
            <option value="translate">In English</option>
          </select>
        </label>
        <label>
          Names and terms
          <input
            name="prompt"
            placeholder="To be spelt right"
            autocomplete="off"
            value={prompt.value}
            onInput={({ currentTarget }) => (prompt.value = currentTarget.value)}
          />
        </label>
      </div>
      <div class="fields">
        <FileButton name="recording" accept="audio/*,video/*" onFiles={([file]) => transcription.open(file)}>
          Open sound or video
        </FileButton>
        {media.value ? <button>Transcribe again</button> : <small class="with-mouse">or drop it on the page</small>}
      </div>
      <ActivityView id="activity" activity={transcription.activity} />
    </form>
  );
}

function Transcript({ transcription }: Props) {
  const { media, cues } = transcription;
  if (!media.value) return null;
  return (
    <section id="result" class="card" aria-label="Result">
      <Player key={media.value.url} {...media.value} cues={cues} />
      {cues.value.length > 0 && (
        <div class="steps">
          <button onClick={() => transcription.save("srt")}>Save SRT</button>
          <button onClick={() => transcription.save("vtt")}>Save VTT</button>
          <button onClick={() => transcription.save("txt")}>Save text</button>
          <CopyButton
            label="Copy"
            showsLabel
            text={cues.value
              .map(({ text }) => text)
              .join("")
              .trim()}
          />
        </div>
      )}
    </section>
  );
}

const transcription = new Transcription();
startPage(
  <div data-refocus="[name=recording]">
    <h1>Transcribe a recording</h1>
    <p class="lead">Turn speech into text and subtitles, however long it is. No file leaves this device.</p>
    <PickerCard id="model" title="Speech model" picker={transcription.picker} />
    <Recording transcription={transcription} />
    <Transcript transcription={transcription} />
  </div>,
);

acceptDrops((files) =>
  files.some(({ name }) => isWeights(name)) ? transcription.picker.load(files) : transcription.open(files[0]),
);
askBeforeLeaving(() => (transcription.activity.busy.value ? "The transcript so far will be lost." : undefined));
