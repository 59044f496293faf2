// A request's `usage` and `timings`, from the statistics of its choices.

import type { ChoiceStats } from "../shared/events.js";
import type { Timings, Usage } from "./types.js";

export const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);

const ratio = (a: number, b: number): number => (b > 0 ? a / b : 0);

/** The time that lies in at least one of the spans. Choices may run together, or one after another. */
function unionLength(spans: [start: number, end: number][]): number {
  let [total, reached] = [0, -Infinity];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** Adds up the statistics of a request's choices. */
export function usageAndTimings(
  promptLengths: number[],
  choiceStats: ChoiceStats[],
): { usage: Usage; timings: Timings } {
  const total = (key: keyof ChoiceStats) => sum(choiceStats.map((stats) => stats[key]));
  const [prompt, generated, evaluated] = [sum(promptLengths), total("generated"), total("evaluated")];
  // Only each prompt's first choice counts. The others reuse what it evaluated, which is no hit in the prompt cache.
  const cached = sum(
    promptLengths.map((_, index) => choiceStats[(index * choiceStats.length) / promptLengths.length].reused),
  );
  const promptMs = unionLength(choiceStats.map(({ startedAt, firstAt }) => [startedAt, firstAt]));
  const predictedMs = unionLength(choiceStats.map(({ firstAt, lastAt }) => [firstAt, lastAt]));
  // Each choice's first token comes with its prompt.
  const timed = generated - choiceStats.length;
  return {
    usage: {
      prompt_tokens: prompt,
      completion_tokens: generated,
      total_tokens: prompt + generated,
      prompt_tokens_details: { cached_tokens: cached },
      completion_tokens_details: { reasoning_tokens: total("reasoned") },
    },
    timings: {
      cache_n: cached,
      prompt_n: evaluated,
      prompt_ms: promptMs,
      prompt_per_token_ms: ratio(promptMs, evaluated),
      prompt_per_second: ratio(1000 * evaluated, promptMs),
      predicted_n: generated,
      predicted_ms: predictedMs,
      predicted_per_token_ms: ratio(predictedMs, timed),
      predicted_per_second: ratio(1000 * timed, predictedMs),
      draft_n: total("drafted"),
      draft_n_accepted: total("accepted"),
      parallel_n: Math.max(...choiceStats.map(({ parallel }) => parallel)),
    },
  };
}
