// Weft against wllama, and against itself in another browser.

import { launchFirefox } from "../contestants/browsers.mjs";
import { figure, printTable, rateColumns, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";
import { STANDARD } from "../workload.mjs";
import { compare, rowsByThreads } from "./compare.mjs";

/** wllama is slow enough for a few tokens to give a steady rate. */
const WLLAMA_WORK = { ...STANDARD, generate: 8 };

export async function wllama(run) {
  const { arena, file, rounds = 1 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const contestants = {
      auto: await arena.weft(file, { threads }),
      wllama: await arena.wllama(file, { threads }),
      simd128: await arena.weft(file, { threads, simd: "simd128" }),
    };
    const series = await alternate(rounds, {
      auto: () => contestants.auto.call("turn", STANDARD),
      wllama: () => contestants.wllama.call("turn", WLLAMA_WORK),
      simd128: () => contestants.simd128.call("turn", STANDARD),
    });
    const row = (name) => ({ Build: contestants[name].runtime.simd, ...rateColumns(series, name, "wllama") });
    return [row("auto"), row("simd128")];
  });
  const note =
    `${file.name}. Weft / wllama. Prefill of ${STANDARD.prefill} tokens, ` +
    `then generation of ${STANDARD.generate} / ${WLLAMA_WORK.generate}.`;
  printTable("Against wllama", note, rows);
}

export async function load(run) {
  const { arena, file, rounds = 3 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const firstToken = (script) => () =>
      arena.match(async () => (await arena.page(script, file)).call("firstToken", { threads, contextSize: 512 }));
    const turns = { weft: firstToken("weft"), wllama: firstToken("wllama") };
    // Brings the file into the system's cache, for both alike.
    await turns.weft();
    const series = await alternate(rounds, turns);
    const seconds = [series("weft", "seconds"), series("wllama", "seconds")];
    return { Time: ratio(...seconds), Seconds: seconds.map((each) => figure(median(each))).join(" / ") };
  });
  printTable("From a local file to the first token", `${file.name}. Weft / wllama; less is better.`, rows);
}

export async function firefox(run) {
  const { arena, file, rounds = 3 } = run;
  const browser = await launchFirefox();
  try {
    const rows = await rowsByThreads(run, async (threads) => {
      const firefox = await arena.weft(file, { threads, browser });
      const chromium = await arena.weft(file, { threads });
      const series = await compare(rounds, STANDARD, { firefox, chromium });
      return { "Firefox's build": firefox.runtime.simd, ...rateColumns(series, "firefox", "chromium") };
    });
    printTable("In Firefox", `${file.name}. Weft in ${await browser.version()} / Weft in Chromium.`, rows);
  } finally {
    await browser.close();
  }
}
