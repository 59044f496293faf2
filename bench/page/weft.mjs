// Weft's side of each section, on the public API.

import { Batch, loadModel } from "/weft/browser.js";
import { median } from "../rounds.mjs";
import { generateTogether, promptOf, secondsOf, takeTurn, timeTokens, weftSequence } from "../workload.mjs";

const GREEDY = [{ type: "greedy" }];

let model, context, adapter;

async function heapWithoutWork() {
  const smallest = await model.createContext({ contextSize: 1, microBatchSize: 1 });
  const { heapBytes } = await smallest.stats();
  await smallest.dispose();
  return heapBytes;
}

export async function load({ threads, simd, contextSize, sequences = 1, weigh = false }) {
  model = await loadModel(document.querySelector("input").files[0], { backend: "cpu", threads, simd });
  const loadedBytes = weigh ? await heapWithoutWork() : undefined;
  const samplers = Object.fromEntries(Array.from({ length: sequences }, (_, seq) => [seq, GREEDY]));
  context = await model.createContext({ contextSize, sequences, samplers });
  return { ...model.runtime, loadedBytes };
}

export const dispose = () => model.dispose();

export const turn = (work) => takeTurn(weftSequence(Batch, context), work);
export const together = (work) => generateTogether(Batch, context, work);

export async function loadAdapter(base64) {
  adapter = await model.loadAdapter(new Blob([Uint8Array.fromBase64(base64)]));
}

/** A turn that is "plain", or has the "adapter", "steering" or "outputs" in all layers. */
export async function turnWith({ kind, ...work }) {
  const { layerCount, attentionLayers, embeddingSize } = model.info;
  const [layers, vector] = [[...Array(layerCount).keys()], new Float32Array(embeddingSize).fill(0.01)];
  await context.setAdapters(0, kind === "adapter" ? [adapter] : null);
  await context.setSteering(0, kind === "steering" ? layers.map((layer) => ({ layer, vector })) : null);
  async function decode(tokens) {
    const batch = new Batch();
    for (const token of tokens.slice(0, -1)) batch.add(token);
    batch.add(tokens.at(-1), {
      logits: true,
      ...(kind === "outputs" && { hiddenStates: layers, attention: attentionLayers }),
    });
    return (await context.decode(batch)).getSampledTokenIth(-1);
  }
  return takeTurn({ ...weftSequence(Batch, context), decode }, work);
}

/** Tokens a second after the first, of a text completion. */
export async function complete(request) {
  const { timings } = await model.completions.create(request);
  return { generation: (1000 * (timings.predicted_n - 1)) / timings.predicted_ms };
}

export const tokenize = (text) => timeTokens(() => model.tokenize(text, { addSpecial: false }));

export const stats = () => context.stats();

export async function firstToken(options) {
  return { seconds: await secondsOf(() => load(options).then(() => context.decode(Batch.from(promptOf(1))))) };
}

/**
 * Median seconds for a step that runs `chain` once, and for each further run of it. Sequences that share an entry
 * each draw from its row, so a step with many sharers multiplies the chain's cost and nothing else.
 */
export async function sampleShared({ text, chain, sharers }) {
  const everyone = Array.from({ length: sharers }, (_, seq) => seq);
  const samplers = Object.fromEntries(everyone.map((seq) => [seq, chain]));
  const single = await model.createContext({ samplers: { 0: chain } });
  const shared = await model.createContext({ sequences: sharers, samplers });
  const [steps, draws] = [[], []];
  for (const token of await model.tokenize(text)) {
    const step = await secondsOf(() => single.decode(Batch.from([token])));
    const sharedStep = await secondsOf(() => shared.decode(Batch.from([token], { seq: everyone })));
    steps.push(step);
    draws.push((sharedStep - step) / (sharers - 1));
  }
  await Promise.all([single.dispose(), shared.dispose()]);
  return { step: median(steps), chain: median(draws) };
}

/** One window as `perplexity` evaluates it. */
export async function stridedWindow({ window, stride }) {
  let result;
  const text = promptOf(window + stride);
  const seconds = await secondsOf(async () => (result = await model.perplexity(text, { window, stride, chunks: 1 })));
  return { seconds, perplexity: result.perplexity, outputRows: result.outputRows };
}

/** The same window as in `stridedWindow`, decoded with an output for every entry. */
export async function flaggedWindow({ window, stride }) {
  const text = promptOf(window + 1);
  if ((await model.tokenize("")).length > 0) text[0] = model.info.bosToken;
  let own, outputs;
  const seconds = await secondsOf(async () => {
    own = await model.createContext({ contextSize: window });
    const batch = new Batch();
    for (let index = 0; index < window; index++) batch.add(text[index], { targets: [text[index + 1]] });
    outputs = await own.decode(batch);
  });
  const { outputRows } = await own.stats();
  await own.dispose();
  const scored = outputs.indices.slice(-stride - 1, -1);
  const logprob = scored.reduce((sum, index) => sum + outputs.getLogprobsIth(index)[0], 0);
  return { seconds, perplexity: Math.exp(-logprob / stride), outputRows };
}
