// A llama.cpp that has what b9222 lacks, from the benchmarks' node-llama-cpp. Run `npm ci` in bench/ first.

import { getLlama } from "../../../bench/node_modules/node-llama-cpp/dist/index.js";

const llama = await getLlama({ gpu: false, build: "never", logLevel: "error" });

/** The log-probabilities at the positions that `wanted` picks. */
export async function logprobsOf(modelPath, tokens, wanted) {
  const model = await llama.loadModel({ modelPath });
  const context = await model.createContext({ contextSize: 512, flashAttention: false });
  const generateNext = { probabilities: true, options: { temperature: 1, topK: 0, topP: 1, minP: 0 } };
  const entries = tokens.map((token, position) => (wanted(position) ? [token, { generateNext }] : token));
  const rows = (await context.getSequence().controlledEvaluate(entries)).filter(Boolean).map(({ next }) => {
    const row = new Float32Array(next.probabilities.size);
    next.probabilities.forEach((probability, token) => (row[token] = Math.max(-30, Math.log(probability))));
    return row;
  });
  await model.dispose();
  return rows;
}

export async function embeddingsOf(modelPath, texts) {
  const model = await llama.loadModel({ modelPath });
  const context = await model.createEmbeddingContext({ contextSize: 512, batchSize: 512 });
  const vectors = [];
  for (const text of texts) vectors.push((await context.getEmbeddingFor(text)).vector);
  await model.dispose();
  return vectors;
}
