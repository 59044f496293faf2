// Turns whatever a caller gives as audio into a series of pieces.

import type { AudioSamples } from "../openai/audio-types.js";
import * as check from "../shared/check.js";
import { messageOf } from "../shared/errors.js";
import { decodeFile } from "./audio-file.js";
import { type Sound, soundOf, soundOfBuffer } from "./sound.js";

const EXPECTED = "a Blob, a file's bytes, an AudioBuffer or { samples, sampleRate }";

async function readAll(source: unknown, signal: AbortSignal): Promise<Blob> {
  if (check.classOf(source) === "Response") {
    const { ok, status, body } = source as Response;
    if (!ok) throw new Error(`the server answered ${status}`);
    return body ? readAll(body, signal) : new Blob();
  }
  if (check.classOf(source) === "ReadableStream") {
    return new Response((source as ReadableStream).pipeThrough(new TransformStream(), { signal })).blob();
  }
  const parts = [];
  for await (const part of source as AsyncIterable<Uint8Array<ArrayBuffer>>) {
    signal.throwIfAborted();
    parts.push(part);
  }
  return new Blob(parts);
}

/** Makes a Blob of a response or a stream, and leaves all else as it is. */
export async function received(given: unknown, signal: AbortSignal): Promise<unknown> {
  const isStream =
    ["Response", "ReadableStream"].includes(check.classOf(given)) || Symbol.asyncIterator in Object(given);
  const refuse = (cause: unknown) => check.refuseField("file", `cannot be read: ${messageOf(cause)}`);
  return isStream ? await readAll(given, signal).catch(refuse) : given;
}

export async function openSound(given: unknown): Promise<Sound> {
  const kind = check.classOf(given);
  if (kind === "AudioBuffer") return soundOfBuffer(given as AudioBuffer);
  if (kind === "Blob" || kind === "File") return decodeFile(given as Blob);
  if (kind !== "Object") check.refuse("file", EXPECTED, given);
  const { samples, sampleRate } = given as AudioSamples;
  if (check.classOf(samples) !== "Float32Array") check.refuse("file.samples", "a Float32Array", samples);
  if (samples.length === 0) check.refuseField("file.samples", "is empty");
  if (typeof sampleRate !== "number") check.refuse("file.sampleRate", "a number", sampleRate);
  return soundOf([samples], sampleRate);
}
