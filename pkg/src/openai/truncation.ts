// `truncation: "auto"`: finds the oldest message that a chat's prompt has room for.
//
// After a cut, all that remains must be evaluated again. So a chat may be cut only at marks, which lie up to half of the
// room apart, and the prompt starts at the first mark from which it fits. Marks are counted from the chat's start. They stay
// where they are while it grows, and the same request is always cut in the same place.

import { sizeOf } from "../engine/client.js";
import { encodeParts } from "../engine/embedding.js";
import { WeftError } from "../shared/errors.js";
import type { AnyMessage } from "../shared/types.js";
import { type ChatPrompt, type Conversation, isSystem, pictureCount, render } from "./chat-prompt.js";
import { sum } from "./usage.js";

/** The share of the context that is kept free for a reply: if it has no limit, and at most. */
const REPLY_SHARE = { usual: 1 / 4, most: 1 / 2 };
/** These estimates only place the marks. Whether a prompt fits is found by rendering it. */
const TOKENS_PER_MESSAGE = 4;
const TOKENS_PER_PICTURE = 256;

/** The indices of the messages that open a turn, after the first. None lies between a call and its result. */
function turnStarts(messages: AnyMessage[]): number[] {
  const [starts, callers] = [[] as number[], new Map<unknown, number>()];
  let isFirst = true;
  for (const [index, message] of messages.entries()) {
    const { role, tool_calls: calls, tool_call_id: id } = message;
    if (isSystem(message)) continue;
    if (role === "user" && !isFirst) starts.push(index);
    // A result without an id belongs to the latest call.
    if (Array.isArray(calls)) for (const call of [...(calls as { id?: string }[]), {}]) callers.set(call?.id, index);
    const caller = role === "tool" ? (callers.get(id) ?? callers.get(undefined)) : undefined;
    while (caller !== undefined && starts.at(-1)! > caller) starts.pop();
    isFirst = false;
  }
  return starts;
}

/** Most templates leave out the reasoning of earlier turns, so it does not count. */
function textOf({ content, tool_calls }: AnyMessage): string {
  const parts = Array.isArray(content) ? content.map((part: { text?: unknown } | null) => part?.text) : [content];
  return [...parts, JSON.stringify(tool_calls)].filter((part) => typeof part === "string").join("");
}

/**
 * 0, and some of the `starts`. Between two marks lie as many turns as half of the room holds, or one longer turn. So a cut
 * either keeps half of the room filled, or drops a turn that really does not fit.
 */
async function marksOf({ model, chat, signal }: Conversation, starts: number[], limit: number): Promise<number[]> {
  const { messages, tools = [] } = chat;
  const counted = await encodeParts(
    [JSON.stringify(tools), ...messages.map(textOf)],
    (text) => sizeOf([text]),
    (texts) => model.engine.preprocess("countTokens", [texts], signal),
  );
  const [ofTools, ...ofTexts] = counted.flatMap((counts) => [...counts]);
  const perPicture = Math.min(TOKENS_PER_PICTURE, limit / 4);
  const sizes = messages.map((one, index) => TOKENS_PER_MESSAGE + ofTexts[index] + perPicture * pictureCount(one));
  // A system message that comes later must not move the marks before it.
  const fixed = ofTools + sum(sizes.filter((_, index) => index < starts[0] && isSystem(messages[index])));
  const marks = [0];
  let since = ofTools + sum(sizes.slice(0, starts[0])) - fixed;
  for (const [index, start] of starts.entries()) {
    const turn = sum(sizes.slice(start, starts[index + 1]));
    since += turn;
    if (since <= (limit - fixed) / 2) continue;
    marks.push(start);
    since = turn;
  }
  return marks;
}

/** `maxTokens` is the reply's limit, or -1. If even the last turn is too long, the prompt is that turn. */
export async function truncate(conversation: Conversation, maxTokens: number): Promise<ChatPrompt> {
  const { model, chat, signal } = conversation;
  const [size, starts] = [model.engine.runtime.contextSize, turnStarts(chat.messages)];
  if (starts.length === 0) return conversation.from(0);
  const reserved = maxTokens < 0 ? size * REPLY_SHARE.usual : Math.min(maxTokens, size * REPLY_SHARE.most);
  const limit = size - Math.max(1, reserved);

  async function ifItFits(first: number): Promise<ChatPrompt | undefined> {
    try {
      const prompt = await conversation.from(first);
      return (await render(model, prompt, signal)).tokenCount <= limit ? prompt : undefined;
    } catch (error) {
      if (!(error instanceof WeftError && error.code === "context-full")) throw error;
    }
  }

  /** Going back from the newest, no more is ever rendered than what fits and one step. */
  async function longestOf(firsts: number[]): Promise<ChatPrompt | undefined> {
    let longest: ChatPrompt | undefined;
    for (const first of firsts.toReversed()) {
      const prompt = await ifItFits(first);
      if (!prompt) break;
      longest = prompt;
    }
    return longest;
  }

  const marks = await marksOf(conversation, starts, limit);
  // Where the estimates are far too low, no mark fits.
  const later = starts.filter((start) => start > marks.at(-1)!);
  return (await longestOf(marks)) ?? (await longestOf(later)) ?? conversation.from(starts.at(-1)!);
}
