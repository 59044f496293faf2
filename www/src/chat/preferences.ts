// The chat page's preferences as they are stored, in version 3. Every later release must read this, and the older.
//
// Each preference is JSON under a key of its own in localStorage, which has no transactions. So a tab writes only the
// one that was changed in it, and cannot undo another tab's change.

import { batch, computed, signal } from "@preact/signals";
import * as v from "valibot";
import { withoutCredentials } from "weft-llm";

const PREFIX = "weft-chat-preferences v3 ";
/** Versions 2 and 1 kept all preferences in one value each. */
const OLDER_KEYS = ["weft-chat-preferences v2", "weft-chat-preferences"];

/** The model that was loaded last, unless it was a local file. Its address has no credentials. */
const LastModelSchema = v.object({ source: v.string(), options: v.optional(v.record(v.string(), v.string()), {}) });
export type LastModel = v.InferOutput<typeof LastModelSchema>;

/** `model` is the last model. The others are the settings that differ from their defaults. */
type Values = Partial<Record<string, unknown>>;

const OlderSchema = v.object({
  version: v.picklist([1, 2]),
  settings: v.optional(v.record(v.string(), v.unknown())),
  model: v.fallback(v.optional(LastModelSchema), undefined),
});

function parsed(key: string): unknown {
  try {
    return JSON.parse(localStorage.getItem(key)!);
  } catch {
    return undefined;
  }
}

/** Version 1 stored an address with its credentials, and Q8_0 also for a visitor who had made no choice. */
function olderAt(key: string): v.InferOutput<typeof OlderSchema> | undefined {
  const { success, output } = v.safeParse(OlderSchema, parsed(key));
  if (!success) return undefined;
  const { version, model } = output;
  if (model) model.source = withoutCredentials(model.source);
  if (version === 1 && model?.options.quantize === "q8_0") delete model.options.quantize;
  return output;
}

/** An older version's values win. They are removed once they have been moved, so any that exist are the newest. */
function olderValues(): Values {
  const olders = OLDER_KEYS.flatMap((key) => olderAt(key) ?? []);
  return olders.reduce((values, { settings, model }) => ({ ...values, ...settings, ...(model && { model }) }), {});
}

function read(): Values {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return { ...Object.fromEntries(keys.map((key) => [key.slice(PREFIX.length), parsed(key)])), ...olderValues() };
  } catch {
    // The browser allows no storage. The visitor hears of that at the first change.
    return {};
  }
}

/** Moves the older versions' values too. An undefined value removes its preference. */
function write(values: Values): void {
  const olderKeys = OLDER_KEYS.filter((key) => olderAt(key));
  // This takes the credentials out first, which works even if there is no space for the next writes.
  for (const key of olderKeys) localStorage.setItem(key, JSON.stringify(olderAt(key)));
  for (const [name, value] of Object.entries({ ...olderValues(), ...values })) {
    if (value === undefined) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(value));
  }
  for (const key of olderKeys) localStorage.removeItem(key);
}

export class Preferences {
  readonly #stored = signal(read());
  /** Changes that could not be stored last as long as the page, and are tried again with the next. */
  readonly #unstored = signal<Values>({});
  readonly values = computed(() => ({ ...this.#stored.value, ...this.#unstored.value }));
  readonly areStored = computed(() => Object.keys(this.#unstored.value).length === 0);

  constructor() {
    this.change({});
    for (const type of ["storage", "pageshow"]) addEventListener(type, () => (this.#stored.value = read()));
  }

  get lastModel(): LastModel | undefined {
    return v.parse(v.fallback(v.optional(LastModelSchema), undefined), this.values.value.model);
  }

  change(values: Values): void {
    let unstored = { ...this.#unstored.value, ...values };
    try {
      write(unstored);
      unstored = {};
    } catch {
      // The storage is full or forbidden, which `areStored` tells.
    }
    batch(() => {
      this.#stored.value = read();
      this.#unstored.value = unstored;
    });
  }
}
