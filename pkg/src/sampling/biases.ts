// Reads a request's `logit_bias`.

import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import { boundedText } from "../shared/texts.js";
import type { UncheckedSampler } from "./chain.js";
import type { SamplingFields } from "./types.js";

export type Tokenize = (text: string) => Promise<ArrayLike<number>>;

/** Returns the sampler, if there is any bias. As in llama.cpp, the biases of a token that is named twice add up. */
export async function readBiases(
  given: SamplingFields["logit_bias"],
  banned: readonly number[],
  tokenize: Tokenize,
): Promise<UncheckedSampler[]> {
  // In an object all keys are strings, so there a whole number is a token's id.
  const idOrText = ([key, bias]: [string, unknown]) => [/^-?\d+$/.test(key) ? Number(key) : key, bias];
  const pairs: unknown[] = Array.isArray(given)
    ? given
    : Object.entries(check.record("logit_bias", given ?? {})).map(idOrText);
  const entries = Array.from(pairs, (pair, index) => {
    if (!Array.isArray(pair) || pair.length !== 2) check.refuse(`logit_bias[${index}]`, "a token and a bias", pair);
    const [key, bias] = pair as [number | string, unknown];
    if (bias !== false && typeof bias !== "number") check.refuse(`logit_bias[${key}]`, "a number or false", bias);
    return [key, bias === false ? -Infinity : bias] as const;
  });

  const sums = new Map(banned.map((token) => [`${token}`, -Infinity]));
  for (const [key, bias] of entries) {
    const tokens = typeof key === "string" ? toArray(await tokenize(boundedText("logit_bias", key))) : [key];
    for (const token of tokens) sums.set(`${token}`, (sums.get(`${token}`) ?? 0) + bias);
  }
  return sums.size > 0 ? [{ type: "logit-bias", fields: { bias: Object.fromEntries(sums) } }] : [];
}
