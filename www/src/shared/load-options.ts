// The options for loading a model: as the dialog's fields hold them, and as the package takes them.

import type { LoadOptions } from "weft-llm";
import type { Step } from "./notice.js";
import { numberIn, type NumberSpec } from "./number-field.js";

/** The text of each field. One that is absent or empty leaves the choice to the package. `images` has no field. */
export type OptionFields = Partial<Record<"backend" | "quantize" | "threads" | "contextSize" | "images", string>>;

export const DEFAULT_OPTIONS: Required<OptionFields> = {
  backend: "auto",
  quantize: "",
  threads: "",
  contextSize: "",
  images: "",
};

const DEFAULT_CONTEXT_SIZE = 4096;

export const THREADS: NumberSpec = { label: "Threads", min: 1, max: 64, placeholder: "auto" };
export const CONTEXT_SIZE: NumberSpec = {
  label: "Context, in tokens",
  min: 16,
  max: 1 << 20,
  placeholder: String(DEFAULT_CONTEXT_SIZE),
};

export function areDefault(fields: OptionFields): boolean {
  return Object.entries(fields).every(([name, text]) => text === DEFAULT_OPTIONS[name as keyof OptionFields]);
}

/** `steps` are offered if a field holds a wrong number. */
export function loadOptionsOf(fields: OptionFields, steps: Step[]): LoadOptions {
  return {
    backend: fields.backend as LoadOptions["backend"],
    quantize: (fields.quantize || undefined) as LoadOptions["quantize"],
    images: fields.images === "true",
    threads: numberIn(THREADS, fields.threads, steps),
    context: { contextSize: numberIn(CONTEXT_SIZE, fields.contextSize, steps) },
  };
}
