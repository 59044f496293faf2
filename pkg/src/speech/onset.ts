// Tells sound that may be speech from silence, steady noise and clicks, for all of which Whisper makes up text.
//
// A syllable lifts some band of frequencies well above its background, and holds it there. All that does so goes to the model.

import { AUDIO_KEYS } from "../shared/protocol.js";

/** The samples from one frame of a spectrogram to the next, which is 10 ms. */
const HOP = 160;
const BANDS = 8;
/** A band's background is the level that so large a share of its frames stay under. */
const BACKGROUND_SHARE = 0.1;
/** 8 dB, since a spectrogram has 40 to a unit. Noise by itself stays that high for a few frames at most. */
const RISE = 8 / 40;
const SYLLABLE_FRAMES = 8;
/** A breath or a knock rises once or twice. */
const SYLLABLES_OF_A_PHRASE = 3;

/** For each band, the samples at which a syllable may start, between two samples of a spectrogram's sound. */
function onsets(spectrogram: Float32Array, from: number, to: number): number[][] {
  const [bins, first] = [spectrogram.length / (2 * AUDIO_KEYS), Math.floor(from / HOP)];
  const [width, levels] = [Math.floor(bins / BANDS), new Float32Array(Math.max(0, Math.floor(to / HOP) - first))];
  return Array.from({ length: BANDS }, (_, band) => {
    for (let frame = 0; frame < levels.length; frame++) {
      let sum = 0;
      for (let bin = band * width; bin < (band + 1) * width; bin++) sum += spectrogram[(first + frame) * bins + bin];
      levels[frame] = sum / width;
    }
    const [bar, starts] = [levels.toSorted()[Math.floor(BACKGROUND_SHARE * levels.length)] + RISE, [] as number[]];
    let run = 0;
    levels.forEach((level, frame) => {
      run = level > bar ? run + 1 : 0;
      if (run === SYLLABLE_FRAMES) starts.push(HOP * (first + frame + 1 - run));
    });
    return starts;
  });
}

/** The sample at which the first syllable may start, in the spectrogram of so many. Infinity if there is none. */
export function firstOnset(spectrogram: Float32Array, samples: number): number {
  return Math.min(...onsets(spectrogram, 0, samples).flat());
}

/** Whether someone may be speaking between two samples, however softly. */
export function hasPhrase(spectrogram: Float32Array, from: number, to: number): boolean {
  return onsets(spectrogram, from, to).some(({ length }) => length >= SYLLABLES_OF_A_PHRASE);
}
