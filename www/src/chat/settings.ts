// The chat's settings: their defaults and limits, and the request that they come to.

import type { ChatCompletionRequest } from "weft-llm";
import { numberIn, type NumberSpec } from "../shared/number-field.js";
import type { Preferences } from "./preferences.js";

/** Numbers are kept as their fields hold them, and an empty one leaves the choice to the package. */
const DEFAULTS = {
  system: "",
  reasoning: true,
  temperature: "0.5",
  top_p: "0.9",
  min_p: "0.05",
  // DRY changes a text that the model is asked to quote or correct, so it is off.
  dry_multiplier: "0",
  top_k: "",
  max_tokens: "",
  seed: "",
};

export type Settings = typeof DEFAULTS;
type NumberName = Exclude<keyof Settings, "system" | "reasoning">;

/** A setting with a `hint` is shown as a slider. */
export const NUMBERS: readonly { name: NumberName; spec: NumberSpec; hint?: string }[] = [
  {
    name: "temperature",
    spec: { label: "Temperature", min: 0, max: 2, step: 0.05 },
    hint: "At 0 the likeliest token always wins.",
  },
  {
    name: "top_p",
    spec: { label: "Top-p", min: 0.05, max: 1, step: 0.05 },
    hint: "Keeps the likeliest tokens, up to this sum.",
  },
  {
    name: "min_p",
    spec: { label: "Min-p", min: 0, max: 0.5, step: 0.01 },
    hint: "Drops those below this share of the best.",
  },
  {
    name: "dry_multiplier",
    spec: { label: "Repetition penalty (DRY)", min: 0, max: 2, step: 0.1 },
    hint: "Ends loops, but alters long quotations.",
  },
  { name: "top_k", spec: { label: "Top-k", min: 0, max: 100_000, placeholder: "auto" } },
  { name: "max_tokens", spec: { label: "Max tokens", min: 1, max: 1 << 20, placeholder: "none" } },
  { name: "seed", spec: { label: "Seed", min: 0, max: 2 ** 31 - 1, placeholder: "random" } },
];

export function settingsIn({ values }: Preferences): Settings {
  const entries = Object.entries(DEFAULTS).map(([name, fallback]) => {
    const stored = values.value[name];
    return [name, typeof stored === typeof fallback ? stored : fallback];
  });
  return Object.fromEntries(entries) as Settings;
}

/** A value that equals its default is not stored, so that a later release can improve the defaults. */
export function changeSettings(preferences: Preferences, change: Partial<Settings> = DEFAULTS): void {
  const entries = Object.entries(change).map(
    ([name, value]) => [name, value === DEFAULTS[name as keyof Settings] ? undefined : value] as const,
  );
  preferences.change(Object.fromEntries(entries));
}

export type RequestFields = Omit<ChatCompletionRequest, "messages">;

/** Throws a problem if a setting holds a wrong number. */
export function requestFieldsOf(settings: Settings): RequestFields {
  const fields: RequestFields = {
    // Only the dialog's samplers run. A model's file may ask for a repeat penalty, which would alter quotations.
    samplers: ["dry", "top_k", "top_p", "min_p", "temperature"],
    // When DRY is on, these values spare short repeats.
    dry_allowed_length: 6,
    dry_penalty_last_n: 1024,
  };
  for (const { name, spec } of NUMBERS) fields[name] = numberIn(spec, settings[name]);
  if (settings.reasoning) fields.chat_template_kwargs = { enable_thinking: true };
  else fields.reasoning_effort = "none";
  return fields;
}
