// The sound that only a browser can decode, and a transcription that outlives the tab with its model.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { assertNear, assertUnder } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { scriptedWhisper } from "../support/models/whisper.mjs";
import { babble, distanceHeard } from "../support/sound.mjs";

const site = await openSite({ "/samples": fileURLToPath(new URL("../samples/sound/", import.meta.url)) });
const [page, source] = [await site.page(), await site.publishFolder(scriptedWhisper())];
const model = await page.load(source, "cpu");

/** The first `share` of a sample's bytes: its duration and its first three seconds as they are heard, or the error. */
function heard(name, share = 1) {
  async function work({ model, codeOf, name, share }) {
    const whole = await (await fetch(`/samples/${name}`)).blob();
    const file = whole.slice(0, share * whole.size, "audio/wav");
    const reply = model.audio.transcriptions.create({ file, response_format: "verbose_json" });
    const error = await codeOf(reply);
    if (error !== "no error") return { error };
    return { duration: (await reply).duration, frames: (await model.spectrogram(file)).slice(0, 80 * 300) };
  }
  return page.run(work, { model, name, share });
}

const original = await heard("speech.wav");

/** Some formats cannot say how much silence their encoder put first. */
function distanceFromOriginal(frames, mostDelay = 0) {
  const delays = Array.from({ length: 1 + mostDelay }, (_, delay) => frames.subarray(80 * delay));
  return Math.min(...delays.map((delayed) => distanceHeard(original.frames.subarray(0, 80 * 280), delayed)));
}

const DELAYS = { "speech.mp3": 3, "speech.aac": 5 };

for (const name of "speech.mp3 speech.m4a speech.aac speech.flac vorbis.ogg opus.ogg speech.webm video.mp4".split(
  " ",
)) {
  test(`${name} sounds like its original, and cut short it gives what it has or a typed error`, async (t) => {
    const { error, duration, frames } = await heard(name);
    assert.ifError(error);
    assertNear(duration, original.duration, 0.1);
    assertUnder(t, "the distance is", distanceFromOriginal(frames, DELAYS[name]), 0.08);
    for (const share of [0.003, 0.1, 0.6]) {
      const cut = await heard(name, share);
      if (cut.error) assert.match(cut.error, /^(invalid-argument|unsupported): file is /);
      else assert.ok(cut.duration < original.duration, `${share} of it lasts ${cut.duration} s`);
    }
  });
}

test("files that were joined end to end are all heard", async () => {
  for (const names of [
    ["speech.mp3", "mono.mp3", "speech.mp3"],
    ["mono.mp3", "mono.mp3"],
    ["opus.ogg", "vorbis.ogg", "vorbis.ogg"],
  ]) {
    // So many take several reads.
    const all = Array(12).fill(names).flat();
    const { duration } = await page.run(
      async ({ model, all }) => {
        const file = new Blob(await Promise.all(all.map(async (name) => (await fetch(`/samples/${name}`)).blob())));
        return model.audio.transcriptions.create({ file, response_format: "verbose_json" });
      },
      { model, all },
    );
    assertNear(duration, all.length * original.duration, 2.5);
  }
});

test("a gap in a track is silence, so that times stay those of a player", async () => {
  assertNear((await heard("gap.webm")).duration, original.duration + 2, 0.1);
});

test("what the browser cannot decode either is refused by its format", async () => {
  assert.match((await heard("speech.aiff")).error, /^unsupported: file is audio\/x-aiff.*convert it to plain WAV/);
  assert.match((await heard("mute.mp4")).error, /^invalid-argument: file is MP4 without a track of sound/);
});

test("an AudioBuffer is heard, and without WebCodecs so is a compressed file", async (t) => {
  const old = await site.page(t);
  const all = await old.run(
    async ({ model }) => {
      delete window.AudioDecoder;
      const bytes = await (await fetch("/samples/opus.ogg")).arrayBuffer();
      const buffer = await new OfflineAudioContext(1, 1, 44_100).decodeAudioData(bytes.slice());
      return Promise.all([bytes, buffer].map(async (file) => (await model.spectrogram(file)).slice(0, 80 * 300)));
    },
    { model: await old.load(source, "cpu") },
  );
  for (const frames of all) assertUnder(t, "the distance is", distanceFromOriginal(frames), 0.08);
});

test("a MediaRecorder's output is heard, whole and while it is still recording", async () => {
  const replies = await page.run(
    async ({ model, samples }) => {
      const context = new AudioContext();
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: 16_000 });
      buffer.copyToChannel(samples, 0);
      const [player, sink] = [
        new AudioBufferSourceNode(context, { buffer, loop: true }),
        context.createMediaStreamDestination(),
      ];
      player.connect(sink);
      player.start();
      async function recorded(mimeType) {
        const [recorder, parts] = [new MediaRecorder(sink.stream, { mimeType }), []];
        recorder.ondataavailable = ({ data }) => parts.push(data) === 5 && recorder.stop();
        recorder.start(300);
        await new Promise((resolve) => (recorder.onstop = resolve));
        const transcribe = (parts) =>
          model.audio.transcriptions.create({ file: new Blob(parts), response_format: "verbose_json" });
        return Promise.all([parts.slice(0, 4), parts].map(transcribe));
      }
      return Promise.all(["audio/webm;codecs=opus", "audio/webm;codecs=pcm", "audio/mp4"].map(recorded));
    },
    { model, samples: babble(5) },
  );
  for (const [soFar, whole] of replies) {
    assert.deepEqual([soFar.text, whole.text], ["Hello world.", "Hello world."]);
    assert.ok(soFar.duration > 0.3 && whole.duration > soFar.duration, `${soFar.duration} s of ${whole.duration} s`);
  }
});

test("if the files for speech cannot be fetched at first, a later call tries again", async (t) => {
  const flaky = await site.page(t);
  const restore = await flaky.block(/speech\.js|weft-audio\.wasm/);
  const model = await flaky.load(source, "cpu");
  const transcribe = () =>
    flaky.run(
      ({ model, codeOf, samples }) =>
        codeOf(model.audio.transcriptions.create({ file: { samples, sampleRate: 16_000 } })),
      { model, samples: babble(1) },
    );
  assert.match(await transcribe(), /^download-failed: /);
  await restore();
  assert.equal(await transcribe(), "no error");
});

test("when the holder of a shared model lets go of it, a transcription loses no window", async () => {
  const [texts, duration] = await page.run(
    async ({ loadSharedModel, source, samples }) => {
      const options = { backend: "cpu", threads: 1 };
      const frame = Object.assign(document.createElement("iframe"), { src: "/" });
      await new Promise((resolve) => (frame.onload = resolve) && document.body.append(frame));
      await (await frame.contentWindow.eval('import("/weft/browser.js")')).loadSharedModel(source, options);
      const [{ audio }, file] = [await loadSharedModel(source, options), { samples, sampleRate: 2000 }];
      const transcribe = (job) => audio.transcriptions.create({ file, response_format: "srt" }, job);
      const texts = [await transcribe(), await transcribe({ onProgress: ({ done }) => done > 0 && frame.remove() })];
      return [texts, frame.isConnected ? 0 : samples.length / 2000];
    },
    { source, samples: babble(70, 2000) },
  );
  assert.deepEqual([texts[1], texts[0].match(/Hello/g).length, duration], [texts[0], 3, 70]);
});
