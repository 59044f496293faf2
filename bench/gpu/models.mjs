// Times seeded models through the package's own API, and each kernel of their passes.

import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Batch, loadModel } from "../../pkg/src/node.ts";
import { ggufParts } from "../../tests/support/models/gguf.mjs";
import { llamaTensors } from "../../tests/support/models/families/llama.mjs";
import { headNorms, weigh } from "../../tests/support/models/families/parts.mjs";
import { tinyVocabulary } from "../../tests/support/models/vocabulary.mjs";
import { FOLDER } from "./dawn.mjs";
import { median } from "./timestamps.mjs";

/** The shapes of Qwen3-0.6B and SmolLM2-1.7B. */
export const SHAPES = {
  "0.6B": {
    family: "qwen3",
    type: "Q4_K",
    layers: 28,
    width: 1024,
    feedForward: 3072,
    heads: 16,
    keyHeads: 8,
    headSize: 128,
    vocabSize: 151_936,
  },
  "1.7B": {
    family: "llama",
    type: "Q4_0",
    layers: 24,
    width: 2048,
    feedForward: 8192,
    heads: 32,
    keyHeads: 32,
    headSize: 64,
    vocabSize: 49_152,
  },
};
const SEEDED_ROWS = 64;
/** A measurement is repeated up to so often, for as long as it has taken less than this. */
const [ROUNDS, ROUNDS_MS] = [5, 20_000];

/** Drawing a billion weights would take most of a run, so a matrix repeats its first rows. */
function weighQuickly(tensor, type) {
  const [columns, rows] = tensor.shape;
  if (!rows) return weigh(tensor, type);
  const { data, ...first } = weigh({ ...tensor, shape: [columns, SEEDED_ROWS] }, type);
  const pattern = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return { ...first, shape: tensor.shape, data: Buffer.alloc((pattern.length * rows) / SEEDED_ROWS, pattern) };
}

function seededModel({ family, type, ...shape }) {
  const { layers, width, feedForward, heads, keyHeads, headSize, vocabSize } = shape;
  const tensors = llamaTensors(shape);
  for (let layer = 0; family === "qwen3" && layer < layers; layer++) {
    tensors.push(...headNorms(headSize).map((norm) => ({ ...norm, name: `blk.${layer}.${norm.name}` })));
  }
  const settings = {
    block_count: layers,
    context_length: 8192,
    embedding_length: width,
    feed_forward_length: feedForward,
    "attention.head_count": heads,
    "attention.head_count_kv": keyHeads,
    "attention.key_length": headSize,
    "attention.layer_norm_rms_epsilon": 1e-5,
  };
  const keys = Object.fromEntries(Object.entries(settings).map(([key, value]) => [`${family}.${key}`, value]));
  const metadata = { "general.architecture": family, ...keys, ...tinyVocabulary(vocabSize) };
  return { metadata, tensors: tensors.map((tensor) => weighQuickly(tensor, type)) };
}

/** The median of what `measure` gives, after a round in which the GPU's clock rises. */
async function typical(measure) {
  const [results, start] = [[], performance.now()];
  while (results.length < 2 || (results.length <= ROUNDS && performance.now() - start < ROUNDS_MS)) {
    results.push(await measure());
  }
  return median(results.slice(1));
}

async function perSecond(count, work) {
  const start = performance.now();
  await work();
  return (1000 * count) / (performance.now() - start);
}

/** Resolves to the seconds that a decode's dispatches take on the `gpu` and on the `host`, and to its `kernels`. */
async function profile(decode) {
  const channel = new BroadcastChannel("profile");
  const ask = async (command) => (channel.postMessage(command), (await once(channel, "message"))[0].data);
  await ask("record");
  await decode();
  return ask("time").finally(() => channel.close());
}

async function measure(model, shape, { promptTokens, replyTokens }) {
  const prompt = Array.from({ length: promptTokens }, (_, index) => 1 + (index % 250));
  const context = await model.createContext({ samplers: { 0: [{ type: "greedy" }] } });
  const step = () => context.decode(Batch.from([1]));
  const prefill = await typical(async () => {
    await context.memory.clear();
    return perSecond(promptTokens, () => context.decode(Batch.from(prompt)));
  });
  const stepwise = await typical(async () => {
    await context.memory.remove(0, promptTokens);
    return perSecond(replyTokens, async () => {
      for (let token = 0; token < replyTokens; token++) await step();
    });
  });
  await context.memory.remove(0, promptTokens);
  const generating = await profile(step);
  const attention = generating.kernels.find(({ name }) => name === "attention");
  attention.bytes = 4 * shape.keyHeads * shape.headSize * (promptTokens + 1);
  await context.memory.clear();
  const prefilling = await profile(() => context.decode(Batch.from(prompt)));
  await context.dispose();

  const request = { prompt, max_tokens: replyTokens + 1, ignore_eos: true, seed: 1, speculate: false };
  const generation = await typical(async () => (await model.completions.create(request)).timings.predicted_per_second);
  return { prefill, generation, stepwise, generating, prefilling };
}

/** Resolves to the figures of a model of this shape, and to what "auto" then makes of it. */
export async function benchmarkModel(shape, lengths) {
  const folder = await mkdtemp(join(tmpdir(), "weft-gpu-"));
  process.env.WEFT_MODEL_CACHE = folder;
  try {
    const path = join(folder, "model.gguf");
    await writeFile(path, ggufParts(seededModel(shape)));
    const load = async (backend) => {
      let firstByteMs;
      const [start, onProgress] = [performance.now(), () => (firstByteMs ??= performance.now() - start)];
      return { model: await loadModel(path, { backend, assetsUrl: FOLDER, onProgress }), firstByteMs };
    };
    const { model, firstByteMs } = await load("webgpu");
    const figures = await measure(model, shape, lengths).finally(() => model.dispose());
    const again = await load("auto");
    await again.model.dispose();
    return { ...figures, gpu: model.runtime.gpu, readyMs: [firstByteMs, again.firstByteMs], auto: again.model.runtime };
  } finally {
    await rm(folder, { recursive: true });
  }
}
