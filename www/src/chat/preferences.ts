// The chat page's preferences as they are stored, in version 1: JSON in localStorage. Every later release must read this.

/** A form's values, by the names of its fields. */
export type Fields = Record<string, string | boolean>;

export interface Preferences {
  version: 1;
  /** Those that differ from their defaults. */
  settings?: Fields;
  /** The model that was loaded last, unless it was a local file. */
  model?: { source: string; options: Fields };
}

const KEY = "weft-chat-preferences";

export function readPreferences(): Preferences {
  try {
    const stored = JSON.parse(localStorage.getItem(KEY)!) as Preferences;
    if (stored.version === 1) return stored;
  } catch {
    // There are none, or the browser allows none.
  }
  return { version: 1 };
}

export function changePreferences(change: Partial<Preferences>): void {
  try {
    localStorage.setItem(KEY, JSON.stringify({ ...readPreferences(), ...change }));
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
  for (const { name, type, value, defaultValue, checked, defaultChecked, validity } of inputsOf(form)) {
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
