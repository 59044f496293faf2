// Scores any number of continuations, a part at a time, so that the model's memory never holds more than one part.

import { sizeOf } from "../engine/client.js";
import type { ModelClient } from "../engine/model-client.js";
import { sum } from "../openai/usage.js";
import type { CheckedText, ContextSizes } from "../shared/protocol.js";
import { entriesOf, listsIn, partsOf, type TokenList } from "../shared/token-lists.js";
import type { JobOptions, Progress, Score } from "../shared/types.js";

const WORDS_PER_PART = 1 << 15;

const wordsOf = ({ tokens }: TokenList) => 2 + tokens.length;

export async function score(
  engine: ModelClient,
  given: CheckedText,
  continuations: CheckedText[],
  sizes: ContextSizes,
  { signal, onProgress }: JobOptions,
): Promise<Score["tokens"][]> {
  // The prompt is tokenized again with each continuation.
  const size = sizeOf(continuations) + given.length * (1 + continuations.length);
  const [prompt, words] = await engine.preprocess("encodeContinuations", [given, continuations], signal, size);
  const parts = partsOf(listsIn(words), wordsOf, WORDS_PER_PART);
  const scores: Score["tokens"][] = [];
  let [before, after, end] = [0, sum(parts.map(entriesOf)), 0];
  for (const part of parts) {
    const lists = words.slice(end, (end += sum(part.map(wordsOf))));
    let done = 0;
    after -= entriesOf(part);
    const report = (news: Progress) =>
      onProgress!({ ...news, done: before + (done = news.done), total: before + news.total + after });
    const job = { signal, onProgress: onProgress && report, transfer: [lists.buffer] };
    const numbers = await engine.call("score", [prompt, lists, sizes], job);
    let next = 0;
    for (const { tokens } of part) {
      scores.push(Array.from(tokens, (id) => ({ id, logprob: numbers[next++], isGreedy: numbers[next++] === 1 })));
    }
    before += done;
  }
  return scores;
}
