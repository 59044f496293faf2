// From a request's flat fields to a sampler chain.

import * as check from "../shared/check.js";
import type { Fields } from "../shared/fields.js";
import type { EncodedChain, ModelDescription } from "../shared/protocol.js";
import { readBiases, type Tokenize } from "./biases.js";
import { encodeSamplers, type UncheckedSampler } from "./chain.js";
import { SAMPLER_DEFAULTS, setDefaults } from "./defaults.js";
import { readOrder } from "./order.js";
import type { Sampler, SamplerName, SamplingFields } from "./types.js";

type Field = keyof SamplingFields;

/** Each sampler's type in a chain, and the request's name for each of its fields. */
const SAMPLERS: Record<SamplerName, [Sampler["type"], Record<string, Field>]> = {
  penalties: [
    "penalties",
    { repeat: "repeat_penalty", frequency: "frequency_penalty", presence: "presence_penalty", lastN: "repeat_last_n" },
  ],
  dry: [
    "dry",
    {
      multiplier: "dry_multiplier",
      base: "dry_base",
      allowedLength: "dry_allowed_length",
      lastN: "dry_penalty_last_n",
      breakers: "dry_sequence_breakers",
    },
  ],
  top_n_sigma: ["top-n-sigma", { n: "top_n_sigma" }],
  top_k: ["top-k", { k: "top_k" }],
  typ_p: ["typical", { p: "typical_p", minKeep: "min_keep" }],
  top_p: ["top-p", { p: "top_p", minKeep: "min_keep" }],
  min_p: ["min-p", { p: "min_p", minKeep: "min_keep" }],
  xtc: ["xtc", { probability: "xtc_probability", threshold: "xtc_threshold", minKeep: "min_keep" }],
  temperature: ["temperature", { value: "temperature", range: "dynatemp_range", exponent: "dynatemp_exponent" }],
};

/**
 * The engine checks each field's range. But a chain takes anything beyond these bounds for "off", and in a request a
 * `top_p` of 95 is more likely a mistake.
 */
const NARROWER: Partial<Record<Field, [number, number]>> = {
  top_n_sigma: [-1, Infinity],
  top_k: [-1, Infinity],
  typical_p: [0, 1],
  top_p: [0, 1],
  min_p: [0, 1],
  temperature: [0, Infinity],
  dynatemp_range: [0, Infinity],
};

/** The fields that turn a sampler on, each with its sampler and the values that leave it off. */
const SWITCHES: [Field, SamplerName, ...number[]][] = [
  ["repeat_penalty", "penalties", 1],
  ["frequency_penalty", "penalties", 0],
  ["presence_penalty", "penalties", 0],
  ["dry_multiplier", "dry", 0],
  ["top_n_sigma", "top_n_sigma", -1, 0],
  ["top_k", "top_k", -1, 0],
  ["typical_p", "typ_p", 1],
  ["top_p", "top_p", 1],
  ["min_p", "min_p", 0],
  ["xtc_probability", "xtc", 0],
  ["temperature", "temperature", 1],
  ["dynatemp_range", "temperature", 0],
];

type Model = Pick<ModelDescription, "info" | "sampling">;

/** What the samplers' fields come to: the request's own, or else the model's, or else llama.cpp's defaults. */
export type SamplerSettings = Record<string, unknown> & { samplers: SamplerName[]; seed: number };

export function readSettings(fields: Fields<SamplingFields>, { sampling }: Model): SamplerSettings {
  const asked = SWITCHES.filter(([field, , ...off]) => fields.has(field, off));
  setDefaults(fields, sampling);
  const defaults: SamplingFields = SAMPLER_DEFAULTS;
  const values = (Object.keys(defaults) as Field[]).map((field) => {
    const bounds = NARROWER[field];
    return [field, (bounds ? fields.number(field, ...bounds) : fields.take(field)) ?? defaults[field]] as const;
  });
  const samplers = readOrder(fields.label("samplers"), fields.take("samplers"));
  const [idle, lacking] = asked.find(([, name]) => !samplers.includes(name)) ?? [];
  if (idle) check.refuseField(idle, `has no effect, since ${fields.label("samplers")} leaves out "${lacking}"`);
  // OpenAI's seeds have 64 bits and a sign.
  return { ...Object.fromEntries(values), samplers, seed: fields.integer("seed", -(2 ** 63), 2 ** 63) ?? -1 };
}

/** Takes its fields at once. It only waits if `logit_bias` has texts to tokenize. */
export async function readChain(
  fields: Fields<SamplingFields>,
  settings: SamplerSettings,
  { info, sampling }: Model,
  { ignoresEnd, tokenize }: { ignoresEnd: boolean; tokenize: Tokenize },
): Promise<EncodedChain> {
  const seed = settings.seed === -1 ? undefined : Number(BigInt.asUintN(53, BigInt(settings.seed)));
  const sampler = (name: SamplerName): UncheckedSampler => {
    const [type, names] = SAMPLERS[name];
    const each = <T>(of: (field: Field) => T) =>
      Object.fromEntries(Object.entries(names).map(([key, field]) => [key, of(field)]));
    const values = each((field) => settings[field]);
    return {
      type,
      fields: name === "xtc" ? { ...values, seed } : values,
      labels: each((field) => fields.label(field)),
    };
  };
  // Like an end token that is out of range, such an id in a file bans nothing.
  const suppressed = ((sampling.suppress_tokens ?? []) as number[]).filter((id) => id >= 0 && id < info.vocabSize);
  const banned = [...suppressed, ...(ignoresEnd ? info.endTokens : [])];
  const biases = await readBiases(fields.take("logit_bias"), banned, tokenize);
  return encodeSamplers([...biases, ...settings.samplers.map(sampler), { type: "dist", fields: { seed } }]);
}
