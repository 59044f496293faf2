// The calls that a model has in common with OpenAI's client.

import type { JobOptions } from "../shared/types.js";
import type { CreateTranscription } from "./audio-types.js";
import { createChatCompletion } from "./chat.js";
import { createCompletion } from "./completions.js";
import { createEmbeddings, type CreateEmbeddings } from "./embeddings.js";
import type { ServedModel } from "./request.js";
import { createResponse } from "./responses.js";
import type { ModelResponse, ResponseEvent, ResponseRequest } from "./responses-types.js";
import type * as api from "./types.js";

type CreateChat = api.Create<api.ChatCompletionRequest, api.ChatCompletion, api.ChatCompletionChunk>;
type CreateCompletion = api.Create<api.CompletionRequest, api.Completion, api.CompletionChunk>;
type CreateResponse = api.Create<ResponseRequest, ModelResponse, ResponseEvent>;

export interface OpenAiCalls {
  chat: { readonly completions: { readonly create: CreateChat } };
  completions: { readonly create: CreateCompletion };
  responses: { readonly create: CreateResponse };
  embeddings: { readonly create: CreateEmbeddings };
  audio: {
    readonly transcriptions: { readonly create: CreateTranscription };
    readonly translations: { readonly create: CreateTranscription };
  };
}

/** @internal */
export function openAiCalls(model: ServedModel): OpenAiCalls {
  const kept =
    <Request, Reply>(create: (model: ServedModel, request: Request, options?: JobOptions) => Promise<Reply>) =>
    (request: Request, options?: JobOptions) =>
      model.adapters.keepDuring(create(model, request, options));
  return {
    chat: { completions: { create: kept(createChatCompletion) as CreateChat } },
    completions: { create: kept(createCompletion) as CreateCompletion },
    responses: { create: kept(createResponse) as CreateResponse },
    embeddings: { create: createEmbeddings.bind(null, model) as CreateEmbeddings },
    audio: {
      transcriptions: { create: model.speech.bind(null, "transcribe") as CreateTranscription },
      translations: { create: model.speech.bind(null, "translate") as CreateTranscription },
    },
  };
}
