// Cuts a text into passages that an embedder reads whole.

import type { Model } from "weft-llm";

/** A vector stands for one thought better than for several, so a passage is a paragraph, or so many tokens of one. */
const PASSAGE_TOKENS = 96;
/** A paragraph of fewer bytes, such as a heading, stays with the next. Bytes count alike in most scripts. */
const LEAST_BYTES = 32;

export interface Passage {
  text: string;
  /** The line on which it starts, from 1. */
  line: number;
}

/** Joined, they give the text again. */
function paragraphsOf(text: string): string[] {
  const [paragraphs, encoder] = [[""], new TextEncoder()];
  for (const paragraph of text.split(/(?=\n[^\S\n]*\n[^\S\n]*\S)/)) {
    if (encoder.encode(paragraphs.at(-1)!.trim()).length < LEAST_BYTES) paragraphs.push(paragraphs.pop()! + paragraph);
    else paragraphs.push(paragraph);
  }
  return paragraphs;
}

/** Nothing but white space is lost between them. */
export async function passagesOf(
  model: Model,
  text: string,
  options: { promptName?: string; signal: AbortSignal },
): Promise<Passage[]> {
  const maxTokens = Math.min(PASSAGE_TOKENS, model.info.trainedContextSize);
  const passages: Passage[] = [];
  let line = 1;
  for (const paragraph of paragraphsOf(text)) {
    let counted = 0;
    const lineAt = (offset: number) => (line += paragraph.slice(counted, (counted = offset)).split("\n").length - 1);
    for (const slice of await model.splitText(paragraph, { ...options, maxTokens })) {
      passages.push({ text: slice.text, line: lineAt(slice.start) });
    }
    lineAt(paragraph.length);
  }
  return passages;
}
