// What a LoRA adapter, steering, and reading the model's insides cost, each against the same decode without.

import { loraGguf, seededPair } from "../../tests/support/models/adapters.mjs";
import { writeGguf } from "../../tests/support/models/gguf.mjs";
import { printTable, ratio } from "../report.mjs";
import { alternate } from "../rounds.mjs";
import { STANDARD } from "../workload.mjs";
import { rowsByThreads } from "./compare.mjs";

const RANK = 16;
const WORK = { ...STANDARD, generate: 16 };
const KINDS = { adapter: `An adapter of rank ${RANK}`, steering: "Steering", outputs: "Hidden states and attention" };

export async function insides(run) {
  const { arena, file, rounds = 15 } = run;
  const pairs = file.layerMatrices.map(({ name, dimensions }) =>
    seededPair(name.replace(".weight", ""), dimensions, { rank: RANK }),
  );
  const lora = Buffer.from(writeGguf(loraGguf(file.architecture, pairs))).toString("base64");
  const rows = await rowsByThreads(run, async (threads) => {
    const { call } = await arena.weft(file, { threads });
    await call("loadAdapter", lora);
    const turns = Object.fromEntries(
      ["plain", ...Object.keys(KINDS)].map((kind) => [kind, () => call("turnWith", { kind, ...WORK })]),
    );
    await alternate(2, turns);
    const series = await alternate(rounds, turns);
    return Object.entries(KINDS).map(([kind, name]) => {
      const timeOf = (key) => ratio(series("plain", key), series(kind, key));
      return { With: name, Prefill: timeOf("prefill"), Generation: timeOf("generation") };
    });
  });
  const note =
    `${file.name}. The time with each / that without, for ${WORK.prefill} tokens and then ${WORK.generate} steps. The ` +
    "adapter is on all of the layers' matrices. All layers are steered, or are read at each batch's last entry.";
  printTable("Inside the model", note, rows);
}
