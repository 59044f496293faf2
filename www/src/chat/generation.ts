// Asks a model for an answer through `chat.completions`, and collects the stream.

import type { ChatMessage, JobOptions, Model } from "weft-llm";
import { type Attachment, blobOf } from "./attachments.js";
import type { Answer, Message, TokenProbability } from "./conversation.js";
import type { RequestFields } from "./settings.js";

/** All that a model is asked. */
export interface Prompt {
  messages: ChatMessage[];
  fields: RequestFields;
}

/** Pictures come before their message's words, as in the models' training. */
function contentOf(text: string, pictures: Attachment[]): ChatMessage["content"] {
  const parts = pictures.map(({ file }) => ({ type: "image" as const, image: blobOf(file) }));
  return parts.length > 0 ? [...parts, { type: "text", text }] : text;
}

/** `pictures` has those of each message. */
export function chatMessagesOf(system: string, messages: Message[], pictures: Attachment[][]): ChatMessage[] {
  const turns = messages.map((message, index) => ({
    role: message.role,
    content: contentOf(message.content, pictures[index]),
    reasoning_content: message.role === "assistant" ? message.reasoning : undefined,
  }));
  return system.trim() ? [{ role: "system", content: system.trim() }, ...turns] : turns;
}

const probabilityOf = ({ bytes, logprob }: TokenProbability): TokenProbability => ({ bytes, logprob });

/** Streams the model's reply into `answer`, and yields after each change. */
export async function* generate(
  answer: Answer,
  model: Model,
  { messages, fields }: Prompt,
  job: JobOptions,
): AsyncGenerator<void> {
  const streaming = { stream: true, stream_options: { include_usage: true } } as const;
  const stream = await model.chat.completions.create({ ...fields, ...streaming, messages, truncation: "auto" }, job);

  let cutShort = false;
  for await (const { choices, usage, timings, truncated_messages } of stream) {
    if (truncated_messages) answer.unseen = { messages: truncated_messages, contextSize: model.runtime.contextSize };
    for (const { delta, logprobs, finish_reason } of choices) {
      answer.content += delta.content ?? "";
      if (delta.reasoning_content) answer.reasoning = (answer.reasoning ?? "") + delta.reasoning_content;
      for (const token of logprobs?.content ?? []) {
        (answer.tokens ??= []).push({ ...probabilityOf(token), top: token.top_logprobs.map(probabilityOf) });
      }
      cutShort ||= finish_reason === "length";
    }
    if (usage && timings) {
      const limit = usage.completion_tokens === fields.max_tokens ? "max-tokens" : "context-full";
      answer.end = {
        reason: cutShort ? limit : "finished",
        tokens: usage.completion_tokens,
        tokensPerSecond: timings.predicted_per_second,
        promptTokens: usage.prompt_tokens,
        reusedTokens: usage.prompt_tokens_details.cached_tokens,
      };
    }
    yield;
  }
}
