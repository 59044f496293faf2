// Compares tiny decoders, which have every kind of layer, on the GPU with the CPU, through the package's own API.

import { Batch, loadModel } from "../../pkg/src/node.ts";
import { writeGguf } from "../../tests/support/models/gguf.mjs";
import { FAMILIES } from "../../tests/support/models/tiny-families.mjs";
import { klDivergence, logSoftmax, mean } from "../../tests/support/numbers.mjs";
import { FOLDER } from "./dawn.mjs";

/** A prompt, a short batch, and steps whose context is cut into parts. */
const USUAL = { lengths: [143, 4, 1, 1, 1], limit: 1e-4 };
const LONG = { ...USUAL, lengths: [512, 600, 1, 1], options: { contextSize: 1200 } };
const CASES = [
  ...Object.entries(FAMILIES).map(([name, build]) => ({ ...USUAL, name, build })),
  ...["llama", "qwen35"].map((name) => ({ ...LONG, name: `${name} in whole passes`, build: FAMILIES[name] })),
  { ...USUAL, name: "llama with a quantised cache", build: FAMILIES.llama, options: { kvType: "q8" }, limit: 1e-3 },
];

async function logprobsOn(backend, file, { lengths, options }) {
  const model = await loadModel(file, { backend, assetsUrl: FOLDER, cache: false, threads: 1 });
  try {
    const [context, rows] = [await model.createContext(options), []];
    for (const length of lengths) {
      const batch = new Batch();
      for (let at = 0; at < length; at++) batch.add((37 * (rows.length + at)) % 251, { logits: true });
      const outputs = await context.decode(batch);
      rows.push(...outputs.indices.map((index) => logSoftmax(outputs.getLogitsIth(index))));
    }
    return { rows, rejected: model.runtime.gpu?.rejected };
  } finally {
    await model.dispose();
  }
}

/** Resolves to `{ name, divergence, limit, rejected }` for each case. */
export async function compareFamilies() {
  const outcomes = [];
  for (const { name, build, limit, ...run } of CASES) {
    const file = new Blob([writeGguf(build())]);
    const [cpu, { rows, rejected }] = await Promise.all(
      ["cpu", "webgpu"].map((backend) => logprobsOn(backend, file, run)),
    );
    outcomes.push({
      name,
      divergence: mean(rows.map((row, index) => klDivergence(cpu.rows[index], row))),
      limit,
      rejected,
    });
  }
  return outcomes;
}
