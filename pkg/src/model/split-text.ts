// `model.splitText`: checks its options, and makes spans of what the worker has found.

import type { ModelClient } from "../engine/model-client.js";
import * as check from "../shared/check.js";
import { jobOptions } from "../shared/job.js";
import { boundedText } from "../shared/texts.js";
import type { Span, SplitOptions } from "../shared/types.js";

/** Splitting takes this many times as long as tokenizing, at most. */
const PASSES = 8;

/** `embeddable` is the most tokens that the model can embed. */
export async function splitText(
  engine: ModelClient,
  text: string,
  embeddable: number,
  options?: SplitOptions,
): Promise<(Span & { tokenCount: number })[]> {
  const { signal, ...given } = check.options(options, ["maxTokens", "overlap", "promptName", "signal"]);
  const maxTokens = check.integer("maxTokens", given.maxTokens ?? (embeddable || undefined), 1);
  const overlap = check.optionalInteger("overlap", given.overlap) ?? 0;
  if (overlap > maxTokens / 2) check.refuse("overlap", `at most half of maxTokens, which is ${maxTokens}`, overlap);
  const promptName = given.promptName === undefined ? undefined : boundedText("promptName", given.promptName);
  const settings = { maxTokens, overlap, promptName };
  const triples = await engine.preprocess(
    "splitText",
    [boundedText("the text", text), settings],
    jobOptions({ signal }).signal,
    PASSES * text.length,
  );
  return Array.from({ length: triples.length / 3 }, (_, index) => {
    const [start, end, tokenCount] = triples.subarray(3 * index, 3 * index + 3);
    return { text: text.slice(start, end), start, end, tokenCount };
  });
}
