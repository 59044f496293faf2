// llama.cpp's routes for the tokenizer and the chat template. They also take vLLM's names, which harnesses send.

import { checkChat } from "../openai/chat.js";
import { render } from "../openai/chat-prompt.js";
import type { ServedModel } from "../openai/request.js";
import { asChat } from "../openai/responses-request.js";
import type { ResponseRequest } from "../openai/responses-types.js";
import type { ChatCompletionRequest } from "../openai/types.js";
import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import { Fields } from "../shared/fields.js";
import { boundedText } from "../shared/texts.js";
import type { JobOptions } from "../shared/types.js";

type TokenizeRequest = Record<"content" | "prompt", string> &
  Record<"add_special" | "add_special_tokens" | "parse_special" | "with_pieces", boolean>;

export async function tokenize({ engine, vocabulary }: ServedModel, request: TokenizeRequest): Promise<object> {
  const fields = new Fields(request);
  const [name, adds] = fields.has("prompt")
    ? (["prompt", fields.flag("add_special_tokens", true)] as const)
    : (["content", fields.flag("add_special")] as const);
  const text = boundedText(name, fields.take(name));
  const [parses, wantsPieces] = [fields.flag("parse_special", true), fields.flag("with_pieces")];
  fields.refuseRest();
  const tokens = toArray(await engine.preprocess("tokenize", [text, adds, parses]));
  const withPiece = (id: number) => {
    const [text, bytes] = [vocabulary.textOf(id), Array.from(vocabulary.bytesOf(id, true))];
    const isWhole = new TextEncoder().encode(text).join() === bytes.join();
    return { id, piece: isWhole ? text : bytes };
  };
  return { tokens: wantsPieces ? tokens.map(withPiece) : tokens };
}

export function detokenize({ vocabulary }: ServedModel, request: { tokens: number[] }): object {
  const fields = new Fields(request);
  const text = vocabulary.spell(check.integers("tokens", fields.take("tokens")));
  fields.refuseRest();
  return { content: text, prompt: text };
}

export async function renderChat(model: ServedModel, request: ChatCompletionRequest, { signal }: JobOptions) {
  return render(model, (await checkChat(model, request, signal)).prompt, signal);
}

export async function applyTemplate(
  model: ServedModel,
  request: ChatCompletionRequest,
  job: JobOptions,
): Promise<object> {
  const { text } = await renderChat(model, request, job);
  // As in llama.cpp, the prompt leaves out a BOS that the tokenizer will add.
  const [added] = await model.engine.preprocess("tokenize", ["", true, false]);
  const bos = added === model.info.bosToken ? model.vocabulary.textOf(added) : "";
  return { prompt: text.startsWith(bos) ? text.slice(bos.length) : text };
}

export async function countInputTokens(
  model: ServedModel,
  request: ChatCompletionRequest,
  job: JobOptions,
): Promise<object> {
  return { object: "response.input_tokens", input_tokens: (await renderChat(model, request, job)).tokenCount };
}

export function countResponseTokens(model: ServedModel, request: ResponseRequest, job: JobOptions): Promise<object> {
  return asChat(request, (chat) => countInputTokens(model, chat, job));
}
