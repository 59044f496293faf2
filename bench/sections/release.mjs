// Weft against its last release, with each figure's share of this machine's limits.

import { launchFirefox } from "../contestants/browsers.mjs";
import { figure, printTable, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";
import { AT_DEPTH, STANDARD, TOGETHER } from "../workload.mjs";
import { limitsOf, shareOfPeak, shareOfStreamed } from "./limits.mjs";

const STORY = {
  prompt: "In a small village by the sea there lived",
  seed: 1,
  max_tokens: 48,
  ignore_eos: true,
  speculate: false,
};

const withOutputs = (rates, file, limits) => shareOfPeak(rates, file, limits, file.outputMultiplyAdds);

/** A turn gives several figures. Each has the key of its rate, and the way to its share. */
const WORKS = {
  standard: {
    turn: (call) => call("turn", STANDARD),
    figures: { Prefill: ["prefill", shareOfPeak], Generation: ["generation", shareOfStreamed] },
  },
  together: {
    prepare: (call) => call("together", { ...TOGETHER, generate: 2 }),
    turn: (call) => call("together", TOGETHER),
    figures: { [`${TOGETHER.sequences} sequences`]: ["generation", withOutputs] },
  },
  samplers: {
    prepare: (call) => call("complete", STORY),
    turn: (call) => call("complete", STORY),
    figures: { "Default samplers": ["generation", shareOfStreamed] },
  },
  depth: {
    prepare: (call) => call("turn", { prefill: AT_DEPTH.depth, generate: AT_DEPTH.generate }),
    turn: (call) => call("turn", AT_DEPTH),
    figures: {
      "Prefill at depth": [
        "prefill",
        (rates, file, limits) => shareOfPeak(rates, file, limits, AT_DEPTH.depth * file.multiplyAddsPerKey),
      ],
      "Generation at depth": [
        "generation",
        (rates, file, limits) => shareOfStreamed(rates, file, limits, AT_DEPTH.depth * file.cacheBytesPerToken),
      ],
    },
  },
};

export const RELEASE_WORKS = Object.keys(WORKS);

async function race({ arena, rounds = 5, works, simd }, file, threads, browser) {
  const limits = await limitsOf(arena, threads);
  const options = { threads, simd, browser, sequences: TOGETHER.sequences, contextSize: AT_DEPTH.depth + 512 };
  const [ours, theirs] = [await arena.weft(file, options), await arena.weft(file, { ...options, isRelease: true })];
  const rows = [];
  for (const { prepare, turn, figures } of works.map((name) => WORKS[name])) {
    for (const { call } of [ours, theirs]) await prepare?.(call);
    const series = await alternate(rounds, { ours: () => turn(ours.call), theirs: () => turn(theirs.call) });
    for (const [name, [key, shareOf]] of Object.entries(figures)) {
      const rates = [series("ours", key), series("theirs", key)];
      rows.push({
        Model: file.name,
        Threads: threads,
        Work: name,
        Speed: ratio(...rates),
        "Tokens/s": rates.map((each) => figure(median(each))).join(" / "),
        "Share of the limit": shareOf(rates[0], file, limits),
      });
    }
  }
  return rows;
}

export async function release(run) {
  const [rows, browser] = [[], run.inFirefox ? await launchFirefox() : undefined];
  try {
    for (const file of run.files) {
      for (const threads of run.threadCounts)
        rows.push(...(await run.arena.match(() => race(run, file, threads, browser))));
    }
    const note =
      `This build / the release, in ${browser ? await browser.version() : "Chromium"}, with \`simd: "${run.simd}"\`. ` +
      "The limit of a prefill, and of several sequences, is the peak. That of generation is the memory's bandwidth.";
    printTable("Against the release", note, rows);
  } finally {
    await browser?.close();
  }
}
