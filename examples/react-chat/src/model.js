// The model belongs to this module and not to a component, so no mount loads it again and no unmount frees it.

import { createOpenAI } from "@ai-sdk/openai";
import { DirectChatTransport, ToolLoopAgent } from "ai";
import { useEffect, useSyncExternalStore } from "react";
import { createFetch, loadModel } from "weft-llm";

const SOURCE = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

let state = {};
const listeners = new Set();

function publish(next) {
  state = next;
  for (const listener of listeners) listener();
}

function subscribe(listener) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

async function load() {
  publish({});
  try {
    const model = await loadModel(SOURCE, {
      // What is left of a chat that has been cut is evaluated again, so a small context keeps that pause short.
      context: { contextSize: 2048 },
      onProgress: ({ done, total }) => publish({ progress: done / total }),
    });
    publish({ isReady: true });
    return model;
  } catch (error) {
    publish({ error });
    throw error;
  }
}

// This fetch answers in the page. Its first request calls load(), and another does only if that has failed.
const fetch = createFetch({ local: load });
const start = () => void fetch("/health");

/** Starts the load, and gives its `progress`, `error` or `isReady`. */
export function useModel() {
  useEffect(start, []);
  return { ...useSyncExternalStore(subscribe, () => state), retry: start };
}

export const transport = new DirectChatTransport({
  agent: new ToolLoopAgent({
    model: createOpenAI({ apiKey: "none", fetch })("local"),
    instructions: "You are a helpful assistant. Answer briefly.",
    temperature: 0,
    maxOutputTokens: 500,
    // The SDK sends the whole chat each time, and Weft leaves out the oldest turns when they no longer fit.
    providerOptions: { openai: { store: false, truncation: "auto" } },
  }),
  // By default the SDK hides the message, as a server should.
  onError: (error) => error.message,
});
