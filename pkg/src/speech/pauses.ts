// Finds the pauses in a window by its loudness, so that windows meet between words.

import { RATE } from "./recording.js";

/** Loudness is measured in steps of 10 ms. */
const STEP = RATE / 100;
/** A pause is measured over so many steps to either side. A stop within a word is shorter. */
const REACH = 12;
/** The power of the last bits of 16. All pauses that are quieter count alike. */
const SILENCE = 4e-9;
/** The end of a sentence has at least this share of the power of a window's loudest syllable. */
const AUDIBLE = 0.003;

const stepOf = (sample: number) => Math.round(sample / STEP);

export class Loudness {
  /** The mean square of each step, without any constant offset. */
  readonly #powers: Float32Array;

  constructor(samples: Float32Array) {
    this.#powers = Float32Array.from({ length: Math.ceil(samples.length / STEP) }, (_, step) => {
      const part = samples.subarray(step * STEP, (step + 1) * STEP);
      let [sum, squares] = [0, 0];
      for (const sample of part) {
        sum += sample;
        squares += sample * sample;
      }
      return squares / part.length - (sum / part.length) ** 2;
    });
  }

  /** The sample at which the last sound before `end` fades, of all that is not far quieter than the loudest. */
  lastSound(end: number): number {
    const powers = Array.from({ length: stepOf(end) }, (_, step) => this.#around(step));
    const bar = AUDIBLE * Math.max(...powers);
    return STEP * powers.findLastIndex((power) => power >= bar);
  }

  /**
   * The quietest sample between two, which is in the middle of a pause if there is one. Each second away from `wanted` counts as
   * `cost` decibels more.
   */
  pause(from: number, to: number, wanted: number, cost: number): number {
    let best = { sample: wanted, level: Infinity };
    for (let step = stepOf(from); step <= stepOf(to); step++) {
      const level = 10 * Math.log10(this.#around(step) + SILENCE) + (cost * Math.abs(step * STEP - wanted)) / RATE;
      if (level < best.level) best = { sample: step * STEP, level };
    }
    return best.sample;
  }

  /** The mean power around a step, in which the nearer ones count more. */
  #around(step: number): number {
    let sum = 0;
    for (let offset = -REACH; offset <= REACH; offset++) {
      sum += (this.#powers[step + offset] ?? 0) * (REACH + 1 - Math.abs(offset));
    }
    return sum / (REACH + 1) ** 2;
  }
}
