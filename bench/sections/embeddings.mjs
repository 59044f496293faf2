// Embeddings with all-MiniLM-L6-v2, in Weft and in Transformers.js, each with its default settings.

import { pairColumns, printTable } from "../report.mjs";
import { alternate } from "../rounds.mjs";
import { PASSAGE } from "../workload.mjs";
import { rowsByThreads } from "./compare.mjs";

const WORDS = `${PASSAGE} `.repeat(8).split(" ");
const texts = (count, words) =>
  Array.from({ length: count }, (_, index) => WORDS.slice(7 * index, 7 * index + words(index)).join(" "));

/** Each is a list of calls. Transformers.js pads the texts of a call to the longest, and Weft does not. */
const WORK = {
  "Queries of 10 words, one to a call": texts(32, () => 10).map((text) => [text]),
  "32 sentences of 5 to 36 words": [texts(32, (index) => 5 + index)],
  "8 passages of 100 words": [texts(8, () => 100)],
};

/** The largest 1 − cosine between two lists of vectors of length 1. */
function distance(vectors, exact) {
  const cosines = vectors.map((vector, text) => vector.reduce((sum, x, column) => sum + x * exact[text][column], 0));
  return (1 - Math.min(...cosines)).toExponential(0);
}

export async function embeddings(run) {
  const { arena, rounds = 5 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    async function enter(options) {
      const { call } = await arena.page("embeddings");
      await call("load", { threads, ...options });
      return call;
    }
    const [weft, peer] = [await enter({ library: "weft" }), await enter({ library: "transformersJs" })];
    const unquantised = await enter({ library: "weft", quantize: "none" });
    const rows = [];
    for (const [name, calls] of Object.entries(WORK)) {
      const { vectors: exact } = await unquantised("turn", calls);
      const turns = { weft: () => weft("turn", calls), peer: () => peer("turn", calls) };
      await alternate(3, turns);
      const series = await alternate(rounds, turns);
      rows.push({
        Texts: name,
        ...pairColumns("Speed", "texts/s", [series("weft", "rate"), series("peer", "rate")]),
        "1 − cosine": ["weft", "peer"].map((each) => distance(series(each, "vectors")[0], exact)).join(" / "),
      });
    }
    return rows;
  });
  printTable("Embeddings", "Weft / Transformers.js. The cosine is with the unquantised model, at its worst.", rows);
}
