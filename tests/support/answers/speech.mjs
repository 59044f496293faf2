// What the seeded Whispers are asked. tests/reference/record/speech.mjs writes the answers.

import { times } from "../numbers.mjs";
import { babble, noise } from "../sound.mjs";
import { recorded } from "./recorded.mjs";

/** Sounds that end within a frame, and at the window's very end, where the spectrogram mirrors them. */
export const SOUNDS = [7.3037, 30].map((seconds, seed) => {
  const hiss = noise(seconds, 0.01, seed);
  return babble(seconds).map((sample, at) => sample + hiss[at]);
});
export const HEARD_TOKENS = times(40, (index) => (index * index * 37 + index * 11 + 257) % 1769);
export const HEARD_ROWS = [0, 3, 39];
export const RECORDED_FRAMES = [0, 1, 2, 100, 555, 729, 730, 731, 732, 2000, 2998, 2999];
/** Spectrograms are recorded so much larger, since they need finer steps than logits. */
export const MAGNIFICATION = 16;

/** For each sound, the frames of the publisher's spectrogram. */
export function recordedFrames(bins) {
  const rows = recorded(`speech/spectrogram-${bins}`, SOUNDS.length);
  return rows.map((row) => row.map((value) => value / MAGNIFICATION));
}

/** For one sound: the rows of logits, and the logarithms of the last token's attention to the sound in each head of layer 0. */
export function recordedHearing(name, sound) {
  const part = (what, count) => recorded(`speech/${name}-${what}`, count * SOUNDS.length).splice(count * sound, count);
  return { logits: part("logits", HEARD_ROWS.length), attention: part("attention", 2) };
}

/** It needs nothing but its arguments, so it also runs in a page. Gives what `recordedHearing` has for that sound. */
export async function hear({ Batch, model, samples, tokens, rows, options }) {
  const [context, batch] = [await model.createContext(options), new Batch()];
  await context.setAudio(await model.spectrogram({ samples: Float32Array.from(samples), sampleRate: 16_000 }));
  for (const token of tokens.slice(0, -1)) batch.add(token, { logits: true });
  const [first, step] = [await context.decode(batch), new Batch()];
  step.add(tokens.at(-1), { logits: true, crossAttention: [0] });
  const last = await context.decode(step);
  await context.dispose();
  return {
    logits: rows.map((row) => (row < batch.length ? first.getLogitsIth(row) : last.getLogitsIth(0))),
    attention: last.getCrossAttentionIth(0, 0).map((head) => head.map(Math.log)),
  };
}
