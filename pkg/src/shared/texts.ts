// Checks the texts and conversations that go to the worker.

import * as check from "./check.js";
import { messageOf, WeftError } from "./errors.js";
import { takePictures } from "./pictures.js";
import type { CheckedText } from "./protocol.js";
import type { AnyMessage, ChatTemplateOptions } from "./types.js";

/** The longest text, in UTF-16 code units. Tokenizing takes some tens of bytes of memory for each, at worst. */
const MAX_TEXT_LENGTH = 2 ** 25;

export function boundedText(name: string, text: unknown): string {
  const { length } = check.string(name, text);
  if (length <= MAX_TEXT_LENGTH) return text as string;
  return check.refuseField(name, `has ${length} characters; the limit is ${MAX_TEXT_LENGTH}`);
}

export function textInput(name: string, text: unknown): CheckedText {
  if (check.classOf(text) === "Uint8Array")
    check.refuse(name, "a string or token ids, so decode these bytes first", text);
  if (check.isList(text)) return check.integers(name, text);
  return typeof text === "string" ? boundedText(name, text) : check.refuse(name, "a string or token ids", text);
}

export function toJson(name: string, value: object): string {
  let json;
  try {
    json = JSON.stringify(value, (_, value: unknown) =>
      // Half of a surrogate pair, as a cut string may end in, becomes U+FFFD here as it does in `tokenize`.
      typeof value === "string" ? value.toWellFormed() : value,
    );
  } catch (cause) {
    throw new WeftError("invalid-argument", `${name} is not JSON: ${messageOf(cause)}`, { cause });
  }
  return boundedText(name, json);
}

/** A copy that stays as it is, whatever the caller does to the original. */
export const jsonCopy = <T extends object>(name: string, value: T): T => JSON.parse(toJson(name, value)) as T;

/**
 * Checks messages, and builds the engine's `ChatRequest` but for its `pictures`, whose parts come back beside it. `now` is the
 * local time, for templates that print the date.
 */
export function conversation(messages: readonly AnyMessage[], options: ChatTemplateOptions) {
  if (!check.isList(messages)) check.refuse("messages", "an array", messages);
  Array.from(messages).forEach((message, index) => {
    const { role, content } = check.record(`messages[${index}]`, message);
    if (content === undefined && role !== "assistant") check.refuse(`messages[${index}].content`, "text", content);
  });
  const { messages: bare, parts } = takePictures(messages);
  return { chat: { messages: bare, ...options, now: Date.now() / 1000 - 60 * new Date().getTimezoneOffset() }, parts };
}
