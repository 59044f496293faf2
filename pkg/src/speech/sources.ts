// Turns whatever a caller gives as audio into a series of pieces.

import type { AudioSamples } from "../openai/audio-types.js";
import * as check from "../shared/check.js";
import { messageOf } from "../shared/errors.js";
import { decodeFile } from "./audio-file.js";
import { type Sound, soundOf, soundOfBuffer } from "./sound.js";

const EXPECTED = "a Blob, a file's bytes, an AudioBuffer or { samples, sampleRate }";

async function blobOf(bytes: Response | AsyncIterable<Uint8Array<ArrayBuffer>>): Promise<Blob> {
  if (Symbol.asyncIterator in bytes) {
    const parts = [];
    for await (const part of bytes) parts.push(part);
    return new Blob(parts);
  }
  if (!bytes.ok) throw new Error(`the server answered ${bytes.status}`);
  return bytes.blob();
}

export async function openSound(given: unknown): Promise<Sound> {
  const kind = check.classOf(given);
  if (kind === "AudioBuffer") return soundOfBuffer(given as AudioBuffer);
  if (["Blob", "File", "ArrayBuffer", "Uint8Array"].includes(kind)) return decodeFile(new Blob([given as Blob]));
  if (kind === "Response" || Symbol.asyncIterator in Object(given)) {
    const refuse = (cause: unknown) => check.refuseField("file", `cannot be read: ${messageOf(cause)}`);
    return decodeFile(await blobOf(given as Response).catch(refuse));
  }
  if (kind !== "Object") check.refuse("file", EXPECTED, given);
  const { samples, sampleRate } = given as AudioSamples;
  if (check.classOf(samples) !== "Float32Array") check.refuse("file.samples", "a Float32Array", samples);
  if (samples.length === 0) check.refuseField("file.samples", "is empty");
  if (typeof sampleRate !== "number") check.refuse("file.sampleRate", "a number", sampleRate);
  return soundOf([samples], sampleRate);
}
