// The official client, the AI SDK and plain forms, given `model.fetch`.

import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { after, test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { experimental_transcribe as transcribe } from "ai";
import OpenAI from "openai";
import { createFetch, loadModel } from "weft-llm";
import { all } from "../support/chat.mjs";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { scriptedFiles } from "../support/models/whisper.mjs";
import { loadFor } from "../support/scoped.mjs";
import { soundSample } from "../support/sound.mjs";

const model = await loadModel(scriptedFiles(), { threads: 1 });
after(() => model.dispose());

const settings = { apiKey: "none", baseURL: "http://weft.invalid/v1", fetch: model.fetch };
const { audio } = new OpenAI(settings);
const file = new File([soundSample("speech.wav")], "speech.wav");
const request = { model: "whisper-1", file };

test("openai transcribes a file in each format, as the direct call does", async () => {
  const stream = createReadStream(new URL("../samples/sound/speech.wav", import.meta.url));
  assert.equal((await audio.transcriptions.create({ ...request, file: stream })).text, "Hello world.");
  for (const fields of [
    ...["json", "text", "srt", "vtt"].map((format) => ({ response_format: format })),
    { response_format: "verbose_json", timestamp_granularities: ["word", "segment"], language: "de" },
    { include: ["logprobs"], temperature: 0.2, prompt: "123", chunking_strategy: "auto", stream: false },
  ]) {
    const full = { ...request, ...fields };
    assert.deepEqual(await audio.transcriptions.create(full), await model.audio.transcriptions.create(full));
  }
});

test("openai streams and translates", async () => {
  assert.deepEqual(await all(await audio.transcriptions.create({ ...request, stream: true })), [
    { type: "transcript.text.delta", delta: "Hello world." },
    { type: "transcript.text.done", text: "Hello world." },
  ]);
  assert.equal((await audio.translations.create(request)).text, "Hello world.");
});

test("openai gets a bad file or field as a bad request, also where it asks for a stream", async () => {
  for (const [fields, param] of [
    [{ file: new File([], "empty.wav") }, "file"],
    [{ file: new File([soundSample("speech.mp3")], "a.mp3"), stream: true }, "file"],
    [{ temperature: "warm" }, "temperature"],
  ]) {
    await assert.rejects(audio.transcriptions.create({ ...request, ...fields }), { status: 400, param });
  }
  const reply = await model.fetch("/v1/audio/transcriptions", { method: "POST", body: "{}" });
  assert.deepEqual([reply.status, /not a form/.test((await reply.json()).error.message)], [400, true]);
});

test("the AI SDK transcribes", async () => {
  const reply = await transcribe({
    model: createOpenAI(settings).transcription("whisper-1"),
    audio: soundSample("speech.wav"),
    providerOptions: { openai: {} },
  });
  assert.deepEqual([reply.text, reply.language, reply.segments.length], ["Hello world.", "en", 1]);
});

test("one fetch serves a transcriber beside a model for chat", async (t) => {
  const fetch = createFetch({ ears: model, chat: await loadFor(t, tinyFile()) });
  const { transcriptions } = new OpenAI({ ...settings, fetch }).audio;
  assert.equal((await transcriptions.create({ file, model: "ears" })).text, "Hello world.");
  await assert.rejects(transcriptions.create({ file, model: "chat" }), { status: 400, message: /no transcriber/ });
});
