// A page that leans on what browsers do differently: Web Locks, `Request`, `Intl.Segmenter` and streams.
// In a frame it only holds the model.

import { createFetch, loadSharedModel } from "/weft/browser.js";
import { createLanguageModel } from "/weft/prompt-api.js";

const OPTIONS = { backend: "cpu", threads: 1 };

async function chores() {
  const frame = Object.assign(document.createElement("iframe"), { src: location.href });
  await new Promise((resolve) => (frame.onload = resolve) && document.body.append(frame));
  await frame.contentWindow.outcome;

  let workers = 0;
  window.Worker = new Proxy(Worker, { construct: (Class, parameters) => (workers++, new Class(...parameters)) });
  const model = await loadSharedModel("tiny.gguf", OPTIONS);
  const fetch = createFetch({ tiny: model, other: () => Promise.reject(new Error("the wrong model")) });
  const body = JSON.stringify({ model: "tiny", prompt: "hello", seed: 1, max_tokens: 20, ignore_eos: true });
  async function complete() {
    const response = await fetch("http://weft/v1/completions", { method: "POST", body });
    return { text: (await response.json()).choices[0].text, workers };
  }
  const asGuest = await complete();
  frame.remove();
  const asHolder = await complete();

  const slices = await model.splitText("Warp runs up. Weft runs across. 布が織れた。次も織る。", { maxTokens: 20 });
  const session = await createLanguageModel("tiny.gguf", OPTIONS).create();
  const stream = session.promptStreaming("Which?", { responseConstraint: /warp|weft/u });
  const word = await new Response(stream.pipeThrough(new TextEncoderStream())).text();
  return { asGuest, asHolder, slices: slices.map(({ text }) => text), word };
}

globalThis.outcome =
  window === top ? chores().catch((error) => ({ error: String(error) })) : loadSharedModel("tiny.gguf", OPTIONS);
