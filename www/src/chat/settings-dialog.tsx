// The dialog in which the settings are changed.

import { Dialog } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import type { Notice } from "../shared/notice.js";
import { NoticeView } from "../shared/notice-view.js";
import { NumberField, type NumberSpec } from "../shared/number-field.js";
import type { Chat } from "./chat.js";
import { changeSettings, NUMBERS, type Settings, settingsIn } from "./settings.js";

const UNSTORED: Notice = {
  text: "The browser cannot store your settings. They last until this tab closes.",
  isError: true,
};

interface SliderProps {
  name: string;
  spec: NumberSpec;
  hint: string;
  value: string;
  onInput: (text: string) => void;
}

function Slider({ name, spec: { label, ...limits }, hint, value, onInput }: SliderProps) {
  return (
    <label>
      {label} <b aria-hidden="true">{value}</b>
      <input
        type="range"
        name={name}
        {...limits}
        value={value}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
      />
      <small>{hint}</small>
    </label>
  );
}

export function SettingsDialog({ chat: { preferences, showsSettings } }: { chat: Chat }) {
  const settings = settingsIn(preferences);
  const set = (change: Partial<Settings>) => changeSettings(preferences, change);
  const numbers = NUMBERS.map((number) => ({
    ...number,
    value: settings[number.name],
    onInput: (text: string) => set({ [number.name]: text }),
  }));

  function onSubmit(event: Event): void {
    event.preventDefault();
    showsSettings.value = false;
  }

  return (
    <Dialog id="settings" title="Settings" remark="for the next reply" open={showsSettings}>
      <form onSubmit={onSubmit}>
        <NoticeView notice={preferences.areStored.value ? undefined : UNSTORED} />
        <label>
          System prompt
          <textarea
            name="system"
            rows={3}
            placeholder="How the model should behave. Empty: its own default."
            dir={directionOf(settings.system)}
            value={settings.system}
            onInput={({ currentTarget }) => set({ system: currentTarget.value })}
          />
        </label>
        <label class="check">
          <input
            type="checkbox"
            name="reasoning"
            checked={settings.reasoning}
            onInput={({ currentTarget }) => set({ reasoning: currentTarget.checked })}
          />
          Let models that can reason do so first
        </label>
        <div class="sliders">{numbers.map(({ hint, ...field }) => hint && <Slider hint={hint} {...field} />)}</div>
        <div class="fields">{numbers.map(({ hint, ...field }) => !hint && <NumberField {...field} />)}</div>
        <div class="fields">
          <button type="button" onClick={() => changeSettings(preferences)}>
            Restore defaults
          </button>
          <button class="primary push">Done</button>
        </div>
      </form>
    </Dialog>
  );
}
