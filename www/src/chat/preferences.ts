// The chat page's preferences as they are stored, in version 2: JSON in localStorage. Every later release must read this.

import { withoutCredentials } from "weft-llm";

/** A form's values, by the names of its fields. */
export type Fields = Record<string, string | boolean>;

export interface Preferences {
  version: 2;
  /** Those that differ from their defaults. */
  settings?: Fields;
  /** The model that was loaded last, unless it was a local file. Its address has no credentials. */
  model?: { source: string; options: Fields };
}

/** Each version has a key of its own, since a tab that still runs an older page overwrites what it cannot read. */
const KEY = "weft-chat-preferences v2";
const KEY_V1 = "weft-chat-preferences";

function stored(key: string, version: number): Partial<Preferences> {
  try {
    const value = JSON.parse(localStorage.getItem(key)!) as Partial<Preferences>;
    if (value.version === version) return value;
  } catch {
    // There are none, or the browser allows none.
  }
  return {};
}

/** Version 1 has the same fields, but it stored Q8_0 also for a visitor who had made no choice. */
function storedByVersion1(): Partial<Preferences> {
  const old = stored(KEY_V1, 1);
  if (old.model?.options?.quantize === "q8_0") delete old.model.options.quantize;
  return old;
}

/** Each change removes those of version 1, so any that are there have been written since. */
export function readPreferences(): Preferences {
  return { ...stored(KEY, 2), ...storedByVersion1(), version: 2 };
}

/** Without a change, it still rewrites what version 1 stored, whose address of a model may hold credentials. */
export function changePreferences(change?: Partial<Preferences>): void {
  try {
    const preferences = { ...readPreferences(), ...change };
    const { model } = preferences;
    if (model) preferences.model = { ...model, source: withoutCredentials(model.source) };
    localStorage.removeItem(KEY_V1);
    localStorage.setItem(KEY, JSON.stringify(preferences));
  } catch {
    // They then last as long as the page.
  }
}

function inputsOf(form: HTMLFormElement): HTMLInputElement[] {
  return [...form.querySelectorAll<HTMLInputElement>("[name]")];
}

/** Leaves out defaults, so that a later release can improve them. */
export function fieldsOf(form: HTMLFormElement): Fields {
  const fields: Fields = {};
  for (const { name, type, value, defaultValue = "", checked, defaultChecked, validity } of inputsOf(form)) {
    if (type === "checkbox" && checked !== defaultChecked) fields[name] = checked;
    else if (type !== "checkbox" && value !== defaultValue && validity.valid) fields[name] = value;
  }
  return fields;
}

export function fillForm(form: HTMLFormElement, fields: Fields = {}): void {
  for (const input of inputsOf(form)) {
    const value = fields[input.name];
    if (typeof value === "boolean") input.checked = value;
    else if (typeof value === "string") input.value = value;
  }
}
