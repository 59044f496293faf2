// Renames a module's functions so that, in the order of their names, each follows those that it is most like.
// gzip only finds what was repeated within the last 32 kB, and most functions are instances of a few generic ones.
//   node scripts/order-functions.mjs MODULE.wasm

import { readFileSync, writeFileSync } from "node:fs";
import { CODE, IMPORTS, leb, readerOf, sized } from "./wasm-binary.mjs";

const FUNCTION_NAMES = 1;
/** Two functions are alike if they share runs of so many bytes. */
const RUN = 5;
/** A run that more functions have says nothing about them. */
const MOST_OWNERS = 3000;
/** What came so many bytes earlier counts half. */
const HALF_LIFE = 12000;

/** For each body, the lists of all bodies that have one of its runs. */
function sharersOf(bodies) {
  const owners = new Map();
  return bodies.map((body, index) => {
    const runs = new Set(Array.from(body.subarray(RUN), (_, at) => body.latin1Slice(at, at + RUN)));
    return Array.from(runs, (run) => {
      if (!owners.has(run)) owners.set(run, []);
      owners.get(run).push(index);
      return owners.get(run);
    });
  });
}

/** Each body's place. The next is always the one that has the most in common with those before, for its size. */
function ranksOf(bodies) {
  const [sharers, scores, ranks] = [sharersOf(bodies), new Float64Array(bodies.length), []];
  // These exponents, and the one below that favours rare runs, were found by trial. A placed body's weight is NaN, and never wins.
  const weights = Float64Array.from(sharers, ({ length }) => (length + 20) ** -0.9);
  for (let [rank, last] = [0, 0]; rank < bodies.length; rank++) {
    [ranks[last], weights[last]] = [rank, NaN];
    for (const owners of sharers[last].filter(({ length }) => length < MOST_OWNERS)) {
      for (const owner of owners) scores[owner] += owners.length ** -0.8;
    }
    let best = -1;
    for (let index = 0; index < bodies.length; index++) {
      if (scores[index] * weights[index] > best) [best, last] = [scores[index] * weights[index], index];
    }
    const fading = 0.5 ** (bodies[last].length / HALF_LIFE);
    for (let index = 0; index < bodies.length; index++) scores[index] *= fading;
  }
  return ranks;
}

const [path] = process.argv.slice(2);
const module = readFileSync(path);
const sections = new Map(readerOf(module.subarray(8)).sections());
const code = readerOf(sections.get(CODE));
const bodies = code.list(code.sized);
// The imported functions have the first indices. The only other import is the memory.
const imported = readerOf(sections.get(IMPORTS)).number() - 1;

const names = ranksOf(bodies).flatMap((rank, index) => [
  ...leb(imported + index),
  ...sized(Buffer.from(String(rank).padStart(6, "0"))),
]);
const section = [...sized(Buffer.from("name")), FUNCTION_NAMES, ...sized([...leb(bodies.length), ...names])];
writeFileSync(path, Buffer.concat([module, Buffer.from([0, ...sized(section)])]));
