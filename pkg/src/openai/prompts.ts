// Reads a completion's `prompt`, in any of the shapes that OpenAI and llama.cpp take.

import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import { boundedText, textInput } from "../shared/texts.js";
import type { ServedModel } from "./request.js";

/** The engine's `Text`. */
export type Prompt = { string: string } | { tokens: number[] };

async function tokensOfMixture(path: string, pieces: unknown[], { engine }: ServedModel): Promise<number[]> {
  const tokens: number[][] = [];
  for (const [index, piece] of pieces.entries()) {
    const name = `${path}[${index}]`;
    if (typeof piece !== "string") tokens.push([check.integer(name, piece)]);
    else tokens.push(toArray(await engine.preprocess("tokenize", [boundedText(name, piece), index === 0, true])));
  }
  return tokens.flat();
}

async function readPrompt(path: string, given: unknown, model: ServedModel): Promise<Prompt> {
  if (Array.isArray(given) && given.some((item) => typeof item === "string")) {
    return { tokens: await tokensOfMixture(path, given, model) };
  }
  if (check.classOf(given) === "Object" && "prompt_string" in (given as object)) {
    const { prompt_string, multimodal_data } = given as { prompt_string: unknown; multimodal_data?: unknown[] };
    if (multimodal_data?.length)
      check.refuseField(`${path}.multimodal_data`, "must be empty: send text", "unsupported");
    return { string: boundedText(`${path}.prompt_string`, prompt_string) };
  }
  const text = textInput(path, given);
  return typeof text === "string" ? { string: text } : { tokens: Array.from(text) };
}

/** A list with a number in it is one prompt, whose strings stand for their tokens. Any other list holds several. */
export function readPrompts(given: unknown, model: ServedModel): Promise<Prompt[]> {
  const isSeveral = Array.isArray(given) && given.length > 0 && !given.some((item) => typeof item === "number");
  if (!isSeveral) return Promise.all([readPrompt("prompt", given, model)]);
  return Promise.all(Array.from(given, (prompt, index) => readPrompt(`prompt[${index}]`, prompt, model)));
}

export function promptText(prompt: Prompt, { vocabulary }: ServedModel): string {
  return "string" in prompt ? prompt.string : vocabulary.spell(prompt.tokens);
}
