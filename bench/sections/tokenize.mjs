// Tokenizing a text, against native llama.cpp.

import { figure, printTable, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";

const LONG_WORD_BYTES = 1e6;

async function race({ arena, text, rounds = 5 }, file) {
  const [weft, native] = [await arena.weft(file, { threads: 1 }), await arena.native(file, { threads: 1 })];
  const turns = { weft: () => weft.call("tokenize", text), native: () => native.call("tokenize", text) };
  const [ours, theirs] = [await turns.weft(), await turns.native()];
  const longWord = text.replace(/[^a-z]/g, "");
  turns.longWord = () => weft.call("tokenize", longWord.padEnd(LONG_WORD_BYTES, longWord).slice(0, LONG_WORD_BYTES));
  const series = await alternate(rounds, turns);
  const milliseconds = (name) => figure(1000 * median(series(name, "seconds")));
  return {
    Model: file.name,
    Speed: ratio(series("native", "seconds"), series("weft", "seconds")),
    "Time, ms": `${milliseconds("weft")} / ${milliseconds("native")}`,
    Tokens: ours.count,
    "Same ids": ours.checksum === theirs.checksum ? "yes" : "**no**",
    "Weft on one word of 1 MB, ms": milliseconds("longWord"),
  };
}

export async function tokenize(run) {
  const rows = [];
  for (const file of run.files) rows.push(await run.arena.match(() => race(run, file)));
  const size = figure(Buffer.byteLength(run.text) / 1e6);
  printTable(
    "Tokenizing",
    `Weft / native, on ${size} MB of text in one call. The word is made of the text's letters.`,
    rows,
  );
}
