// Thousands of calls at once, and calls of thousands of texts.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { all, user } from "../support/chat.mjs";
import { DECODER_CALLS } from "../support/every-call.mjs";
import { loadCramped } from "../support/heap.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { someTokens, times } from "../support/numbers.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";
import { deviceFor, MIB } from "../support/workers.mjs";

/** A wasm memory never shrinks, so its size is the most that the heap has ever held, or more. */
async function loadMeasured(t, file) {
  const { assetsUrl, inEngine } = await deviceFor(t);
  const model = await loadFor(t, file, { assetsUrl });
  return { model, peakBytes: () => inEngine(({ memory }) => memory.buffer.byteLength) };
}

test("5,000 calls of all kinds at once take under 64 MiB more than one at a time, and give the same", async (t) => {
  const { model, peakBytes } = await loadMeasured(t, toolModelFile({ layers: 1, width: 32 }));
  const context = await model.createContext();
  // Calls on one context run in the order in which they were made.
  async function decode(_, seed) {
    const [outputs] = await Promise.all([context.decode(Batch.from(someTokens(9, seed))), context.memory.clear()]);
    return outputs.getLogits();
  }
  const solo = [];
  for (const [name, call] of Object.entries({ ...DECODER_CALLS, decode })) {
    for (const seed of times(4, Number)) solo.push({ name, call, seed, result: await call(model, seed, 1) });
  }
  const alone = await peakBytes();

  const random = seeded(1);
  await Promise.all(
    times(5000, async () => {
      const { name, call, seed, result } = random.pick(solo);
      assert.deepEqual(await call(model, seed, 1), result, name);
    }),
  );
  const more = (await peakBytes()) - alone;
  t.diagnostic(`${alone / MIB} MiB for one at a time, and ${more / MIB} MiB more for all at once`);
  assert.ok(more < 64 * MIB);
});

test("450 embeddings at once share batches, and the first is answered before the last is begun", async (t) => {
  const { model, peakBytes } = await loadMeasured(t, untiedFile({ layers: 8 }));
  const embed = (index, options) => model.embeddings.create({ input: `text number ${index}` }, options);
  await embed(0);
  const [alone, events] = [await peakBytes(), []];
  const onProgress = () => events.push("progress");
  await Promise.all(times(450, (index) => embed(index, { onProgress }).then(() => events.push("answer"))));
  assert.ok((await peakBytes()) - alone < 16 * MIB);
  assert.ok(events.indexOf("answer") < 225);
  // All calls of a batch hear of its end before any of them is answered.
  const batches = events.filter((event, at) => event === "answer" && events[at - 1] === "progress").length;
  assert.ok(batches < 100, `${batches} batches`);
});

test("one call embeds more texts than its model's memory could hold", async (t) => {
  const { model } = await loadCramped(t, untiedFile({ layers: 1, width: 32 }), 32 * MIB);
  const input = times(4000, (index) => `${index % 7}${" the".repeat(190)}`);
  const { data } = await model.embeddings.create({ input });
  const solo = (await model.embeddings.create({ input: input.slice(0, 7) })).data;
  for (const { index, embedding } of data) assert.deepEqual(embedding, solo[index % 7].embedding);
  assert.equal(data.length, input.length);
});

test("in 32 MiB, 3,000 streamed requests of 32 replies each are answered or refused, and the model goes on", async (t) => {
  const { model } = await loadCramped(t, untiedFile({ layers: 1, width: 32 }), 32 * MIB);
  const request = { messages: [user("A")], n: 32, stream: true, max_tokens: 1, seed: 1 };
  async function finishedReplies() {
    const chunks = await all(await model.chat.completions.create(request));
    return chunks.filter(({ choices }) => choices[0]?.finish_reason).length;
  }
  const outcomes = await Promise.all(times(3000, () => finishedReplies().catch(({ code }) => code)));
  assert.deepEqual(new Set([...outcomes, "out-of-memory"]), new Set([32, "out-of-memory"]));
  assert.equal(await finishedReplies(), 32);
});
