// How fast this machine can read memory and multiply in wasm. Other sections give Weft's speed as a share of that.

import { assembleKernels } from "../limit-kernels.mjs";
import { figure, percent, printTable } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";

const KERNELS = ["oneStream", "fourStreams", "dot16", "dot32"];
const STREAMED_BYTES = 256 * 2 ** 20;
const SECONDS = 0.05;
const ROUNDS = 4;

const measured = new Map();

async function measure(arena, threads) {
  const page = await arena.page("limits");
  await page.call("load", { binary: [...assembleKernels()], threads, bytes: STREAMED_BYTES });
  const turns = KERNELS.map((kernel) => [kernel, () => page.call("run", { kernel, seconds: SECONDS })]);
  const series = await alternate(ROUNDS, Object.fromEntries(turns));
  // A limit is the best that was seen, which also leaves out the first round's baseline code.
  const best = Object.fromEntries(KERNELS.map((kernel) => [kernel, Math.max(...series(kernel, "rate"))]));
  return { ...best, bytes: Math.max(best.oneStream, best.fourStreams), multiplyAdds: Math.max(best.dot16, best.dot32) };
}

/** `bytes` and `multiplyAdds` per second. Measured once in a run, so that all tables agree. */
export async function limitsOf(arena, threads) {
  if (!measured.has(threads)) measured.set(threads, await arena.match(() => measure(arena, threads)));
  return measured.get(threads);
}

/** The share of the peak that some rates in tokens a second stand for. `more` is the multiply-adds besides the layers'. */
export const shareOfPeak = (rates, file, limits, more = 0) =>
  percent((median(rates) * (file.multiplyAddsPerToken + more)) / limits.multiplyAdds);

/** Likewise of the memory's bandwidth. `more` is the bytes besides the weights. */
export const shareOfStreamed = (rates, file, limits, more = 0) =>
  percent((median(rates) * (file.bytesPerStep + more)) / limits.bytes);

export async function limits({ arena, threadCounts }) {
  const billions = (...rates) => rates.map((rate) => figure(rate / 1e9)).join(" / ");
  const rows = [];
  for (const threads of threadCounts) {
    const { bytes, multiplyAdds, oneStream, fourStreams, dot16, dot32 } = await limitsOf(arena, threads);
    rows.push({
      Threads: threads,
      "Streamed GB/s": `**${billions(bytes)}**`,
      "One stream / four": billions(oneStream, fourStreams),
      "Billion multiply-adds/s": `**${billions(multiplyAdds)}**`,
      "16-bit dot / 32-bit": billions(dot16, dot32),
    });
  }
  printTable("This machine's limits", `In wasm, in Chromium. The best of ${ROUNDS} runs.`, rows);
}
