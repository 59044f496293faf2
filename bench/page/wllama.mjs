// wllama's side of each section.

import { Wllama } from "../node_modules/@wllama/wllama/esm/index.js";
import { secondsOf } from "../workload.mjs";

const WASM = new URL("../node_modules/@wllama/wllama/esm/wasm/wllama.wasm", import.meta.url).href;

let wllama;

function complete(promptLength, tokens) {
  // wllama takes no token ids. This word is one token in any vocabulary for English.
  const request = { prompt: " the".repeat(promptLength), max_tokens: tokens };
  return wllama.createCompletion({ ...request, temperature: 0, ignore_eos: true, cache_prompt: false });
}

export async function start({ threads, contextSize }) {
  wllama = new Wllama({ default: WASM }, { suppressNativeLog: true });
  // Its builds for older browsers come from a CDN.
  wllama.setCompat(null);
  const settings = { n_threads: threads, n_ctx: contextSize, n_gpu_layers: 0, n_parallel: 1, warmup: false };
  await wllama.loadModel([...document.querySelector("input").files], settings);
  return wllama;
}

export const load = async (options) => ({ threads: (await start(options)).getNumThreads() });

/** The rates by wllama's own clock. Its first token comes with the prompt, so one more is asked for. */
export async function turn({ prefill, generate }) {
  const { timings } = await complete(prefill - Number(wllama.mustAddBosToken()), generate + 1);
  if (timings.prompt_n !== prefill || timings.predicted_n !== generate + 1) {
    throw new Error(`wllama did other work than it was asked for: ${JSON.stringify(timings)}`);
  }
  return { prefill: (1000 * prefill) / timings.prompt_ms, generation: (1000 * generate) / timings.predicted_ms };
}

export async function firstToken(options) {
  return { seconds: await secondsOf(() => load(options).then(() => complete(1, 1))) };
}
