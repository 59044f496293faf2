// Whisper's spectrogram, encoder and decoder against the publisher's code, and its batches.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch, inspectModel } from "weft-llm";
import { assertMeanDivergence, MAX_DIVERGENCE } from "../support/answers/measures.mjs";
import * as asked from "../support/answers/speech.mjs";
import { assertClose, weftError } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { asFiles } from "../support/files.mjs";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { whisperCheckpoint, WHISPERS } from "../support/models/whisper.mjs";
import { likeliest, logSoftmax } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { asAudio, babble } from "../support/sound.mjs";

const { HEARD_ROWS: rows, HEARD_TOKENS: tokens, SOUNDS } = asked;
const load = (t, shape, options) => loadFor(t, asFiles(whisperCheckpoint(shape)), { quantize: "none", ...options });

for (const [name, shape] of Object.entries(WHISPERS)) {
  const bins = shape.bins ?? 80;
  test(`a spectrogram of ${bins} bins is the publisher's`, async (t) => {
    const model = await load(t, shape);
    for (const [sound, expected] of asked.recordedFrames(bins).entries()) {
      const all = await model.spectrogram(asAudio(SOUNDS[sound]));
      assert.equal(all.length, 3000 * bins);
      const frames = asked.RECORDED_FRAMES.flatMap((frame) => [...all.subarray(frame * bins, (frame + 1) * bins)]);
      assertClose(frames, expected, 1e-4);
    }
  });

  for (const [options, limit] of [
    [{ threads: 1 }, MAX_DIVERGENCE],
    [{ threads: 2 }, MAX_DIVERGENCE],
    [{ quantize: "auto" }, 0.01],
    [{ quantize: "q8_0" }, 0.01],
  ]) {
    test(`${name} with ${JSON.stringify(options)} gives the logits and the attention of transformers`, async (t) => {
      const model = await load(t, shape, options);
      for (const [sound, samples] of SOUNDS.entries()) {
        const [expected, actual] = [
          asked.recordedHearing(name, sound),
          await asked.hear({ Batch, model, samples, tokens, rows }),
        ];
        assertMeanDivergence(t, expected.logits, actual.logits, limit);
        assertMeanDivergence(t, expected.attention, actual.attention, limit);
      }
    });
  }
}

async function listening(t, options) {
  const model = await load(t);
  const spectrograms = await Promise.all(SOUNDS.map((samples) => model.spectrogram(asAudio(samples))));
  const context = await model.createContext(options);
  const firstRow = async () => (await context.decode(Batch.from([tokens[0]]))).getLogitsIth(0);
  const assertHears = async (sound) =>
    assertMeanDivergence(t, [asked.recordedHearing("plain", sound).logits[0]], [await firstRow()], MAX_DIVERGENCE);
  return { model, spectrograms, context, firstRow, assertHears };
}

test("all sequences hear the context's audio, with the samplers and log-probabilities of any model", async (t) => {
  const { context, spectrograms } = await listening(t, { sequences: 3, samplers: { 1: [{ type: "greedy" }] } });
  await context.setAudio(spectrograms[0]);
  await context.decode(Batch.from(tokens.slice(0, 3)));
  await context.memory.copy(0, 1);
  const batch = new Batch();
  batch.add(tokens[3], { seq: 0, targets: [5, 900] });
  batch.add(tokens[3], { seq: 1, logits: true });
  batch.addAll(tokens.slice(0, 4), { seq: 2 });
  const [outputs, expected] = [await context.decode(batch), asked.recordedHearing("plain", 0).logits[1]];
  assertClose(outputs.getLogprobsIth(0), [logSoftmax(expected)[5], logSoftmax(expected)[900]], 0.01);
  assert.equal(outputs.getSampledTokenIth(1), likeliest(expected));
  assertMeanDivergence(t, [expected], [outputs.getLogitsIth(-1)], MAX_DIVERGENCE);
});

test("new audio empties the sequences, and each context has its own", async (t) => {
  const { model, context, spectrograms, assertHears } = await listening(t);
  const other = await model.createContext();
  for (const sound of [0, 1, 0]) {
    await Promise.all([context.setAudio(spectrograms[sound]), other.setAudio(spectrograms[1 - sound])]);
    await assertHears(sound);
  }
});

test("a smaller KV cache holds the audio too", async (t) => {
  const heard = await asked.hear({
    Batch,
    model: await load(t),
    samples: SOUNDS[0],
    tokens,
    rows,
    options: { kvType: "q8" },
  });
  assertMeanDivergence(t, asked.recordedHearing("plain", 0).logits, heard.logits, 0.01);
});

test("a context without audio does not decode, nor does one whose audio was aborted", async (t) => {
  const { context, spectrograms, firstRow, assertHears } = await listening(t);
  await assert.rejects(firstRow(), weftError("invalid-state", /setAudio/));
  await context.setAudio(spectrograms[0]);
  const stopper = new AbortController();
  const encoding = context.setAudio(spectrograms[1], { signal: stopper.signal });
  setTimeout(() => stopper.abort());
  await assert.rejects(encoding, { name: "AbortError" });
  // The abort may have come before the work began, or after its end. Half of one sound would be the fault.
  const row = await firstRow().catch(weftError("invalid-state", /setAudio/));
  const firstRows = [0, 1].map((sound) => asked.recordedHearing("plain", sound).logits[0]);
  assert.ok(row === true || firstRows.some((one) => one.every((logit, at) => Math.abs(logit - row[at]) < 0.05)));
  await context.setAudio(spectrograms[1]);
  await assertHears(1);
});

test("a bad spectrogram is refused, and the audio stays", async (t) => {
  const { model, context, spectrograms, assertHears } = await listening(t);
  await context.setAudio(spectrograms[0]);
  for (const [given, problem] of [
    [spectrograms[1].subarray(80), /240000/],
    [spectrograms[1].with(7, NaN), /NaN|finite/],
    [[1, 2], /Float32Array/],
  ]) {
    await assert.rejects(context.setAudio(given), weftError("invalid-argument", problem));
  }
  await assertHears(0);
  await assert.rejects(model.spectrogram(asAudio(babble(30.01))), weftError("invalid-argument", /30 seconds/));
});

test("a transcriber says what it is, and refuses the calls for text", async (t) => {
  const { model, context, spectrograms } = await listening(t);
  assert.equal(model.info.kind, "transcriber");
  assert.equal((await inspectModel(asFiles(whisperCheckpoint()))).info.kind, "transcriber");
  await context.setAudio(spectrograms[0]);
  for (const call of [
    () => model.chat.completions.create({ messages: [user("hello")] }),
    () => model.completions.create({ prompt: "hello" }),
    () => model.embeddings.create({ input: "hello" }),
    () => model.score("a", ["b"]),
    () => model.perplexity("hello there", { window: 4 }),
    () => model.imatrix("hello there", { window: 4 }),
    () => context.memory.save(0),
  ]) {
    await assert.rejects(call(), weftError("unsupported", /transcriber/));
  }
});

test("a model for text refuses sound", async (t) => {
  const model = await loadFor(t, tinyFile());
  const [context, batch] = [await model.createContext(), new Batch()];
  batch.add(1, { crossAttention: [0] });
  for (const call of [
    () => model.audio.transcriptions.create({ file: asAudio(babble(1)) }),
    () => model.spectrogram(asAudio(babble(1))),
    () => context.setAudio(new Float32Array(240_000)),
    () => context.decode(batch),
  ]) {
    await assert.rejects(call(), weftError("unsupported", /transcriber/));
  }
});

test("a checkpoint that is not the Whisper which Weft knows is refused by its setting or tensor", async (t) => {
  const without = (part) => (tensors) =>
    tensors.splice(
      tensors.findIndex(({ name }) => name.includes(part)),
      1,
    );
  for (const [shape, code, cause] of [
    [{ config: { activation_function: "relu" } }, "unsupported", /activation_function/],
    [{ config: { max_source_positions: 750 } }, "unsupported", /max_source_positions/],
    [{ config: { num_mel_bins: 128 } }, "invalid-model", /conv1/],
    [{ rewire: without("encoder.layers.1.fc1.weight") }, "invalid-model", /ffn_up|fc1/],
    [{ rewire: without("encoder_attn.v_proj.weight") }, "invalid-model", /cross_attn_v|v_proj/],
  ]) {
    await assert.rejects(load(t, shape), weftError(code, cause));
  }
});
