// Native llama.cpp's logits for a seeded model of each tensor type. tests/reference/record/tensor-types.mjs writes
// them.

import { readFileSync } from "node:fs";
import { TYPES } from "../models/gguf.mjs";

export const RECORDING = new URL("llama-cpp/tensor-types.bin", import.meta.url);
/** Logits are stored as 16-bit multiples of this. */
export const STEP = 2 ** -10;
/** llama.cpp rounds activations to the type of float weights, and to 8 bits for the rest. */
export const MAX_DIVERGENCE = { F32: 2e-6, F16: 2e-6, BF16: 1e-4 };

/**
 * These tokens reach past one of the segments into which attention cuts the keys, and every fifth position is recorded.
 */
export const TOKENS = Array.from({ length: 80 }, (_, index) => (index * index * 7 + 3) % 301);
export const isRecorded = (position) => position % 5 === 4;

/** The recorded rows, one after another. */
export function recordedLogits(type) {
  const all = new Int16Array(new Uint8Array(readFileSync(RECORDING)).buffer);
  const types = Object.keys(TYPES);
  const length = all.length / types.length;
  return Float32Array.from(all.subarray(types.indexOf(type) * length).subarray(0, length), (steps) => steps * STEP);
}
