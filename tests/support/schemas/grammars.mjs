// Weft's grammars, for a script that `mod.rs` has started. The two talk in lines of JSON, so the script prints to stderr.

import { createInterface } from "node:readline";

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/**
 * Tries a schema as a reply's or, with a `format`, as a tool's. Resolves to `{ refusal }`, or to `{ read, walks }`: for
 * each text the JSON that is read from it, or null if it is forbidden; and random texts that the grammar allows.
 */
export async function tryGrammar({ schema, format, texts, walks = 0, seed = 0 }) {
  console.log(JSON.stringify({ schema, format, texts, walks, seed }));
  return JSON.parse((await answers.next()).value);
}

/** Ends the script, which fails if there are complaints. */
export function conclude(complaints) {
  for (const complaint of complaints) console.error(`${complaint}\n`);
  process.exitCode = complaints.length > 0 ? 1 : 0;
  process.stdin.destroy();
}
