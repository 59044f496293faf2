// A token's log-probabilities in the shape that chats and llama.cpp's `/completion` share.

import type { Logprobs, Scored } from "../shared/events.js";
import type { Vocabulary } from "../shared/vocabulary.js";
import type { TokenLogprob, TopLogprob } from "./types.js";

/** With `post_sampling_probs` the engine gives probabilities. Tokens that have none left are dropped, as in llama.cpp. */
export function inLogarithms({ drawn, top }: Logprobs, areProbabilities: boolean): Logprobs {
  if (!areProbabilities) return { drawn, top };
  const logarithm = ([id, probability]: Scored): Scored => [id, Math.log(probability)];
  return { drawn: logarithm(drawn), top: top.filter(([, probability]) => probability > 0).map(logarithm) };
}

export function tokenLogprob(vocabulary: Vocabulary, logprobs: Logprobs, areProbabilities: boolean): TokenLogprob {
  const described = ([id, logprob]: Scored): TopLogprob => ({
    id,
    token: vocabulary.textOf(id),
    bytes: Array.from(vocabulary.bytesOf(id, true)),
    logprob,
    ...(areProbabilities && { prob: Math.exp(logprob) }),
  });
  const { drawn, top } = inLogarithms(logprobs, areProbabilities);
  const top_logprobs = top.map(described);
  return { ...described(drawn), top_logprobs, ...(areProbabilities && { top_probs: top_logprobs }) };
}
