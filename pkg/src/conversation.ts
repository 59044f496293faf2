// Conversations on their way to the engine, as JSON.

import * as check from "./check.js";
import { messageOf, WeftError } from "./errors.js";
import { boundedText } from "./texts.js";
import type { ChatMessage, ChatTemplateOptions } from "./types.js";

export function toJson(name: string, value: object): string {
  let json;
  try {
    json = JSON.stringify(value, (_, value: unknown) =>
      // Half of a surrogate pair, as a cut string may end in, becomes U+FFFD here as it does in `tokenize`.
      typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value,
    );
  } catch (cause) {
    throw new WeftError("invalid-argument", `${name} is not JSON: ${messageOf(cause)}`, { cause });
  }
  return boundedText(name, json);
}

/** The engine's `ChatRequest`. */
export function conversation(messages: readonly ChatMessage[], options: ChatTemplateOptions): object {
  if (!check.isList(messages)) check.refuse("the messages", "an array", messages);
  Array.from(messages).forEach((message, index) => {
    const { role, content } = check.record(`message ${index}`, message);
    if (content === undefined && role !== "assistant") check.refuse(`the content of message ${index}`, "text", content);
  });
  return { messages, ...options, now: Date.now() / 1000 - 60 * new Date().getTimezoneOffset() };
}
