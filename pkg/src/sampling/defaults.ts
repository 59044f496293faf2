// The sampling settings that a model's file brings. As in llama.cpp, they hold for the fields that a request leaves out.

import { WeftError } from "../shared/errors.js";
import type { Fields } from "../shared/fields.js";
import type { ModelDescription } from "../shared/protocol.js";
import type { SamplingFields } from "./types.js";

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
