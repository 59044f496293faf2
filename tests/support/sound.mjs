// Sound for the tests: signals, WAV files, and the recordings in tests/samples/sound.

import { readFileSync } from "node:fs";
import { seeded } from "./random.mjs";

export const RATE = 16_000;

/** The whole recordings say: "The quick brown fox jumps over the lazy dog." */
export const soundSample = (name) => readFileSync(new URL(`../samples/sound/${name}`, import.meta.url));

export const asAudio = (samples, sampleRate = RATE) => ({ samples, sampleRate });

export function signal(seconds, valueAt, rate = RATE) {
  return new Float32Array(Math.round(seconds * rate)).map((_, at) => valueAt(at / rate));
}

export const silence = (seconds) => new Float32Array(Math.round(seconds * RATE));

export function noise(seconds, level, seed = 0) {
  const random = seeded(seed);
  return signal(seconds, () => level * random.normal());
}

/** Syllables without meaning, four to a second and all below 3 kHz. It is the same sound at any rate. */
export function babble(seconds, rate = RATE) {
  return signal(
    seconds,
    (time) => {
      const pitch = 130 + 30 * (Math.floor(4 * time) % 5);
      let sum = 0;
      for (const harmonic of [1, 2, 3, 5, 8, 11]) sum += Math.sin(2 * Math.PI * pitch * harmonic * time) / harmonic;
      return 0.2 * sum * Math.sin(4 * Math.PI * time) ** 2;
    },
    rate,
  );
}

export function joined(...parts) {
  const all = new Float32Array(parts.reduce((length, part) => length + part.length, 0));
  parts.reduce((at, part) => (all.set(part, at), at + part.length), 0);
  return all;
}

/** For each encoding: its format's tag, a sample's bytes, and how to write one. */
const ENCODINGS = {
  u8: [1, 1, (file, x, at) => file.writeUInt8(Math.round(128 + 127 * x), at)],
  s16: [1, 2, (file, x, at) => file.writeInt16LE(Math.round(32767 * x), at)],
  s24: [1, 3, (file, x, at) => file.writeIntLE(Math.round(8388607 * x), at, 3)],
  s32: [1, 4, (file, x, at) => file.writeInt32LE(Math.round(2147483647 * x), at)],
  f32: [3, 4, (file, x, at) => file.writeFloatLE(x, at)],
  f64: [3, 8, (file, x, at) => file.writeDoubleLE(x, at)],
};

const [u16, u32] = [Uint16Array, Uint32Array].map((Type) => (value) => Buffer.from(Type.of(value).buffer));

export function riffChunk(id, content) {
  return Buffer.concat([Buffer.from(id), u32(content.length), content, Buffer.alloc(content.length % 2)]);
}

/** `before` and `after` are chunks around that of the samples. `tag` replaces the format's own. */
export function wav(channels, { rate = RATE, encoding = "s16", isExtensible, tag, before = [], after = [] } = {}) {
  const [ownTag, size, write] = ENCODINGS[encoding];
  const frame = size * channels.length;
  const data = Buffer.alloc(frame * channels[0].length);
  channels.forEach((samples, channel) => samples.forEach((x, at) => write(data, x, frame * at + size * channel)));
  const format = [u16(isExtensible ? 0xfffe : (tag ?? ownTag)), u16(channels.length), u32(rate), u32(rate * frame)];
  format.push(u16(frame), u16(8 * size));
  if (isExtensible) {
    format.push(u16(22), u16(8 * size), u32(0), u32(ownTag), Buffer.from("00001000800000aa00389b71", "hex"));
  }
  const chunks = [riffChunk("fmt ", Buffer.concat(format)), ...before, riffChunk("data", data), ...after];
  return riffChunk("RIFF", Buffer.concat([Buffer.from("WAVE"), ...chunks]));
}

/** The samples of a plain WAV file with one channel of 16 bits. */
export function samplesOf(file) {
  const data = file.subarray(file.indexOf("data") + 8);
  return new Float32Array(data.length >> 1).map((_, at) => data.readInt16LE(2 * at) / 32768);
}

/** How far two spectrograms of 80 bins differ below 3 kHz, on average over the louder parts of the first. A decibel is 0.025. */
export function distanceHeard(expected, actual) {
  const bar = expected.reduce((a, b) => Math.max(a, b)) - 0.75;
  const loud = [...expected.keys()].filter((at) => at % 80 < 54 && expected[at] > bar);
  return loud.reduce((sum, at) => sum + Math.abs(expected[at] - actual[at]), 0) / loud.length;
}
