// Random weights in each tensor type. Recorded answers depend on the exact numbers.

import { TYPES } from "./gguf.mjs";

/**
 * Quantised weights are random bytes, so that every bit of a block matters. For each type: the spread of the weights
 * when its F16 scale is 1, where that scale lies, and where its min lies and which multiple of the scale centres them.
 */
const BLOCKS = {
  Q4_0: [4.6, 0],
  Q4_1: [4.6, 0, 2, -7.5],
  Q5_0: [9.2, 0],
  Q5_1: [9.2, 0, 2, -15.5],
  Q8_0: [74, 0],
  Q2_K: [14, 80, 82, 1.5],
  Q3_K: [43, 108],
  Q4_K: [260, 0, 2, 7.5],
  Q5_K: [530, 0, 2, 15.5],
  Q6_K: [1370, 208],
  IQ4_NL: [67, 0],
  IQ4_XS: [1240, 0],
  IQ1_S: [7.5, 0],
  IQ1_M: [7.5],
  IQ2_XXS: [55, 0],
  IQ2_XS: [60, 0],
  IQ2_S: [60, 0],
  IQ3_XXS: [145, 0],
  IQ3_S: [140, 0],
  TQ1_0: [0.8, 52],
  TQ2_0: [1.2, 64],
  MXFP4: [5.9],
  Q2_0: [1.2, 0],
};

/** How the types that have no F16 number take their scale. */
const SCALE_WRITERS = {
  IQ1_M: (block, scale) =>
    [0, 1, 2, 3].forEach(
      (nth) => (block[49 + 2 * nth] = (block[49 + 2 * nth] & 15) | ((halfBits(scale) >> (4 * nth)) << 4)),
    ),
  MXFP4: (block, scale) => (block[0] = 128 + Math.round(Math.log2(Math.abs(scale)))),
};

/** Rounds toward zero. */
export function halfBits(x) {
  const bits = new Uint32Array(Float32Array.of(Math.abs(x) * 2 ** -112).buffer)[0];
  return (x < 0 ? 0x8000 : 0) | (bits >>> 13);
}

export function randomWeights(random, type, count, spread) {
  if (!(type in BLOCKS)) {
    const floats = new Float32Array(count).map(() => spread * random.normal());
    if (type === "F32") return floats;
    return type === "F16"
      ? Uint16Array.from(floats, halfBits)
      : Uint16Array.from(new Uint32Array(floats.buffer), (bits) => bits >>> 16);
  }
  const [[, weights, bytes], [unitSpread, scaleAt, minAt, centre]] = [TYPES[type], BLOCKS[type]];
  const length = (count / weights) * bytes;
  const data = Buffer.from(new Uint16Array(Math.ceil(length / 2)).map(random.uint32).buffer, 0, length);
  for (let start = 0; start < length; start += bytes) {
    const scale = (random.pick([-1, 1]) * (0.5 + random.float()) * spread) / unitSpread;
    if (type in SCALE_WRITERS) SCALE_WRITERS[type](data.subarray(start), scale);
    else data.writeUInt16LE(halfBits(scale), start + scaleAt);
    if (minAt) data.writeUInt16LE(halfBits(scale * centre), start + minAt);
  }
  return data;
}
