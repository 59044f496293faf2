// Whether a process gets its memory back from the models that it has disposed of. No garbage collection is forced.

import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { launchChromium } from "../../tests/support/browser/chromium.mjs";
import { megabytes, printTable } from "../report.mjs";
import { renderersOf, residentBytes } from "../resident.mjs";

const ROUNDS = 20;
/** A browser ends workers in the background. */
const SETTLE_MS = 3000;

/** `call` takes "firstToken" and "dispose". */
async function measure(call, resident, threads) {
  const settled = () => setTimeout(SETTLE_MS).then(resident);
  const sizes = { start: await settled(), peak: 0 };
  for (let round = 1; round <= ROUNDS; round++) {
    await call("firstToken", { threads, contextSize: 512 });
    sizes.peak = Math.max(sizes.peak, await resident());
    await call("dispose");
    if (round === 1) sizes.first = await settled();
  }
  return {
    "At the start": megabytes(sizes.start),
    "Most with a model": megabytes(sizes.peak),
    "After 1 round": megabytes(sizes.first),
    [`After ${ROUNDS}`]: megabytes(await settled()),
  };
}

const HOSTS = {
  async Node({ file }, threads) {
    const child = fork(new URL("../contestants/weft-process.mjs", import.meta.url), [file.path]);
    const ended = once(child, "exit").then(() => Promise.reject(new Error("the process ended")));
    const call = (...request) => (child.send(request), Promise.race([once(child, "message"), ended]));
    ended.catch(() => {});
    return measure(call, () => residentBytes([child.pid]), threads).finally(() => child.kill());
  },

  /** A browser of its own, so that no other section's pages count. */
  async Chromium({ arena, file }, threads) {
    const browser = await launchChromium();
    try {
      const resident = async () => residentBytes(await renderersOf(browser));
      return await arena.match(async () =>
        measure((await arena.page("weft", file, { browser })).call, resident, threads),
      );
    } finally {
      await browser.close();
    }
  },
};

export async function memory(run) {
  const rows = [];
  for (const [name, host] of Object.entries(HOSTS)) {
    for (const threads of run.threadCounts) rows.push({ Host: name, Threads: threads, ...(await host(run, threads)) });
  }
  const note = `${run.file.name}. Resident MB of Node's process, or of Chromium's renderers.`;
  printTable(`Memory over ${ROUNDS} rounds of load, decode and dispose`, note, rows);
}
