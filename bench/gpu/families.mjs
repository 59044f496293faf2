// Compares each family's tiny model on the GPU with the CPU, through the package's own API.

import { Batch, loadModel } from "../../pkg/src/node.ts";
import { writeGguf } from "../../tests/support/models/gguf.mjs";
import { FAMILIES } from "../../tests/support/models/tiny-families.mjs";
import { klDivergence, logSoftmax, mean } from "../../tests/support/numbers.mjs";
import { FOLDER } from "./dawn.mjs";

/** A name, a model, the options of its context, and the most that it may diverge. */
const CASES = [
  ...Object.entries(FAMILIES).map(([name, build]) => [name, build, {}, 1e-4]),
  ["llama with a quantised cache", FAMILIES.llama, { kvType: "q8" }, 1e-3],
];
/** A prompt, a short batch, and steps whose context is cut into parts. */
const LENGTHS = [143, 4, 1, 1, 1];

async function logprobsOn(backend, file, options) {
  const model = await loadModel(file, { backend, assetsUrl: FOLDER, cache: false, threads: 1 });
  try {
    const [context, rows] = [await model.createContext(options), []];
    for (const length of LENGTHS) {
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
  for (const [name, build, options, limit] of CASES) {
    const file = new Blob([writeGguf(build())]);
    const [cpu, { rows, rejected }] = await Promise.all(
      ["cpu", "webgpu"].map((backend) => logprobsOn(backend, file, options)),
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
