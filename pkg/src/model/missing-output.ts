// Why a getter of `Outputs` has nothing to return, and the call that would work.

import type { Decoded } from "../shared/protocol.js";
import type { Entry } from "./batch.js";
import { type Getter, GETTERS } from "./output-kinds.js";

export function list(numbers: readonly number[]): string {
  return numbers.length > 8 ? `${numbers.slice(0, 7).join(", ")}, … ${numbers.at(-1)}` : numbers.join(", ");
}

/** If `i` looks like a position, the arguments with which `indexOf` turns it into an index. */
function asPosition(i: number, entries: readonly Entry[], { positions, outputs }: Decoded): string | undefined {
  const there = [...positions.keys()].filter((index) => index !== i && positions[index] === i);
  const furthest = positions.reduce((a, b) => Math.max(a, b));
  const isLikely =
    i < entries.length ? there.some((index) => outputs.has(index)) : i <= furthest + 1 && furthest >= entries.length;
  if (!isLikely) return undefined;
  if (there.length === 0) return "position";
  const [seq] = entries[there[0]].seq;
  return seq ? `${i}, ${seq}` : `${i}`;
}

/** For an `i` that names no output. */
export function whyNoOutput(getter: Getter, i: number, entries: readonly Entry[], decoded: Decoded): string {
  const indices = [...decoded.outputs.keys()].sort((a, b) => a - b);
  const flagIt = `add it with { ${GETTERS[getter].option} }`;
  if (indices.length === 0) {
    return `the batch has no outputs, since no entry asked for any; to read an entry, ${flagIt}`;
  }
  if (i < 0) {
    return `${i} counts outputs from the end, but the batch has only ${indices.length}: ${getter}(-1) is the last`;
  }

  const { length } = entries;
  const problem =
    i < length ? `entry ${i} is not flagged as an output` : `index ${i} is past the end of a batch of ${length}`;
  const position = asPosition(i, entries, decoded);
  if (position) {
    return (
      `${problem}. ${i} looks like a position, but ${getter} takes an index into the batch: call ${getter}(-1) ` +
      `for the last output, or ${getter}(outputs.indexOf(${position}))`
    );
  }
  const remedy = `call ${getter}(-1) for the last${i < length ? `, or ${flagIt}` : ""}`;
  return `${problem}. The outputs are at index ${list(indices)}: ${remedy}`;
}

/** For an output that has other results than the getter's. `i` is the caller's name for entry `index`. */
export function whyNotThisKind(getter: Getter, i: number, index: number, decoded: Decoded): string {
  const getters = Object.keys(GETTERS) as Getter[];
  const outputs = (decoded.outputs.get(index) ?? []).map(({ kind, key }) => {
    return { key, name: getters.find((name) => GETTERS[name].code === kind)! };
  });
  const sampled = outputs.find(({ name }) => GETTERS[name].option === GETTERS.getLogitsIth.option);
  if (getter === "getLogitsIth" && sampled) {
    return (
      `the sampler of sequence ${sampled.key} consumed entry ${index}'s row: call ${sampled.name}(${i}), ` +
      `or detach it with setSampler(${sampled.key}, null)`
    );
  }
  const calls = getters
    .filter((name) => outputs.some((output) => output.name === name))
    .map((name) => `${name}(${i}${"takesLayer" in GETTERS[name] ? ", layer" : ""})`);
  return `entry ${index} was not added with { ${GETTERS[getter].option} }; it answers ${calls.join(" and ")}`;
}
