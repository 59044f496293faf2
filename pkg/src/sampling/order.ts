// Reads a request's `samplers`, in any of the spellings that llama.cpp takes.

import * as check from "../shared/check.js";
import type { SamplerName } from "./types.js";

/** In llama.cpp's default order: each sampler's letter, and its other names, without hyphens and underscores. */
const SPELLINGS: Record<SamplerName, [letter: string, ...names: string[]]> = {
  penalties: ["e"],
  dry: ["d"],
  top_n_sigma: ["s"],
  top_k: ["k"],
  typ_p: ["y", "typ", "typical", "typicalp"],
  top_p: ["p", "nucleus"],
  min_p: ["m"],
  xtc: ["x"],
  temperature: ["t", "temp"],
};

const SAMPLER_NAMES = Object.keys(SPELLINGS) as SamplerName[];

/** llama.cpp's other samplers, by letter and by name. */
const LACKING: [RegExp, string][] = [
  [/^(a|adaptivep)$/, "adaptive_p, which keeps state between tokens, as no sampler here does"],
  [/^mirostat/, "mirostat, which keeps state between tokens, as no sampler here does"],
  [/^(i|infill)$/, "infill, which is for filling in the middle"],
];

const squeezed = (name: string) => name.toLowerCase().replaceAll(/[-_]/g, "");

function samplerNamed(path: string, given: unknown): SamplerName {
  const text = squeezed(check.string(path, given));
  const name = SAMPLER_NAMES.find((name) => squeezed(name) === text || SPELLINGS[name].includes(text));
  const [, lacking] = LACKING.find(([pattern]) => pattern.test(text)) ?? [];
  if (lacking) check.refuseField(path, `is ${lacking}; leave it out`, "unsupported");
  return name ?? check.oneOf(path, given, SAMPLER_NAMES);
}

export function readOrder(label: string, given: unknown = SAMPLER_NAMES): SamplerName[] {
  const isShort = (typeof given === "string" || check.isList(given)) && given.length <= 4 * SAMPLER_NAMES.length;
  if (!isShort) check.refuse(label, "a short array of names, or a string of letters", given);
  return Array.from(given, (name, index) => samplerNamed(`${label}[${index}]`, name));
}
