// Sound as people have it in Node. What a model would hear of a file is its spectrogram.

import assert from "node:assert/strict";
import { createReadStream, openAsBlob } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { loadModel, WeftError } from "weft-llm";
import { assertUnder, weftError } from "../support/assertions.mjs";
import { scriptedFiles } from "../support/models/whisper.mjs";
import { seeded } from "../support/random.mjs";
import { folderFor } from "../support/scoped.mjs";
import { asAudio, babble, distanceHeard, riffChunk, samplesOf, silence, soundSample, wav } from "../support/sound.mjs";

const model = await loadModel(scriptedFiles(), { threads: 1 });
after(() => model.dispose());

const transcribe = (file) => model.audio.transcriptions.create({ file, response_format: "verbose_json" });
const SOUND = babble(2);
const PLAIN = wav([SOUND]);

async function assertSoundsLike(t, name, file, samples = SOUND, limit = 0.01) {
  assertUnder(t, name, distanceHeard(await model.spectrogram(asAudio(samples)), await model.spectrogram(file)), limit);
}

const withSizes = (file, size) => {
  const changed = Buffer.from(file);
  for (const at of [4, file.indexOf("data") + 4]) changed.writeUInt32LE(size, at);
  return changed;
};

test("a WAV file sounds the same in each of its usual forms", async (t) => {
  const notes = [riffChunk("LIST", Buffer.from("INFOISFT\x03\0\0\0ab\0\0")), riffChunk("JUNK", Buffer.alloc(7, 255))];
  for (const [name, file] of Object.entries({
    ...Object.fromEntries(
      ["u8", "s16", "s24", "s32", "f32", "f64"].map((encoding) => [encoding, wav([SOUND], { encoding })]),
    ),
    extensible: wav([SOUND], { encoding: "s24", isExtensible: true }),
    "extensible floats": wav([SOUND], { encoding: "f32", isExtensible: true }),
    stereo: wav([SOUND, SOUND]),
    "stereo with one side silent": wav([silence(2), SOUND.map((sample) => 2 * sample)]),
    "stereo with one side inverted": wav([SOUND, SOUND.map((sample) => -sample)]),
    "six channels": wav(Array(6).fill(SOUND), { isExtensible: true }),
    "other chunks": wav([SOUND], { before: notes, after: notes }),
    "written to a pipe": withSizes(PLAIN, 0xffff_ffff),
    "never closed": withSizes(PLAIN, 0),
    "with the header of an empty file": Buffer.concat([wav([silence(0)]), PLAIN.subarray(44)]),
  })) {
    await assertSoundsLike(t, name, file);
    assert.equal((await transcribe(file)).duration, 2, name);
  }
  for (const name of ["mu-law.wav", "a-law.wav"]) {
    await assertSoundsLike(t, name, soundSample(name), samplesOf(soundSample("speech.wav")));
  }
});

test("any rate sounds the same, in a file and as samples", async (t) => {
  for (const rate of [8000, 11_025, 22_050, 44_100, 47_999, 48_000, 192_000]) {
    await assertSoundsLike(t, `${rate} Hz`, asAudio(babble(2, rate), rate));
    await assertSoundsLike(t, `a file at ${rate} Hz`, wav([babble(2, rate)], { rate }));
  }
  assert.equal((await transcribe(asAudio(babble(70, 44_100), 44_100))).duration, 70);
});

test("a file is known by its bytes, however they come and whatever it is called", async (t) => {
  const path = join(await folderFor(t, { "a.wav": PLAIN }), "a.wav");
  for (const [name, file] of Object.entries({
    mislabelled: new File([PLAIN], "a.mp3", { type: "audio/mpeg" }),
    "an ArrayBuffer": Uint8Array.from(PLAIN).buffer,
    "part of a buffer": Buffer.concat([Buffer.alloc(3), PLAIN]).subarray(3),
    "a file's Blob": await openAsBlob(path),
    "a file's stream": createReadStream(path),
    "a web stream": new Blob([PLAIN]).stream(),
    "a response": new Response(PLAIN),
  })) {
    await assertSoundsLike(t, name, file);
  }
});

test("bytes and samples are taken as they are at the call", async () => {
  const expected = await model.spectrogram(PLAIN);
  const [bytes, samples] = [Buffer.from(PLAIN), samplesOf(PLAIN)];
  const works = [model.spectrogram(bytes), model.spectrogram(asAudio(samples)), transcribe(bytes)];
  [bytes, samples].forEach((array) => array.fill(0));
  const [ofBytes, ofSamples, { text }] = await Promise.all(works);
  assert.ok(distanceHeard(expected, ofBytes) + distanceHeard(expected, ofSamples) < 1e-3 && text === "Hello world.");
});

test("a file that is cut gives the sound that it has", async (t) => {
  await assertSoundsLike(t, "cut within a sample", PLAIN.subarray(0, 44 + 32_001), SOUND.subarray(0, 16_000));
});

test("what cannot be heard is refused with its cause, and the model goes on", async (t) => {
  const path = join(await folderFor(t, { "a.wav": PLAIN }), "a.wav");
  const changed = await openAsBlob(path);
  await writeFile(path, "other");
  for (const [file, code, cause] of [
    [new Blob([]), "invalid-argument", /is empty/],
    [PLAIN.subarray(0, 44), "invalid-argument", /WAVE.*holds no sound/],
    [PLAIN.subarray(0, 30), "invalid-argument", /WAVE.*cut short/],
    [changed, "invalid-argument", /cannot be read/],
    [createReadStream(`${path}.missing`).on("error", () => {}), "invalid-argument", /ENOENT/],
    [new Response("", { status: 404 }), "invalid-argument", /404/],
    [new File(["<!doctype html><title>Sign in</title>"], "a.wav"), "unsupported", /text\/html/],
    [Buffer.from("just some words"), "unsupported", /unknown format.*just some/],
    [soundSample("speech.mp3"), "unsupported", /MP3.*convert it to plain WAV/],
    [soundSample("speech.m4a"), "unsupported", /MP4 with aac/],
    [soundSample("speech.webm"), "unsupported", /WebM with opus/],
    [soundSample("vorbis.ogg"), "unsupported", /Ogg with vorbis/],
    [soundSample("speech.flac"), "unsupported", /FLAC/],
    [soundSample("speech.aiff"), "unsupported", /aiff/],
    [soundSample("adpcm.wav"), "unsupported", /WAVE.*format tag 2/],
    [Buffer.concat([Buffer.from("RIFX"), PLAIN.subarray(4)]), "unsupported", /big-endian WAVE/],
    [soundSample("mute.mp4"), "invalid-argument", /MP4 without a track of sound/],
    [asAudio(new Float32Array(0)), "invalid-argument", /empty/],
    [asAudio(new Int16Array(9)), "invalid-argument", /Float32Array/],
    [asAudio(SOUND.with(9, NaN)), "invalid-argument", /NaN/],
    [asAudio(SOUND.map((sample) => 32_767 * sample)), "invalid-argument", /from -1 to 1/],
    [{ samples: SOUND }, "invalid-argument", /sampleRate/],
    [asAudio(SOUND, 44.1), "invalid-argument", /44.1.*1000 to 768000/],
  ]) {
    await assert.rejects(transcribe(file), weftError(code, cause));
  }
  assert.equal((await transcribe(PLAIN)).text, "Hello world.");
});

test("any damage to a header gives a typed error or some sound", async () => {
  const random = seeded(5);
  const files = [wav([babble(0.1)]), ...["speech.m4a", "speech.webm", "opus.ogg", "speech.flac"].map(soundSample)];
  for (let round = 0; round < 300; round++) {
    const file = Buffer.from(files[round % 2 ? 0 : random.int(files.length)]);
    for (let count = 0; count < 3; count++)
      file[random.int(round % 2 ? 44 : 400)] = random.pick([0, 255, random.int(256)]);
    const outcome = await model
      .spectrogram(file.subarray(0, random.pick([Infinity, random.int(600)])))
      .catch((error) => error);
    const isTyped = outcome instanceof WeftError && ["invalid-argument", "unsupported"].includes(outcome.code);
    assert.ok(isTyped || outcome.every?.(Number.isFinite), `round ${round}: ${outcome.stack}`);
  }
});
