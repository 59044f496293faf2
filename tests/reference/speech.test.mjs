// The real Whispers against `transformers`, on five clips of a LibriVox reading.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { sum, times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";
import { asAudio, joined, noise, RATE, signal, silence, wav } from "../support/sound.mjs";
import { ANSWERS, CLIPS, PROMPT } from "./support/clips.mjs";

const server = await startServer();
after(() => server.close());

const VERBOSE = { response_format: "verbose_json" };

async function open(t, name, quantize) {
  const model = await loadFor(t, `hf:openai/${name}`, {
    hubUrl: `${server.url}/hub`,
    cache: false,
    threads: 2,
    quantize,
  });
  return { model, transcribe: (file, fields) => model.audio.transcriptions.create({ file, ...fields }) };
}

const wordsIn = (text) =>
  text
    .toLowerCase()
    .replaceAll("mr.", "mister")
    .match(/[a-z']+/g) ?? [];
const tokensOf = ({ segments }) => segments.flatMap(({ tokens }) => tokens).join(" ");

/** The fewest words to add, drop or replace. */
function editDistance(a, b) {
  let row = times(b.length + 1, (at) => at);
  for (const word of a) {
    const next = [row[0] + 1];
    b.forEach((other, at) => next.push(Math.min(next[at] + 1, row[at + 1] + 1, row[at] + Number(word !== other))));
    row = next;
  }
  return row.at(-1);
}

/** In percent, of a text for each clip. */
function wordErrorRate(texts) {
  const truths = CLIPS.map(({ transcript }) => wordsIn(transcript));
  return (100 * sum(truths.map((truth, nth) => editDistance(truth, wordsIn(texts[nth]))))) / truths.flat().length;
}

/** `transformers` also starts a word at a hyphen. */
function referenceWords(recorded) {
  const words = [];
  for (const [, space, word, start, end] of recorded.matchAll(/( ?)([^ |]+) ([\d.]+) ([\d.]+)/g)) {
    if (space) words.push({ word, start: +start, end: +end });
    else Object.assign(words.at(-1), { word: words.at(-1).word + word, end: +end });
  }
  return words;
}

for (const [name, answers] of Object.entries(JSON.parse(readFileSync(ANSWERS)))) {
  const textsIn = (model, kind) =>
    Promise.all(answers.map((answer) => model.detokenize(answer[kind].split(" ").map(Number))));

  test(`${name}, unquantised, gives the greedy tokens of transformers and its times of words`, async (t) => {
    const { model, transcribe } = await open(t, name, "none");
    const gaps = [];
    for (const [nth, { file }] of CLIPS.entries()) {
      const { logprobs } = await transcribe(file, { include: ["logprobs"] });
      const pieces = answers[nth].plain.split(" ").map((token) => model.detokenize([+token]));
      assert.deepEqual(
        logprobs.map(({ token }) => token),
        await Promise.all(pieces),
      );

      const timed = await transcribe(file, { ...VERBOSE, timestamp_granularities: ["word"] });
      assert.deepEqual([tokensOf(timed), timed.language], [answers[nth].timed, "english"]);
      const expected = referenceWords(answers[nth].words);
      assert.deepEqual(
        timed.words.map(({ word }) => word),
        expected.map(({ word }) => word),
      );
      gaps.push(
        ...expected.flatMap((word, at) => ["start", "end"].map((edge) => Math.abs(word[edge] - timed.words[at][edge]))),
      );
    }
    assertUnder(t, "the largest gap in seconds is", Math.max(...gaps), 0.061);
    // The prompt changes the first letter of this clip.
    assert.equal(
      (await transcribe(CLIPS[0].file, { prompt: PROMPT })).text,
      (await textsIn(model, "prompted"))[0].trim(),
    );
  });

  if (name.endsWith(".en")) continue;
  test(`${name}, as it comes, is within one point of that word error rate`, async (t) => {
    const { model, transcribe } = await open(t, name);
    const texts = await Promise.all(CLIPS.map(async ({ file }) => (await transcribe(file)).text));
    const [ours, theirs] = [texts, await textsIn(model, "plain")].map(wordErrorRate);
    assertUnder(t, `${ours.toFixed(1)}% against ${theirs.toFixed(1)}% is a gap of`, Math.abs(ours - theirs), 1);
  });
}

/** Resamples by a windowed sinc. */
function resampled(samples, rate) {
  const [step, band] = [RATE / rate, Math.min(1, rate / RATE)];
  const weight = (distance) =>
    (distance ? Math.sin(Math.PI * band * distance) / (Math.PI * distance) : band) *
    Math.cos((Math.PI * distance) / 64) ** 2;
  return new Float32Array(samples.length / step).map((_, index) => {
    let total = 0;
    for (let at = Math.ceil(index * step - 32); at < index * step + 32; at++)
      total += (samples[at] ?? 0) * weight(at - index * step);
    return total;
  });
}

test("whisper-base, as it comes,", async (t) => {
  const { transcribe } = await open(t, "whisper-base");
  const alone = await Promise.all(CLIPS.map(async ({ file }) => wordsIn((await transcribe(file)).text)));

  await t.test("loses and doubles no word in ten minutes of the clips", async (t) => {
    const [random, parts, expected] = [seeded(1), [], []];
    for (let nth = 0; sum(parts.map(({ length }) => length)) < 600 * RATE; nth = (nth + 1) % CLIPS.length) {
      parts.push(CLIPS[nth].samples, silence(0.3 + 1.7 * random.float()));
      expected.push(...alone[nth]);
    }
    const heard = wordsIn((await transcribe(wav([joined(...parts)]))).text);
    assert.equal(heard.length, expected.length);
    // In other company the model spells a word otherwise now and then. A word that is lost would shift all that follow.
    const others = heard.filter((word, at) => word !== expected[at]);
    t.diagnostic(`of ${heard.length} words, these differ: ${others.join()}`);
    assert.ok(others.length < heard.length / 100);
    assert.ok(heard.every((word, at) => word === expected[at] || heard[at + 1] === expected[at + 1]));
  });

  await t.test("finds the language of speech that follows music, and no text in that", async () => {
    const pluck = (time) =>
      0.3 * Math.exp(-6 * (time % 0.5)) * Math.sin(440 * Math.PI * time * 2 ** ((Math.floor(2 * time) % 5) / 6));
    const { text, language } = await transcribe(
      asAudio(joined(signal(36, pluck), silence(1), CLIPS[0].samples)),
      VERBOSE,
    );
    assert.deepEqual([wordsIn(text), language], [alone[0], "english"]);
  });

  await t.test("keeps soft speech after loud speech, and sentences that are really repeated", async () => {
    const soft = joined(
      CLIPS[3].samples,
      noise(3, 1e-4),
      CLIPS[4].samples.map((sample) => 0.02 * sample),
    );
    assert.match((await transcribe(asAudio(soft))).text, /than he was.*even have been made/);
    const repeated = joined(...[1, 1, 1, 4, 1, 1].flatMap((nth) => [CLIPS[nth].samples, silence(0.8)]));
    assert.equal((await transcribe(asAudio(repeated))).text.match(/young man/g).length, 5);
  });

  await t.test("gives no text for silence or noise", async () => {
    for (const samples of [silence(30), noise(30, 0.05)]) assert.equal((await transcribe(asAudio(samples))).text, "");
  });

  await t.test("gives the same words at 8, 44.1 and 48 kHz, and in stereo", async () => {
    for (const [rate, channels] of [
      [8000, 1],
      [44_100, 1],
      [48_000, 1],
      [48_000, 2],
    ]) {
      const file = wav(Array(channels).fill(resampled(CLIPS[0].samples, rate)), { rate });
      assert.deepEqual(wordsIn((await transcribe(file)).text), alone[0], `${channels} at ${rate} Hz`);
    }
  });
});
