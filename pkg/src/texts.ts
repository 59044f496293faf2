// Checks the texts that go to the worker.

import * as check from "./check.js";
import { WeftError } from "./errors.js";
import type { TextInput } from "./types.js";
import type { Text } from "./worker/evaluation.js";

/** In UTF-16 code units. Tokenizing takes some tens of bytes for each, at worst. */
const MAX_TEXT_LENGTH = 2 ** 25;

export function boundedText(name: string, text: unknown): string {
  const { length } = check.string(name, text);
  if (length <= MAX_TEXT_LENGTH) return text as string;
  throw new WeftError("invalid-argument", `${name} has ${length} characters; the limit is ${MAX_TEXT_LENGTH}`);
}

export function textInput(name: string, text: TextInput): Text {
  if (text instanceof Uint8Array) check.refuse(name, "a string or token ids, so decode these bytes first", text);
  if (check.isList(text)) return check.integers(name, text);
  return typeof text === "string" ? boundedText(name, text) : check.refuse(name, "a string or token ids", text);
}
