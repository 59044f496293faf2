// Cuts a text into passages that an embedder reads whole.

import type { Model, Span } from "weft-llm";

/** A vector stands for one thought better than for several. */
const PASSAGE_TOKENS = 96;
/** A heading or a short line stays with what follows it. */
const LEAST_SHARE = 1 / 6;

export interface Passage {
  text: string;
  /** The line on which it starts, from 1. */
  line: number;
}

/** What a cut between two tokens would end. `gap` is the white space there, and `before` the token before it. */
const endsParagraph = (gap: string): boolean => /\n\s*\n/.test(gap);
const endsSentence = (gap: string, before: string): boolean =>
  gap === ""
    ? /(?![.!?])\p{Sentence_Terminal}$/u.test(before)
    : /\p{Sentence_Terminal}[\p{Pe}\p{Pf}"']*$/u.test(before);

/** The index of the token before which the passage that starts at token `first` ends. */
function endOf(text: string, tokens: Span[], first: number, size: number): number {
  const [least, most] = [first + Math.ceil(size * LEAST_SHARE), first + size];
  const cuts = tokens.slice(least, most + 1).map(({ start, text: own }, nth) => {
    const lead = text.slice(
      tokens[Math.max(first, least + nth - 4)].start,
      start + own.length - own.trimStart().length,
    );
    const before = lead.trimEnd();
    return { index: least + nth, gap: lead.slice(before.length), before };
  });
  const paragraph = cuts.find(({ gap }) => endsParagraph(gap));
  if (paragraph || most >= tokens.length) return paragraph?.index ?? tokens.length;
  const cut =
    cuts.findLast(({ gap, before }) => endsSentence(gap, before)) ??
    cuts.findLast(({ gap }) => gap.includes("\n")) ??
    cuts.findLast(({ gap }) => gap !== "");
  return cut?.index ?? most;
}

/** Nothing but white space is lost between them. */
export async function passagesOf(model: Model, text: string): Promise<Passage[]> {
  const tokens = await model.tokenizeWithOffsets(text, { addSpecial: false });
  // The rest is for the model's prompt and special tokens.
  const size = Math.min(PASSAGE_TOKENS, Math.ceil(0.75 * model.info.trainedContextSize));
  const passages: Passage[] = [];
  for (let [first, start, line] = [0, 0, 1]; first < tokens.length;) {
    first = endOf(text, tokens, first, size);
    const spaced = text.slice(start, (start = tokens.at(first)?.start ?? text.length));
    const linesBefore = spaced.slice(0, spaced.length - spaced.trimStart().length).split("\n").length - 1;
    if (spaced.trim() !== "") passages.push({ text: spaced.trim(), line: line + linesBefore });
    line += spaced.split("\n").length - 1;
  }
  return passages;
}
