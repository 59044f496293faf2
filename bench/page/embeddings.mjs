// The embeddings section's work, for Weft and for Transformers.js. Both get their files through the server's relay.

import { secondsOf } from "../workload.mjs";

const HUB = `${location.origin}/hub`;

async function weft({ threads, quantize }) {
  const { loadModel } = await import("/weft/browser.js");
  const options = { backend: "cpu", threads, quantize, hubUrl: HUB, cache: false };
  const model = await loadModel("hf:sentence-transformers/all-MiniLM-L6-v2", options);
  return async (input) => (await model.embeddings.create({ input })).data.map(({ embedding }) => embedding);
}

async function transformersJs({ threads }) {
  const { env, pipeline } = await import("../node_modules/@huggingface/transformers/dist/transformers.js");
  Object.assign(env, { remoteHost: `${HUB}/`, useBrowserCache: false, useWasmCache: false });
  // It would take its wasm from a CDN. These are the files that it asks for there.
  const { wasm } = env.backends.onnx;
  const folder = new URL("../node_modules/onnxruntime-web/dist/", import.meta.url);
  for (const [kind, url] of Object.entries(wasm.wasmPaths)) wasm.wasmPaths[kind] = folder + url.split("/").at(-1);
  wasm.numThreads = threads;
  const extract = await pipeline("feature-extraction", "Xenova/all-MiniLM-L6-v2");
  return async (texts) => (await extract(texts, { pooling: "mean", normalize: true })).tolist();
}

let embed;

export async function load({ library, ...options }) {
  embed = await { weft, transformersJs }[library](options);
}

/** Texts a second, and their vectors. Each list of `calls` goes into one call. */
export async function turn(calls) {
  const vectors = [];
  const seconds = await secondsOf(async () => {
    for (const texts of calls) vectors.push(...(await embed(texts)));
  });
  return { rate: vectors.length / seconds, vectors };
}
