// Weft against native llama.cpp.

import { megabytes, printTable, rateColumns } from "../report.mjs";
import { median } from "../rounds.mjs";
import { AT_DEPTH, STANDARD } from "../workload.mjs";
import { compare, rowsByThreads } from "./compare.mjs";
import { limitsOf, shareOfPeak, shareOfStreamed } from "./limits.mjs";

const DEPTH = AT_DEPTH.depth;
const MEMORY_ALLOWANCE = 64e6;
const TOKENS_HELD = STANDARD.prefill + STANDARD.generate;

/** Starts Weft, and one llama.cpp for each flash attention setting, named after that setting. */
async function enter({ arena, flashAttention }, file, options) {
  const contestants = { weft: await arena.weft(file, { ...options, weigh: true }) };
  for (const setting of flashAttention) {
    contestants[setting] = await arena.native(file, { ...options, flashAttention: setting === "on" });
  }
  return contestants;
}

/**
 * On a CPU flash attention is not always faster, so each figure is compared with the setting whose median is better.
 */
function againstBest(series, { flashAttention }) {
  const best = (figure) => flashAttention.toSorted((a, b) => median(series(b, figure)) - median(series(a, figure)))[0];
  return {
    ...rateColumns((name, figure) => series(name === "native" ? best(figure) : name, figure), "weft", "native"),
    "Native's flash attention": `${best("prefill")}, ${best("generation")}`,
  };
}

async function race(run, file, threads) {
  const limits = await limitsOf(run.arena, threads);
  const contestants = await enter(run, file, { threads });
  const { weft, [run.flashAttention[0]]: native } = contestants;
  const series = await compare(run.rounds ?? 3, STANDARD, contestants);
  const { heapBytes } = await weft.call("stats");
  const { repackedBytes } = await native.call("describe");
  const { loadedBytes, simd } = weft.runtime;
  const names = { Model: file.name, Threads: threads };
  return {
    rates: { ...names, ...againstBest(series, run), "Native repacks, MB": megabytes(repackedBytes) },
    shares: {
      ...names,
      Build: simd,
      "Prefill, of peak": shareOfPeak(series("weft", "prefill"), file, limits),
      "Generation, of streamed": shareOfStreamed(series("weft", "generation"), file, limits),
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
  const { file, cores, rounds = 3 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const contestants = await enter(run, file, { threads, contextSize: DEPTH + 2 * AT_DEPTH.prefill });
    // Filling the KV caches is not timed, so the contestants do it at the same time where the cores allow.
    const empty = Object.values(contestants);
    const fillInTurn = async () => {
      while (empty.length > 0) await empty.pop().call("turn", { prefill: DEPTH, generate: 1 });
    };
    await Promise.all(Array.from({ length: Math.max(1, Math.floor(cores / threads)) }, fillInTurn));
    return againstBest(await compare(rounds, AT_DEPTH, contestants), run);
  });
  printTable(
    `At a depth of ${DEPTH} tokens`,
    `${file.name}. Weft / native. Prefill of ${AT_DEPTH.prefill} tokens, then generation of ${AT_DEPTH.generate}.`,
    rows,
  );
}
