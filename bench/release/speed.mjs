// The rates of a prompt, of generation on one sequence and on several, and of tokenizing.

import { figure, pairColumns, printTable } from "../report.mjs";
import { alternate } from "../rounds.mjs";
import { BRIEF } from "../workload.mjs";
import { withFreshStarts } from "./builds.mjs";

/**
 * The same machine code can be a third faster or slower for as long as a page lives, depending on where the JavaScript
 * engine happens to put it and its stack frame. So the rounds are spread over many pages.
 */
const ROUNDS_PER_LOAD = 4;

/**
 * Loads the model in both builds, and alternates `turn(call)` between them. The first turn after a load only warms up.
 * Returns `(key)` → that figure in each round, for this tree and for the release.
 */
async function measure({ builds, rounds = 120 }, site, threads, turn) {
  // The builds also take turns at being loaded first, in case that decides where their memory lies.
  const [loads, order] = [[], Object.entries(builds)];
  for (let left = rounds; left > 0; left -= ROUNDS_PER_LOAD, order.reverse()) {
    await withFreshStarts(Object.fromEntries(order), async (started) => {
      const turns = {};
      for (const [name, { call }] of Object.entries(started)) {
        await call("prepare", { source: `${site.url}/m.gguf`, threads });
        turns[name] = () => turn(call);
      }
      await alternate(1, turns);
      loads.push(await alternate(Math.min(left, ROUNDS_PER_LOAD), turns));
    });
  }
  return (key) => ["ours", "release"].map((name) => loads.flatMap((series) => series(name, key)));
}

const columns = (title, pair) => pairColumns(title, "tokens/s", pair);

async function decoding(run) {
  const rows = [];
  for (const site of run.sites) {
    for (const threads of run.threadCounts) {
      const rates = await measure(run, site, threads, (call) => call("decodingRates"));
      rows.push({
        Model: site.name,
        Threads: threads,
        ...columns("Prefill", rates("prefill")),
        ...columns("Generation", rates("generation")),
        ...columns(`${BRIEF.together.sequences} sequences`, rates("together")),
      });
    }
  }
  const note =
    `More is better. Prefill of ${BRIEF.alone.prefill} tokens, then generation of ${BRIEF.alone.generate}. ` +
    `The ${BRIEF.together.sequences} sequences take ${BRIEF.together.generate} steps together.`;
  printTable("Decoding", note, rows);
}

async function tokenizing(run) {
  const rows = [];
  for (const site of run.sites) {
    const figures = await measure({ ...run, rounds: 12 }, site, 1, (call) =>
      call("tokenizingRate", { text: run.text }),
    );
    const sameIds = new Set(figures("checksum").flat()).size === 1;
    rows.push({ Model: site.name, ...columns("Speed", figures("rate")), "Same ids": sameIds ? "yes" : "**no**" });
  }
  printTable(
    "Tokenizing",
    `More is better. ${figure(Buffer.byteLength(run.text) / 1e6)} MB of text in one call.`,
    rows,
  );
}

export async function speed(run) {
  await decoding(run);
  await tokenizing(run);
}
