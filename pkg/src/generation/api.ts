import { createChatCompletion } from "./chat.js";
import { createCompletion } from "./completions.js";
import type { Host } from "./stream.js";
import type * as api from "./types.js";

export interface Chat {
  readonly completions: {
    readonly create: api.Create<api.ChatCompletionRequest, api.ChatCompletion, api.ChatCompletionChunk>;
  };
}

export interface Completions {
  readonly create: api.Create<api.CompletionRequest, api.Completion, api.CompletionChunk>;
}

/** @internal */
export function generationApi(host: Host): { chat: Chat; completions: Completions } {
  return {
    chat: { completions: { create: createChatCompletion.bind(null, host) as Chat["completions"]["create"] } },
    completions: { create: createCompletion.bind(null, host) as Completions["create"] },
  };
}
