// The chat section's work, on the public API and by the page's clock.

import { Batch, loadModel } from "/weft/browser.js";
import { promptOf, secondsOf } from "../workload.mjs";

/** The samplers that a chat request runs by default. */
const CHAIN = [
  { type: "top-k", k: 40 },
  { type: "top-p", p: 0.95 },
  { type: "min-p", p: 0.05 },
  { type: "temperature", value: 0.8 },
  { type: "dist", seed: 1 },
];

let model, context;

export async function load({ threads, draft }) {
  const options = { backend: "cpu", threads, draft, cache: false, context: { contextSize: 4096 } };
  model = await loadModel(document.querySelector("input").files[0], options);
  context = await model.createContext({ samplers: { 0: CHAIN } });
}

/** Tokens a second from a loop around `decode`. */
export async function bare({ messages, max_tokens }) {
  await context.memory.clear();
  const next = async (tokens) => (await context.decode(Batch.from(tokens))).getSampledTokenIth(-1);
  let token = await next(await model.tokenizeChat(messages));
  const seconds = await secondsOf(async () => {
    for (let step = 1; step < max_tokens; step++) token = await next([token]);
  });
  return { rate: (max_tokens - 1) / seconds };
}

/** Tokens a second from the end of the prompt to the last chunk, and the seconds of the whole request. */
export async function reply(request) {
  const asked = performance.now();
  let [start, text, timings] = [0, "", undefined];
  const onProgress = () => (start = performance.now());
  for await (const chunk of await model.chat.completions.create({ ...request, stream: true }, { onProgress })) {
    text += chunk.choices[0].delta.content ?? "";
    ({ timings } = chunk);
  }
  const rate = (1000 * (timings.predicted_n - 1)) / (performance.now() - start);
  const seconds = (performance.now() - asked) / 1000;
  return { rate, seconds, text, drafted: timings.draft_n, accepted: timings.draft_n_accepted };
}

/** Seconds from an abort until a further request has its token, which includes one whole step after the stop itself. */
export async function stop({ promptLength, afterMs }) {
  const controller = new AbortController();
  const request = { prompt: promptOf(promptLength), max_tokens: -1, ignore_eos: true, cache_prompt: false };
  await model.completions.create({ ...request, stream: true }, { signal: controller.signal });
  await new Promise((resolve) => setTimeout(resolve, afterMs));
  controller.abort();
  return { seconds: await secondsOf(() => model.completions.create({ prompt: promptOf(1), max_tokens: 1 })) };
}
