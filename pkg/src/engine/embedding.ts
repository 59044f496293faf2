// Embeds, ranks or labels any number of texts, a part at a time, so that the model's memory never holds more than one part.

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

interface Results {
  /** Each text's embedding or scores. */
  results: Float32Array[];
  /** The number of tokens that were read. */
  tokens: number;
}

/** Tokenises some of a call's texts, given the index of the first in the call and their size. */
type Encode<T> = (part: T[], firstIndex: number, size: number) => Promise<TokenLists>;

/** All texts are checked before any is run, so that a mistake in the last is not found hours later. */
export async function encodeParts<T>(texts: T[], size: (text: T) => number, encode: Encode<T>): Promise<TokenLists[]> {
  const encoded: TokenLists[] = [];
  let firstIndex = 0;
  for (const part of partsOf(texts, size, MAX_BRIEF_SIZE)) {
    encoded.push(
      await encode(
        part,
        firstIndex,
        part.reduce((work, text) => work + size(text), 0),
      ),
    );
    firstIndex += part.length;
  }
  return encoded;
}

export async function runParts(
  engine: ModelClient,
  parts: TokenLists[],
  options: EmbedOptions,
  { signal, onProgress }: JobOptions,
): Promise<Results> {
  const total = parts.reduce((total, lists) => total + tokenCount(listsIn(lists)), 0);
  const results: Float32Array[] = [];
  let before = 0;
  for (const lists of parts) {
    const lengths = listsIn(lists).map(({ tokens }) => tokens.length);
    const report = onProgress && ((news: Progress) => onProgress({ ...news, done: before + news.done, total }));
    const all = await engine.call("embed", [lists, options], { signal, onProgress: report, transfer: [lists.buffer] });
    let start = 0;
    for (const length of lengths) {
      const size = options.labels === "tokens" ? 2 * length : all.length / lengths.length;
      results.push(all.subarray(start, (start += size)));
      before += length;
    }
  }
  return { results, tokens: total };
}

export async function runTexts(
  engine: ModelClient,
  texts: CheckedText[],
  { query, promptName, truncates = false, contextSize, ...options }: TextOptions,
  job: JobOptions,
): Promise<Results> {
  const encode: Encode<CheckedText> = (part, firstIndex, size) =>
    engine.preprocess(
      "encodeInputs",
      [query, part, { promptName, truncates, contextSize, firstIndex }],
      job.signal,
      size,
    );
  return runParts(engine, await encodeParts(texts, (text) => sizeOf([query, text]), encode), options, job);
}
