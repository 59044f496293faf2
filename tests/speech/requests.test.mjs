// The fields and the formats of transcriptions and translations, on models that follow a script.

import assert from "node:assert/strict";
import { test } from "node:test";
import { toSubtitles } from "weft-llm";
import { assertAlike, weftError } from "../support/assertions.mjs";
import { all } from "../support/chat.mjs";
import { asFiles } from "../support/files.mjs";
import { END, HELLO, saying, scriptedFiles, scriptedWhisper } from "../support/models/whisper.mjs";
import { loadFor } from "../support/scoped.mjs";
import { asAudio, babble } from "../support/sound.mjs";

const file = asAudio(babble(3.5));

async function scripted(t, script, options) {
  const { audio } = await loadFor(t, scriptedFiles(script, options), { quantize: "none" });
  return {
    transcribe: (fields, options) => audio.transcriptions.create({ file, ...fields }, options),
    translate: (fields) => audio.translations.create({ file, ...fields }),
  };
}

const VERBOSE = { response_format: "verbose_json" };
const WORDS = { ...VERBOSE, timestamp_granularities: ["word"] };
const TWO_SEGMENTS = {
  ...HELLO,
  " world": { ".": 0.8, "!": 0.2 },
  ".": { "<|1.20|>": 0.99, " Bye": 0.01 },
  "<|1.20|>": "<|1.50|>",
  "<|1.50|>": " Bye",
  " Bye": { "<|3.40|>": 0.99, [END]: 0.01 },
  "<|3.40|>": END,
};

test("each format has OpenAI's shape", async (t) => {
  const { transcribe } = await scripted(t, TWO_SEGMENTS);
  const [text, usage] = ["Hello world. Bye", { type: "duration", seconds: 4 }];
  assert.deepEqual(await transcribe({ model: "whisper-1", language: null }), { text, usage });
  assert.equal(await transcribe({ response_format: "text" }), `${text}\n`);
  assert.equal(
    await transcribe({ response_format: "srt" }),
    "1\n00:00:00,000 --> 00:00:01,200\nHello world.\n\n2\n00:00:01,500 --> 00:00:03,400\nBye\n\n",
  );
  assert.equal(
    await transcribe({ response_format: "vtt" }),
    "WEBVTT\n\n00:00:00.000 --> 00:00:01.200\nHello world.\n\n00:00:01.500 --> 00:00:03.400\nBye\n\n",
  );
  const { segments, ...rest } = await transcribe(VERBOSE);
  assert.deepEqual(rest, { task: "transcribe", language: "english", duration: 3.5, text, usage });
  // Eight tokens and the end. Zlib makes 24 bytes of these 16.
  const window = {
    temperature: 0,
    avg_logprob: Math.log(0.8 * 0.99) / 9,
    compression_ratio: 16 / 24,
    no_speech_prob: 0,
  };
  assertAlike(
    segments.map((segment) => ({ ...segment, tokens: segment.tokens.length })),
    [
      { id: 0, seek: 0, start: 0, end: 1.2, text: " Hello world.", tokens: 5, ...window },
      { id: 1, seek: 0, start: 1.5, end: 3.4, text: " Bye", tokens: 3, ...window },
    ],
    2e-3,
  );
});

test("log-probabilities are those of the text's tokens", async (t) => {
  const { logprobs } = await (await scripted(t, TWO_SEGMENTS)).transcribe({ include: ["logprobs"] });
  const scored = (token, logprob = 0) => ({ token, bytes: [...Buffer.from(token)], logprob });
  assertAlike(logprobs, [scored(" Hello"), scored(" world"), scored(".", Math.log(0.8)), scored(" Bye")], 2e-3);
});

test("a stream has a delta for each segment, and then the whole", async (t) => {
  const { transcribe } = await scripted(t);
  const long = { file: asAudio(babble(40)) };
  assert.deepEqual(await all(await transcribe({ ...long, stream: true })), [
    { type: "transcript.text.delta", delta: "Hello world." },
    { type: "transcript.text.delta", delta: " Hello world." },
    { type: "transcript.text.done", text: "Hello world. Hello world." },
  ]);
  const [whole, events] = [
    await transcribe({ ...long, ...WORDS }),
    await all(await transcribe({ ...long, ...WORDS, stream: true })),
  ];
  for (const field of ["segments", "words"]) {
    assert.deepEqual(
      events.slice(0, -1).flatMap((event) => event[field]),
      whole[field],
    );
    assert.deepEqual(events.at(-1)[field], whole[field]);
  }
});

test("words keep their punctuation, and their times run forward within the recording", async (t) => {
  const { transcribe } = await scripted(t, saying(" «", " Well", "-", "known", ",", " café", "»"));
  const { words } = await transcribe(WORDS);
  assert.deepEqual(
    words.map(({ word }) => word),
    ["« Well-known,", "café»"],
  );
  const times = [0, ...words.flatMap(({ start, end }) => [start, end]), 3.5];
  assert.deepEqual(
    times,
    times.toSorted((a, b) => a - b),
  );
});

test("in a script without spaces each token is a word, once its characters are whole", async (t) => {
  // These are how a byte-level vocabulary spells the three bytes of 好.
  const pieces = ["你", "<|å|>", "<|¥|>", "<|½|>", "。"];
  const { transcribe } = await scripted(t, { ...saying(...pieces), "<|startoftranscript|>": "<|zh|>" });
  const { text, language, words } = await transcribe(WORDS);
  assert.deepEqual([text, language, words.map(({ word }) => word)], ["你好。", "chinese", ["你", "好。"]]);
});

test("the language is detected, or given as a code, a tag or a name", async (t) => {
  const { transcribe } = await scripted(t, {
    ...HELLO,
    "<|startoftranscript|>": { "<|de|>": 0.3, "<|en|>": 0.2, " world": 0.5 },
  });
  const languageFor = async (language) => (await transcribe({ ...VERBOSE, language })).language;
  for (const given of [undefined, "", "auto", "de", "German"]) assert.equal(await languageFor(given), "german");
  for (const given of ["pt", "pt-BR", "PT_br"]) assert.equal(await languageFor(given), "portuguese");
  await assert.rejects(languageFor("tlh"), weftError("invalid-argument", /language.*de, en, pt, zh.*tlh/));
});

test("a fine-tune keeps to the language that it names", async (t) => {
  const { transcribe } = await scripted(t, HELLO, { generation: { language: "portuguese" } });
  assert.equal((await transcribe(VERBOSE)).language, "portuguese");
});

test("a translation gives the model its other task", async (t) => {
  const script = { ...HELLO, "<|startoftranscript|>": "<|de|>", "<|translate|>": "<|0.20|>", "<|0.20|>": " world" };
  const { task, language, text } = await (await scripted(t, script)).translate(VERBOSE);
  assert.deepEqual([task, language, text], ["translate", "german", "world."]);
});

test("a model for English is told no language and no task", async (t) => {
  const script = { ...HELLO, "<|startoftranscript|>": "<|0.20|>", "<|0.20|>": " world" };
  const { transcribe, translate } = await scripted(t, script, { generation: { is_multilingual: false } });
  assert.equal((await transcribe({ ...VERBOSE, language: "en-GB" })).text, "world.");
  await assert.rejects(transcribe({ language: "de" }), weftError("invalid-argument", /\(en\)/));
  await assert.rejects(translate(), weftError("unsupported", /not trained to translate/));
});

test("a model with a shortened decoder refuses to translate, and may name its teacher's heads", async (t) => {
  const distilled = { encoderLayers: 2, generation: { alignment_heads: [[7, 1]] } };
  const { transcribe, translate } = await scripted(t, HELLO, distilled);
  await assert.rejects(translate(), weftError("unsupported", /turbo and the distilled/));
  assert.equal((await transcribe(WORDS)).words.length, 2);
});

test("the tokens that the model's settings suppress are never chosen", async (t) => {
  const script = { ...HELLO, " world": { "#": 0.9, ".": 0.1 }, "<|notimestamps|>": { [END]: 0.9, " Hello": 0.1 } };
  const { transcribe } = await scripted(t, script, { generation: { suppress_tokens: ["#".charCodeAt(0)] } });
  assert.equal((await transcribe()).text, "Hello world.");
});

test("a prompt of any length and spelling stays out of the text", async (t) => {
  const { transcribe } = await scripted(t);
  for (const prompt of ["Names.", "<|endoftext|><|1.00|>", "word ".repeat(1e6), "\ud800"]) {
    assert.equal((await transcribe({ prompt })).text, "Hello world.");
  }
});

test("a temperature draws by the seed", async (t) => {
  const { transcribe } = await scripted(t, { ...HELLO, " Hello": { " world": 0.55, ".": 0.45 } });
  const texts = (temperature) =>
    Promise.all([1, 2, 3, 4, 5, 6].map(async (seed) => (await transcribe({ temperature, seed })).text));
  assert.deepEqual(new Set(await texts(0)), new Set(["Hello world."]));
  assert.deepEqual(new Set(await texts(1)), new Set(["Hello world.", "Hello."]));
  assert.deepEqual(await texts(1), await texts(1));
});

test("a bad field is refused by its name, and the model goes on", async (t) => {
  const { transcribe } = await scripted(t);
  for (const [fields, param, code = "invalid-argument"] of [
    [{ file: undefined }, "file"],
    [{ file: "speech.wav" }, "file"],
    [{ file: babble(1) }, "file"],
    [{ response_format: "diarized_json" }, "response_format"],
    [{ timestamp_granularities: ["word"] }, "timestamp_granularities"],
    [{ ...VERBOSE, timestamp_granularities: "word" }, "timestamp_granularities"],
    [{ temperature: 1.5 }, "temperature"],
    [{ prompt: 5 }, "prompt"],
    [{ stream: true, response_format: "srt" }, "stream"],
    [{ include: ["logprobs"], response_format: "text" }, "include"],
    [{ known_speaker_names: ["A"] }, "known_speaker_names", "unsupported"],
  ]) {
    await assert.rejects(transcribe(fields), weftError(code, new RegExp(param)));
  }
  assert.equal((await transcribe()).text, "Hello world.");
});

test("a cue's text stays text in subtitles, and its clock goes beyond a day", () => {
  const cues = [{ start: 59.9996, end: 100 * 3600 + 0.5, text: " <b>a</b> & b\n\n2 --> {\\an8}" }];
  assert.equal(
    toSubtitles(cues, "vtt"),
    "WEBVTT\n\n00:01:00.000 --> 100:00:00.500\n&lt;b&gt;a&lt;/b&gt; &amp; b 2 --&gt; {\\an8}\n\n",
  );
  assert.equal(
    toSubtitles(cues, "srt"),
    "1\n00:01:00,000 --> 100:00:00,500\n<\u2060b>a<\u2060/b> & b 2 --\u2060> {\u2060\\an8}\n\n",
  );
  assert.throws(() => toSubtitles([{ start: NaN, end: 1, text: "" }], "srt"), weftError("invalid-argument", /time/));
  assert.throws(() => toSubtitles(cues, "ass"), weftError("invalid-argument", /srt/));
});

test("a fine-tune that was saved without tokenizer.json and its timestamps is heard alike", async (t) => {
  const { "tokenizer.json": tokenizer, ...files } = scriptedWhisper();
  const { model, added_tokens: added } = JSON.parse(tokenizer);
  const special = added.filter(({ special }) => special);
  const older = {
    "vocab.json": JSON.stringify({ ...model.vocab, he: model.vocab["ĠHello"], ĠHello: undefined }),
    "merges.txt": "#version: 0.2\nh e\n",
    "added_tokens.json": JSON.stringify(Object.fromEntries(special.map(({ content, id }) => [content, id]))),
  };
  const { audio } = await loadFor(t, asFiles({ ...files, ...older }));
  assert.equal(
    await audio.transcriptions.create({ file, response_format: "srt" }),
    "1\n00:00:00,000 --> 00:00:03,500\nhe world.\n\n",
  );
});
