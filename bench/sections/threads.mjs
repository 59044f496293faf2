// How much of a step stays on one thread, which is what would hold back a machine with more cores than this one.

import { percent, printTable } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";

const STEPS = { "A prompt of 128 tokens": [128, 3], "One token": [1, 25] };
const MANY = 8;

export async function threads({ arena, files }) {
  const rows = [];
  for (const file of files) {
    await arena.match(async () => {
      const { call } = await arena.page("sections", file);
      await call("load");
      for (const [name, [length, rounds]] of Object.entries(STEPS)) {
        const series = await alternate(rounds, { step: () => call("step", length) });
        const serial = median(series("step", "serial"));
        rows.push({
          Model: file.name,
          Step: name,
          "Serial share": `**${percent(serial)}**`,
          Barriers: median(series("step", "barriers")),
          [`Most that ${MANY} threads could gain`]: `${(1 / (serial + (1 - serial) / MANY)).toFixed(1)} ×`,
        });
      }
    });
  }
  const note =
    "On one thread. The serial share is the time outside parallel sections, each of which ends in a barrier.";
  printTable("The serial share of a step", note, rows);
}
