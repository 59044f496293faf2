// A recording as Whisper hears it: one channel at 16 kHz, of which only a window is in memory.

import { Resampler } from "../../bindings/weft_audio.js";
import * as check from "../shared/check.js";
import type { Piece, Sound } from "./sound.js";
import { openSound } from "./sources.js";

export const RATE = 16_000;
/** The samples that the encoder takes at once. */
export const WINDOW = 30 * RATE;
const RATES = { least: 1000, most: 768_000 };
/** A mix may go somewhat beyond 1. Far larger samples are integers that were never scaled. */
const MAX_SAMPLE = 64;

/** Lets the page answer, if this work has held its thread for a while. It rejects once the work is called off. */
export type Pacer = () => Promise<void>;

/** Takes the mean of the channels. A miswired cable inverts one side of stereo, which would cancel the other. */
class Downmix {
  /** Of both channels so far: the sum of their products, and that of their squares. */
  #product = 0;
  #power = 0;

  of(channels: Float32Array[]): Float32Array {
    if (channels.length === 1) return channels[0];
    const [left, right] = channels;
    for (let at = 0; channels.length === 2 && at < left.length; at++) {
      this.#product += left[at] * right[at];
      this.#power += left[at] ** 2 + right[at] ** 2;
    }
    const mix = new Float32Array(left.length);
    channels.forEach((samples, channel) => {
      const weight = (channel === 1 && this.#product < -this.#power / 4 ? -1 : 1) / channels.length;
      for (let at = 0; at < mix.length; at++) mix[at] += weight * samples[at];
    });
    return mix;
  }
}

export class Recording {
  /** Where the window starts in the recording, in samples. */
  position = 0;
  readonly #sound: Sound;
  readonly #pace: Pacer;
  readonly #downmix = new Downmix();
  #resampler?: Resampler;
  #rate = RATE;
  /** The samples from `position` on are the first `#length` of these. */
  #samples = new Float32Array(WINDOW + RATE);
  #length = 0;
  #hasEnded = false;

  private constructor(sound: Sound, pace: Pacer) {
    this.#sound = sound;
    this.#pace = pace;
  }

  /** It must be closed. */
  static async open(audio: unknown, pace: Pacer): Promise<Recording> {
    return new Recording(await openSound(audio), pace);
  }

  /** In seconds. It is exact once the last window has been read. */
  get duration(): number {
    const read = (this.position + this.#length) / RATE;
    return this.#hasEnded ? read : Math.max(read, this.#sound.duration || 0);
  }

  /** The next 30 seconds, or all that is left. They are valid until the window moves. */
  async window(): Promise<{ samples: Float32Array; isLast: boolean }> {
    while (this.#length <= WINDOW && !this.#hasEnded) {
      const next = await this.#sound.pieces.next();
      if (next.done) this.#changeRate(RATE);
      else this.#add(next.value);
      this.#hasEnded = next.done === true;
      await this.#pace();
    }
    return { samples: this.#samples.subarray(0, Math.min(this.#length, WINDOW)), isLast: this.#length <= WINDOW };
  }

  advance(samples: number): void {
    this.#samples.copyWithin(0, samples, this.#length);
    this.#length -= samples;
    this.position += samples;
  }

  close(): void {
    this.#resampler?.free();
    this.#sound.close?.();
  }

  #add({ channels, rate }: Piece): void {
    const samples = this.#downmix.of(channels);
    const odd = samples.findIndex((sample) => !(Math.abs(sample) <= MAX_SAMPLE));
    if (odd >= 0) check.refuseField("file", `has a sample of ${samples[odd]}, but samples run from -1 to 1`);
    if (rate !== this.#rate) this.#changeRate(rate);
    this.#append(this.#resampler?.push(samples) ?? samples);
  }

  #changeRate(rate: number): void {
    if (!(rate >= RATES.least && rate <= RATES.most)) {
      check.refuseField("file", `has a sample rate of ${rate}, but it must be from ${RATES.least} to ${RATES.most} Hz`);
    }
    if (this.#resampler) this.#append(this.#resampler.finish());
    [this.#rate, this.#resampler] = [rate, rate === RATE ? undefined : new Resampler(Math.round(rate))];
  }

  #append(samples: Float32Array): void {
    if (this.#length + samples.length > this.#samples.length) {
      const old = this.#samples;
      (this.#samples = new Float32Array(this.#length + samples.length)).set(old.subarray(0, this.#length));
    }
    this.#samples.set(samples, this.#length);
    this.#length += samples.length;
  }
}
