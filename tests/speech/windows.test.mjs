// How a recording is cut into windows, and what happens to silence, loops and aborts.

import assert from "node:assert/strict";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { all } from "../support/chat.mjs";
import { END, HELLO, scriptedFiles } from "../support/models/whisper.mjs";
import { times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";
import { asAudio, babble, joined, noise, signal, silence } from "../support/sound.mjs";

async function scripted(t, script) {
  const model = await loadFor(t, scriptedFiles(script), { quantize: "none" });
  const transcribe = (samples, fields, options) =>
    model.audio.transcriptions.create({ file: asAudio(samples), response_format: "verbose_json", ...fields }, options);
  return { model, transcribe };
}

const spansOf = ({ segments }) => segments.map(({ start, end }) => [start, end]);
const [SHORT, LONG] = [babble(3), joined(...Array(20).fill(babble(30)))];

/** The word is the likeliest, but only just. */
const guess = (word) => Object.fromEntries([[word, 0.1], ...[..."abcdefghijklmnopqr"].map((other) => [other, 0.05])]);

test("windows meet in pauses, and together they cover the recording once", async (t) => {
  const [{ transcribe }, random] = [await scripted(t), seeded(3)];
  const parts = times(60, (nth) => (nth % 2 ? silence(0.3 + random.float()) : babble(1 + random.int(7))));
  const samples = joined(...parts);
  const progress = [];
  const reply = await transcribe(samples, {}, { onProgress: (report) => progress.push(report) });
  const spans = spansOf(reply);
  assert.ok(spans.length >= reply.duration / 30);
  assert.deepEqual([...spans.map(([start]) => start), +reply.duration.toFixed(2)], [0, ...spans.map(([, end]) => end)]);
  for (const [start] of spans.slice(1)) {
    const around = samples.subarray(16_000 * (start - 0.05), 16_000 * (start + 0.05));
    assert.ok(
      around.every((sample) => sample === 0),
      `the joint at ${start} s is in a pause`,
    );
  }
  const done = [...spans.map(([start]) => start), reply.duration];
  assert.deepEqual(
    progress,
    done.map((done) => ({ stage: "transcribe", done, total: reply.duration })),
  );
});

test("where the model stops before the sound does, the next window starts in the pause there", async (t) => {
  const { transcribe } = await scripted(t, { ...HELLO, ".": { "<|4.60|>": 0.99, [END]: 0.01 }, "<|4.60|>": END });
  // Soft speech counts too, also in the format that otherwise has no timestamps.
  for (const [level, formats] of [
    [1, ["verbose_json"]],
    [0.01, ["verbose_json", "json"]],
  ]) {
    const samples = joined(
      babble(4),
      silence(0.4),
      babble(4).map((sample) => level * sample),
    );
    const [verbose, ...others] = await Promise.all(
      formats.map((format) => transcribe(samples, { response_format: format })),
    );
    const [[start, joint], second] = spansOf(verbose);
    assert.ok(joint > 4 && joint < 4.5, `the joint is at ${joint} s`);
    assert.deepEqual([start, second], [0, [joint, 8.4]]);
    for (const { text } of others) assert.equal(text, "Hello world. Hello world.");
  }
});

test("silence, steady noise and clicks give no text, even with a model that always talks", async (t) => {
  const { transcribe } = await scripted(t);
  for (const [name, samples] of Object.entries({
    silence: silence(30),
    "a long silence": silence(95),
    "one sample": Float32Array.of(0.5),
    hiss: noise(40, 0.1),
    hum: signal(20, (time) => 0.3 * Math.sin(2 * Math.PI * 100 * time)),
    offset: signal(5, () => 0.2),
    clicks: noise(20, 0.002).map((sample, at) => (at % 12_000 ? sample : 0.8)),
  })) {
    const { text, segments, language, duration } = await transcribe(samples);
    assert.deepEqual([text, segments, language, duration], ["", [], "", samples.length / 16_000], name);
  }
  assert.equal(await transcribe(silence(30), { response_format: "vtt" }), "WEBVTT\n\n");
});

test("speech is found after a long silence, and when it is faint or in noise", async (t) => {
  const { transcribe } = await scripted(t);
  const [[start, end], ...rest] = spansOf(await transcribe(joined(silence(100), SHORT)));
  assert.ok(start > 99 && start <= 100 && end === 103 && rest.length === 0, `${start} to ${end}`);
  const hiss = noise(3, 0.1);
  for (const samples of [SHORT.map((sample) => sample / 300), SHORT.map((sample, at) => sample + hiss[at])]) {
    assert.equal((await transcribe(samples)).text, "Hello world.");
  }
});

test("a window is dropped if the model doubts both that anyone speaks and its own text", async (t) => {
  const unsure = { ...HELLO, "<|0.00|>": guess(" Hello"), " Hello": guess(" world"), " world": guess(".") };
  const silent = { "<|startoftranscript|>": { "<|nospeech|>": 0.7, "<|en|>": 0.3 } };
  assert.equal((await (await scripted(t, { ...unsure, ...silent })).transcribe(SHORT)).text, "");
  const [{ text, no_speech_prob }] = (await (await scripted(t, { ...HELLO, ...silent })).transcribe(SHORT)).segments;
  assert.deepEqual([text, no_speech_prob.toFixed(2)], [" Hello world.", "0.70"]);
});

test("a loop is caught, and tried again at a higher temperature", async (t) => {
  const { transcribe } = await scripted(t, { ...HELLO, " world": { " world": 0.55, ".": 0.45 } });
  const { text, segments } = await transcribe(SHORT);
  assert.match(text, /^Hello( world){1,9}\.$/);
  assert.ok(segments[0].temperature > 0 && segments[0].compression_ratio < 2.4);
  assert.equal((await transcribe(SHORT)).text, text);
});

test("a loop that no temperature breaks still ends, and shows in its figures", async (t) => {
  const { transcribe } = await scripted(t, { ...HELLO, " world": " world" });
  const { segments } = await transcribe(SHORT);
  assert.ok(segments.length === 1 && segments[0].compression_ratio > 2.4 && segments[0].tokens.length <= 224);
});

test("a loop without a likely word gives no text, unless the model is sure that someone speaks", async (t) => {
  const loop = { ...HELLO, "<|0.00|>": guess("z"), z: guess("y"), y: guess("x"), x: "x" };
  const doubting = { ...loop, "<|startoftranscript|>": { "<|nospeech|>": 0.2, "<|en|>": 0.8 } };
  assert.equal((await (await scripted(t, doubting)).transcribe(SHORT)).text, "");
  assert.notEqual((await (await scripted(t, loop)).transcribe(SHORT)).text, "");
});

test("a short recording does not wait for a long one, and neither gets the other's windows", async (t) => {
  const { transcribe } = await scripted(t);
  const ended = [];
  const noted = (reply) => (ended.push(reply.duration), spansOf(reply));
  const [long, short] = await Promise.all([transcribe(LONG).then(noted), transcribe(SHORT).then(noted)]);
  assert.deepEqual([ended, short, long.at(-1)[1]], [[3, 600], [[0, 3]], 600]);
});

test("an abort, a listener that throws and a stream that is left each stop the work, and the model goes on", async (t) => {
  const { transcribe } = await scripted(t);
  const [stopper, mistake] = [new AbortController(), new Error("a listener's own")];
  let reports = 0;
  const third = (stop) => ({ onProgress: () => ++reports % 3 === 0 && stop() });
  await assert.rejects(transcribe(LONG, {}, { signal: stopper.signal, ...third(() => stopper.abort()) }), {
    name: "AbortError",
  });
  await assert.rejects(transcribe(SHORT, {}, { signal: stopper.signal }), { name: "AbortError" });
  await assert.rejects(
    transcribe(
      LONG,
      {},
      third(() => {
        throw mistake;
      }),
    ),
    mistake,
  );
  for await (const event of await transcribe(LONG, { stream: true }, { onProgress: () => reports++ })) {
    assert.equal(event.delta, "Hello world.");
    break;
  }
  const before = reports;
  for (const reply of await Promise.all(times(6, () => transcribe(SHORT)))) assert.equal(reply.text, "Hello world.");
  assert.equal(reports, before);
});

test("an abort cancels a stream that has not ended, and that holds no place", async (t) => {
  const { model, transcribe } = await scripted(t);
  const [stopper, cancelled] = [new AbortController(), []];
  const works = times(6, () => {
    let cancel;
    cancelled.push(new Promise((resolve) => (cancel = resolve)));
    return model.audio.transcriptions.create(
      { file: new Response(new ReadableStream({ cancel })) },
      { signal: stopper.signal },
    );
  });
  assert.equal((await transcribe(SHORT)).text, "Hello world.");
  stopper.abort();
  await Promise.all([...cancelled, ...works.map((work) => assert.rejects(work, { name: "AbortError" }))]);
});

test("disposing of the model ends its transcriptions", async (t) => {
  const { model, transcribe } = await scripted(t);
  const works = [all(await transcribe(LONG, { stream: true })), ...times(6, () => transcribe(LONG))];
  await Promise.all([model.dispose(), ...works.map((work) => assert.rejects(work, weftError("disposed")))]);
  await assert.rejects(transcribe(SHORT), weftError("disposed"));
});
