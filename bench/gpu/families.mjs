// Compares tiny decoders, which have every kind of layer, on the GPU with the CPU, through the package's own API.

import { Batch, loadModel } from "../../pkg/src/node.ts";
import { decodeRows } from "../../tests/support/decode-rows.mjs";
import { writeGguf } from "../../tests/support/models/gguf.mjs";
import { FAMILIES } from "../../tests/support/models/tiny-families.mjs";
import { klDivergence, logSoftmax, mean, times } from "../../tests/support/numbers.mjs";
import { FOLDER } from "./dawn.mjs";

/** Where each batch ends: a prompt, a short batch, and steps whose context is cut into parts. */
const USUAL = { ends: [143, 147, 148, 149, 150], limit: 1e-4 };
const LONG = { ...USUAL, ends: [512, 1112, 1113, 1114], options: { contextSize: 1200 } };
const CASES = [
  ...Object.entries(FAMILIES).map(([name, build]) => ({ ...USUAL, name, build })),
  ...["llama", "qwen35"].map((name) => ({ ...LONG, name: `${name} in whole passes`, build: FAMILIES[name] })),
  { ...USUAL, name: "llama with a quantised cache", build: FAMILIES.llama, options: { kvType: "q8" }, limit: 1e-3 },
];

async function logprobsOn(backend, file, { ends, options }) {
  const model = await loadModel(file, { backend, assetsUrl: FOLDER, cache: false, threads: 1 });
  try {
    const tokens = times(ends.at(-1), (at) => (37 * at) % 251);
    const rows = await decodeRows({ Batch, model, tokens, ends, options });
    return { rows: rows.map(logSoftmax), rejected: model.runtime.gpu?.rejected };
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
