// `model.classify` and `model.classifyTokens`: from a caller's texts to labels.

import { MAX_BRIEF_SIZE, sizeOf } from "../engine/client.js";
import { encodeParts, runParts } from "../engine/embedding.js";
import type { ModelClient } from "../engine/model-client.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { boundedText } from "../shared/texts.js";
import { joinWords, partsOf } from "../shared/token-lists.js";
import type { Classification, JobOptions, ModelInfo, Span } from "../shared/types.js";
import type { Vocabulary } from "../shared/vocabulary.js";
import { entitiesOf, joinsByLetters, type Piece } from "./entities.js";

export interface Classifier {
  engine: ModelClient;
  info: ModelInfo;
  vocabulary: Vocabulary;
  contextSize?: number;
}

/** The share of a window, at each of its ends, whose tokens lack context and take their labels from its neighbour. */
const MARGIN = 1 / 8;

function textsOf(input: unknown, index: number): string[] {
  const name = `input ${index}`;
  if (typeof input === "string") return [boundedText(name, input)];
  if (!Array.isArray(input) || input.length !== 2) check.refuse(name, "a string, or a pair of strings", input);
  return Array.from(input as unknown[], (text, nth) => boundedText(`text ${nth} of ${name}`, text));
}

/** An empty call finds out whether the model can do this, before a text is blamed for anything. */
async function requireLabels(
  { engine }: Classifier,
  labels: "texts" | "tokens",
  { signal }: JobOptions,
): Promise<void> {
  await runParts(engine, [new Uint32Array()], { labels }, { signal });
}

export async function classify(model: Classifier, inputs: unknown, job: JobOptions): Promise<Classification[][]> {
  const { engine, info, contextSize } = model;
  if (!check.isList(inputs)) return check.refuse("the inputs", "an array", inputs);
  const texts = Array.from(inputs, textsOf);
  await requireLabels(model, "texts", job);
  const parts = await encodeParts(texts, sizeOf, (part, firstIndex, size) =>
    engine.preprocess("encodeClassified", [part, { contextSize, firstIndex }], job.signal, size),
  );
  const { results } = await runParts(engine, parts, { labels: "texts" }, job);
  return results.map((scores) =>
    info.labels.map((label, index) => ({ label, score: scores[index] })).sort((a, b) => b.score - a.score),
  );
}

/** Cuts so many tokens into overlapping windows of up to `size`. Each is read whole, and labels the tokens `from` to `to`. */
function windowsOf(count: number, size: number) {
  const [windows, margin] = [[], Math.floor(size * MARGIN)] as [Record<"start" | "from" | "to", number>[], number];
  for (let from = 0; from < count; from = windows.at(-1)!.to) {
    const start = Math.max(0, Math.min(from - margin, count - size));
    windows.push({ start, from, to: start + size >= count ? count : start + size - margin });
  }
  return windows;
}

export async function classifyTokens(
  model: Classifier,
  text: string,
  job: JobOptions,
): Promise<(Span & Classification)[]> {
  const { engine, info, vocabulary, contextSize = Infinity } = model;
  await requireLabels(model, "tokens", job);
  // For each token: its id, its start and its end.
  const triples = await engine.preprocess("tokenizeWithOffsets", [text, false, false], job.signal);
  const tokens = triples.filter((_, index) => index % 3 === 0);
  const frame = await engine.preprocess("tokenize", ["", true, false], job.signal);
  const opening = Number(frame[0] === info.bosToken);
  const size = Math.min(info.trainedContextSize, contextSize) - frame.length;
  if (size < 1) {
    const counts = { needed: frame.length + 1, available: frame.length + size };
    throw new WeftError("context-full", "context.contextSize leaves no room for a text", { tokens: counts });
  }

  const windows = windowsOf(tokens.length, size);
  const lists = windows.map(({ start }) => {
    const own = tokens.subarray(start, start + size);
    return joinWords([[frame.length + own.length, 0], frame.subarray(0, opening), own, frame.subarray(opening)]);
  });
  const parts = partsOf(lists, ({ length }) => length, MAX_BRIEF_SIZE).map(joinWords);
  const { results } = await runParts(engine, parts, { labels: "tokens" }, job);

  // WordPiece marks the pieces that go on with a word. In other vocabularies only the text shows it.
  const marksPieces = info.metadata["tokenizer.ggml.model"] === "bert";
  const printed = (index: number) => String.fromCharCode(...vocabulary.bytesOf(tokens[index], false));
  function continuesWord(index: number): boolean {
    const own = printed(index);
    if (index === 0 || /^[ \t\r\n]/.test(own)) return false;
    if (marksPieces) return own !== "";
    // A word's space may be a token of its own, which is then its first piece.
    return printed(index - 1) === " " || joinsByLetters(text, triples[3 * index - 1], triples[3 * index + 1]);
  }
  function* pieces(): Generator<Piece> {
    for (const [nth, { start: first, from, to }] of windows.entries()) {
      for (let index = from; index < to; index++) {
        const [start, end, at] = [triples[3 * index + 1], triples[3 * index + 2], 2 * (opening + index - first)];
        const continues = continuesWord(index);
        yield { start, end, continues, label: info.labels[results[nth][at]], score: results[nth][at + 1] };
      }
    }
  }
  return entitiesOf(text, pieces());
}
