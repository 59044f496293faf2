// The sampling settings for the fields that a request leaves out. As in llama.cpp, those of a model's file come first.

import { WeftError } from "../shared/errors.js";
import type { Fields } from "../shared/fields.js";
import type { ModelDescription } from "../shared/protocol.js";
import type { SamplingFields } from "./types.js";

/** The defaults of llama.cpp's server. */
export const SAMPLER_DEFAULTS = {
  repeat_penalty: 1,
  frequency_penalty: 0,
  presence_penalty: 0,
  repeat_last_n: 64,
  dry_multiplier: 0,
  dry_base: 1.75,
  dry_allowed_length: 2,
  dry_penalty_last_n: 64,
  dry_sequence_breakers: ["\n", ":", '"', "*"],
  top_n_sigma: -1,
  top_k: 40,
  typical_p: 1,
  top_p: 0.95,
  min_p: 0.05,
  xtc_probability: 0,
  xtc_threshold: 0.1,
  min_keep: 0,
  temperature: 0.8,
  dynatemp_range: 0,
  dynatemp_exponent: 1,
} satisfies SamplingFields;

/** The request's field for each key under `general.sampling`. Weft has no mirostat, so asking for it is refused. */
const FIELDS = {
  temp: "temperature",
  top_k: "top_k",
  top_p: "top_p",
  typ_p: "typical_p",
  min_p: "min_p",
  xtc_probability: "xtc_probability",
  xtc_threshold: "xtc_threshold",
  penalty_last_n: "repeat_last_n",
  penalty_repeat: "repeat_penalty",
  mirostat: "mirostat",
};

export function setDefaults(fields: Fields<SamplingFields>, sampling: ModelDescription["sampling"]): void {
  // The engine says under this key what else a checkpoint asks for, such as beam search.
  if (typeof sampling.unsupported === "string" && !fields.has("samplers")) {
    throw new WeftError("unsupported", `${sampling.unsupported}; to generate without it, name the request's samplers`);
  }
  const set = (field: string, key: string, value: unknown) =>
    fields.setDefault(field, value, `the model's general.sampling.${key}, its default for ${field},`);
  for (const [key, field] of Object.entries(FIELDS)) set(field, key, sampling[key]);
  if (typeof sampling.sequence === "string" && sampling.sequence) {
    set("samplers", "sequence", sampling.sequence.split(";"));
  }
}
