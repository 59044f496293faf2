// Weft against native llama.cpp.

import { megabytes, percent, printTable, rateColumns } from "../report.mjs";
import { median } from "../rounds.mjs";
import { STANDARD } from "../workload.mjs";
import { compare, rowsByThreads } from "./compare.mjs";
import { limitsOf } from "./limits.mjs";

const DEPTH = 2048;
const MEMORY_ALLOWANCE = 64e6;
const TOKENS_HELD = STANDARD.prefill + STANDARD.generate;

async function race({ arena, rounds = 4 }, file, threads) {
  const limits = await limitsOf(arena, threads);
  const [weft, native] = await Promise.all([
    arena.weft(file, { threads, weigh: true }),
    arena.native(file, { threads }),
  ]);
  const series = await compare(rounds, STANDARD, { weft, native });
  const { heapBytes } = await weft.call("stats");
  const { repackedBytes } = await native.call("describe");
  const { loadedBytes, simd } = weft.runtime;
  const names = { Model: file.name, Threads: threads };
  return {
    rates: { ...names, ...rateColumns(series, "weft", "native"), "Native repacks, MB": megabytes(repackedBytes) },
    shares: {
      ...names,
      Build: simd,
      "Prefill, of peak": percent(
        (median(series("weft", "prefill")) * file.multiplyAddsPerToken) / limits.multiplyAdds,
      ),
      "Generation, of streamed": percent((median(series("weft", "generation")) * file.bytesPerStep) / limits.bytes),
    },
    memory: {
      ...names,
      File: megabytes(file.size),
      Loaded: megabytes(loadedBytes),
      "Loaded / file": `**${(loadedBytes / file.size).toFixed(2)} ×**`,
      Peak: `**${megabytes(heapBytes)}**`,
      "Weights + K/V + 64": megabytes(file.weightBytes + TOKENS_HELD * file.cacheBytesPerToken + MEMORY_ALLOWANCE),
    },
  };
}

export async function speed(run) {
  const results = [];
  for (const file of run.files) {
    for (const threads of run.threadCounts) results.push(await run.arena.match(() => race(run, file, threads)));
  }
  const rows = (table) => results.map((result) => result[table]);
  printTable(
    "Against native llama.cpp",
    `Weft / native. Prefill of ${STANDARD.prefill} tokens, then generation of ${STANDARD.generate}.`,
    rows("rates"),
  );
  printTable(
    "Weft's share of this machine's limits",
    "Prefill counts the multiply-adds of the weight matrices, and generation the file's bytes of weights. " +
      "Attention counts as time only.",
    rows("shares"),
  );
  printTable(
    "Wasm memory",
    `In MB. "Loaded" is all wasm memory before any decode: weights, vocabulary and fixed buffers. ` +
      `The limit for the peak counts the file's weights and the K/V of ${TOKENS_HELD} tokens.`,
    rows("memory"),
  );
}

export async function depth(run) {
  const { arena, file, rounds = 3 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const fill = (contestant) => contestant.call("turn", { prefill: DEPTH, generate: 1 });
    const options = { threads, contextSize: DEPTH + 2 * STANDARD.prefill };
    const [weft, native] = [await arena.weft(file, options), await arena.native(file, options)];
    // Filling is not timed, so it may overlap where the cores allow.
    if (2 * threads <= run.cores) await Promise.all([weft, native].map(fill));
    else await fill(weft).then(() => fill(native));
    return rateColumns(await compare(rounds, { ...STANDARD, depth: DEPTH }, { weft, native }), "weft", "native");
  });
  printTable(`At a depth of ${DEPTH} tokens`, `${file.name}. Weft / native.`, rows);
}
