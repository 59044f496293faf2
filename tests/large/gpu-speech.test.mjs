// Whisper on the GPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence, MAX_DIVERGENCE } from "../support/answers/measures.mjs";
import {
  hear,
  HEARD_ROWS as rows,
  HEARD_TOKENS as tokens,
  recordedHearing,
  SOUNDS,
} from "../support/answers/speech.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { scriptedWhisper, whisperCheckpoint } from "../support/models/whisper.mjs";
import { babble } from "../support/sound.mjs";

const site = await openSite();

test("Whisper gives the logits and the attention of transformers", async (t) => {
  const page = await site.page(t);
  const model = await page.load(await site.publishFolder(whisperCheckpoint()), "webgpu", { quantize: "none" });
  const [expected, actual] = [
    recordedHearing("plain", 0),
    await page.run(hear, { model, samples: SOUNDS[0], tokens, rows }),
  ];
  assertMeanDivergence(t, expected.logits, actual.logits, MAX_DIVERGENCE);
  assertMeanDivergence(t, expected.attention, actual.attention, MAX_DIVERGENCE);
  assert.equal(await page.run(({ model }) => model.runtime.backend, { model }), "webgpu");
});

test("a transcription goes on after an abort, with the words and times that the CPU finds", async (t) => {
  const [page, address] = [await site.page(t), await site.publishFolder(scriptedWhisper())];
  async function transcribe({ model, samples }) {
    const file = { samples, sampleRate: 16_000 };
    const request = { file, response_format: "verbose_json", timestamp_granularities: ["word"] };
    const stopper = new AbortController();
    const options = { signal: stopper.signal, onProgress: () => setTimeout(() => stopper.abort(), 10) };
    const first = await model.audio.transcriptions.create(request, options).catch(({ name }) => name);
    const { text, words } = await model.audio.transcriptions.create(request);
    return { first, text, words, backend: model.runtime.backend };
  }
  const on = async (backend) =>
    page.run(transcribe, { model: await page.load(address, backend, { quantize: "none" }), samples: babble(3) });
  const { words } = await on("cpu");
  assert.deepEqual(await on("webgpu"), { first: "AbortError", text: "Hello world.", words, backend: "webgpu" });
});

test("a fault that only cross-attention has leaves the model to the CPU", async (t) => {
  const miscompile = ["vec2u(0u, arguments.cross_keys)", "vec2u(0u, arguments.cross_keys * 9u / 10u)"];
  const page = await site.page(t, { hardware: "acme", miscompile });
  const model = await page.load(await site.publishFolder(whisperCheckpoint()), "auto", { threads: 1 });
  const { backend, notes } = await page.run(({ model }) => model.runtime, { model });
  assert.deepEqual([backend, /is off by/.test(notes[0])], ["cpu", true], notes.join());
});
