// What the models are asked, and what the references answered. tests/reference/record/*.mjs write the answers.

import { readFileSync, writeFileSync } from "node:fs";
import { seeded } from "../random.mjs";

/** These tokens reach past every sliding window, and past two of the segments into which attention cuts the keys. */
export const TOKENS = Array.from({ length: 150 }, (_, index) => (index * index * 7 + index * 11 + 3) % 301);
export const isRecorded = (position) => position % 12 === 5;
/** This is above each LongRoPE model's original size, which must make no difference. */
export const CONTEXT_SIZE = 4096;

/** The models that were given vectors among tokens, which differ in what they do to their input, and the rows recorded. */
export const MIXED = {
  gguf: ["granite", "gemma4", "qwen35"],
  checkpoints: ["gemma3", "gpt2"],
  positions: [3, 5, 8, 11],
};

/** Twelve inputs for a model that is 64 wide. A list of numbers is a vector that is no token's embedding. */
export function mixedInputs() {
  const random = seeded(14);
  const vector = () => Array.from({ length: 64 }, () => Math.fround(random.normal()));
  return TOKENS.slice(0, 12).map((token, index) => ([2, 3, 4, 8].includes(index) ? vector() : token));
}

export const TEXTS = [
  "Hello!",
  "The weft runs across the warp.",
  "Weaving is the craft of crossing two sets of threads at right angles, and people have practised it for some " +
    "27,000 years. What's a loom? A frame that keeps the warp taut while the shuttle passes.",
];
export const QUERY = "Which way does the weft run?";
export const CLASSIFIED = [...TEXTS, [QUERY, TEXTS[1]]];
/** Each of its words is one token. */
export const TAGGED = TEXTS[2].match(/\w/g).slice(0, 60).join(" ");

/** Answers are stored as 16-bit multiples of this. */
const STEP = 2 ** -10;

const fileOf = (name) => new URL(`${name}.bin`, import.meta.url);

export function record(name, rows) {
  const steps = rows.flatMap((row) => Array.from(row, (value) => Math.round(value / STEP)));
  if (!steps.every((value) => Math.abs(value) < 2 ** 15)) throw new Error(`an answer of ${name} is out of range`);
  writeFileSync(fileOf(name), Int16Array.from(steps));
}

export function rowsOf(values, count) {
  const length = values.length / count;
  return Array.from({ length: count }, (_, row) => values.subarray(row * length, (row + 1) * length));
}

/** The answers to `name`, as `count` rows. */
export function recorded(name, count) {
  const steps = new Int16Array(new Uint8Array(readFileSync(fileOf(name))).buffer);
  return rowsOf(
    Float32Array.from(steps, (step) => step * STEP),
    count,
  );
}

const POSITIONS = [...TOKENS.keys()].filter(isRecorded);

/** A decoder's logits at one of the recorded positions. */
export const recordedAt = (name, position) => recorded(name, POSITIONS.length)[POSITIONS.indexOf(position)];
