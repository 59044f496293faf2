// Embeds or ranks any number of texts, a part at a time, so that the model's memory never holds more than one part.

import type { CheckedText, EmbedOptions } from "../shared/protocol.js";
import { listsIn, partsOf, tokenCount, type TokenLists } from "../shared/token-lists.js";
import type { JobOptions, Progress } from "../shared/types.js";
import { MAX_BRIEF_SIZE, sizeOf } from "./client.js";
import type { ModelClient } from "./model-client.js";

export interface TextOptions extends EmbedOptions {
  /** With a query, the texts are documents to be ranked. */
  query?: string;
  promptName?: string;
  truncates?: boolean;
  contextSize?: number;
}

/** Resolves to each text's embedding or score, and to the number of tokens that were read. */
export async function runTexts(
  engine: ModelClient,
  texts: CheckedText[],
  { query, promptName, truncates = false, contextSize, ...options }: TextOptions,
  { signal, onProgress }: JobOptions,
): Promise<{ results: Float32Array[]; tokens: number }> {
  // All texts are checked before any is run, so that a mistake in the last is not found hours later.
  const encoded: { lists: TokenLists; texts: number; tokens: number }[] = [];
  const size = (text: CheckedText) => sizeOf([query, text]);
  let [firstIndex, total] = [0, 0];
  for (const part of partsOf(texts, size, MAX_BRIEF_SIZE)) {
    const settings = { promptName, truncates, contextSize, firstIndex };
    const work = part.reduce((work, text) => work + size(text), 0);
    const lists = await engine.preprocess("encodeInputs", [query, part, settings], signal, work);
    const tokens = tokenCount(listsIn(lists));
    encoded.push({ lists, texts: part.length, tokens });
    firstIndex += part.length;
    total += tokens;
  }

  const results: Float32Array[] = [];
  let before = 0;
  for (const { lists, texts, tokens } of encoded) {
    const report = onProgress && ((news: Progress) => onProgress({ ...news, done: before + news.done, total }));
    const all = await engine.call("embed", [lists, options], { signal, onProgress: report, transfer: [lists.buffer] });
    for (let [text, width] = [0, all.length / texts]; text < texts; text++) {
      results.push(all.subarray(text * width, (text + 1) * width));
    }
    before += tokens;
  }
  return { results, tokens: total };
}
