// The microphone's button, what it is doing, and the dialog for its model.

import { ActivityView } from "../shared/activity-view.js";
import { Dialog, IconButton } from "../shared/controls.js";
import { clock } from "../shared/format.js";
import { ModelChoices } from "../shared/picker-view.js";
import type { Dictation } from "./dictation.js";

interface Props {
  dictation: Dictation;
}

export function MicrophoneButton({ dictation }: Props) {
  const isOn = dictation.seconds.value !== undefined;
  return (
    <IconButton
      id="microphone"
      icon={isOn ? "check" : "microphone"}
      label={isOn ? "Finish dictating" : "Dictate"}
      primary={isOn}
      onClick={() => void dictation.toggle()}
    />
  );
}

export function DictationStatus({ dictation }: Props) {
  const { picker, activity } = dictation;
  const [seconds, loaded] = [dictation.seconds.value, picker.loaded.value];
  return (
    <>
      <ActivityView id="speech-loading" activity={picker.activity} />
      <ActivityView id="dictating" activity={activity} />
      {seconds !== undefined && (
        <div id="listening">
          <p>
            <span role="status">Listening…</span> <time>{clock(seconds)}</time>
          </p>
          {loaded && (
            <button type="button" class="quiet" aria-haspopup="dialog" onClick={() => picker.choose()}>
              Change model
            </button>
          )}
          <button type="button" class="quiet" title="Discard (Esc)" onClick={() => dictation.cancel()}>
            Discard
          </button>
        </div>
      )}
    </>
  );
}

export function SpeechModelDialog({ dictation: { picker } }: Props) {
  return (
    <Dialog id="speech-model" title="Speech model" remark="for dictating, on this device" open={picker.choosing}>
      {picker.choosing.value && <ModelChoices picker={picker} />}
    </Dialog>
  );
}
