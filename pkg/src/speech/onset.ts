// Tells sound that may be speech from silence, steady noise and clicks, for all of which Whisper makes up text.
//
// A syllable lifts some band of frequencies well above its background, and holds it there. All that does so goes to the model.

import { AUDIO_KEYS } from "../shared/protocol.js";

/** The samples from one frame of a spectrogram to the next, which is 10 ms. */
export const HOP = 160;
const BANDS = 8;
/** A band's background is the level that so large a share of its frames stay under. */
const BACKGROUND_SHARE = 0.1;
/** 8 dB, since a spectrogram has 40 to a unit. Noise by itself stays that high for a few frames at most. */
const RISE = 8 / 40;
const SYLLABLE_FRAMES = 8;

/** The sample at which the first syllable may start, in the spectrogram of so many. Infinity if there is none. */
export function firstOnset(spectrogram: Float32Array, samples: number): number {
  const bins = spectrogram.length / (2 * AUDIO_KEYS);
  const [width, levels] = [Math.floor(bins / BANDS), new Float32Array(Math.floor(samples / HOP))];
  let first = Infinity;
  for (let band = 0; band < BANDS; band++) {
    for (let frame = 0; frame < levels.length; frame++) {
      let sum = 0;
      for (let bin = band * width; bin < (band + 1) * width; bin++) sum += spectrogram[frame * bins + bin];
      levels[frame] = sum / width;
    }
    const bar = levels.toSorted()[Math.floor(BACKGROUND_SHARE * levels.length)] + RISE;
    let run = 0;
    const end = levels.findIndex((level) => (run = level > bar ? run + 1 : 0) === SYLLABLE_FRAMES);
    if (end >= 0) first = Math.min(first, HOP * (end + 1 - SYLLABLE_FRAMES));
  }
  return first;
}
