// Pictures in batches, sequences and saved states.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { recorded } from "../support/answers/recorded.mjs";
import { weftError } from "../support/assertions.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { cutTo, projector, seerFiles, SEERS, textModel } from "../support/models/vision/index.mjs";
import { logSoftmax, someTokens } from "../support/numbers.mjs";
import { batchOf, painted, PICTURE_CHATS, promptOf, recordedEntries } from "../support/pictures.mjs";
import { loadFor } from "../support/scoped.mjs";

const load = (t, name, options) => loadFor(t, seerFiles(name), { images: true, quantize: "none", ...options });
const encode = (model, seed) => model.encodeImage(painted(300, 200 + seed, seed), { detail: "low" });
const [BEFORE, BETWEEN, AFTER] = [someTokens(9, 1), someTokens(3, 2), someTokens(5, 3)];

async function rowsOf(context, pieces, options) {
  const outputs = await context.decode(batchOf(pieces, { logits: "all", ...options }));
  return outputs.indices.map((index) => outputs.getLogitsIth(index));
}

const freshRows = async (model, pieces, options) => rowsOf(await model.createContext(options), pieces);

for (const name of SEERS) {
  test(`${name} gives the same bits under any batching, and on any number of threads`, async (t) => {
    const [model, threaded] = [await load(t, name), await load(t, name, { threads: 3 })];
    const piecesOf = async (model) => [BEFORE, await encode(model, 1), BETWEEN, await encode(model, 2), AFTER];
    const pieces = await piecesOf(model);
    const expected = await freshRows(model, pieces);
    assert.deepEqual(await freshRows(threaded, await piecesOf(threaded)), expected);
    for (const microBatchSize of [1, 7, 100])
      assert.deepEqual(await freshRows(model, pieces, { microBatchSize }), expected);

    // Piece by piece, each in a batch with the other picture for another sequence.
    const [context, rows] = [await model.createContext({ sequences: 2 }), []];
    for (const piece of pieces) {
      const other = batchOf([pieces[3]], { seq: 1, logits: "none" });
      const outputs = await context.decode(batchOf([piece], { logits: "all" }, other));
      rows.push(...outputs.indices.map((index) => outputs.getLogitsIth(index)));
    }
    assert.deepEqual(rows, expected);
  });

  test(`${name} goes on after a picture that is shared, copied, restored or cut back to`, async (t) => {
    const model = await load(t, name);
    const start = [BEFORE, await encode(model, 1)];
    const expected = (await freshRows(model, [...start, AFTER])).slice(-AFTER.length);
    const context = await model.createContext({ sequences: 4 });
    await rowsOf(context, start, { seq: [0, 1] });
    await context.memory.copy(0, 2);
    const state = await context.memory.save(0);
    await context.memory.restore(3, state);
    for (const seq of [0, 1, 2, 3]) assert.deepEqual(await rowsOf(context, [AFTER], { seq }), expected);

    const elsewhere = await (await load(t, name)).createContext();
    await elsewhere.memory.restore(0, state);
    assert.deepEqual(await rowsOf(elsewhere, [AFTER]), expected);
    if (!model.info.canRewind) return;
    await context.memory.remove(0, BEFORE.length + start[1].length);
    assert.deepEqual(await rowsOf(context, [AFTER]), expected);
  });
}

test("a window that was given up is evaluated again with each picture whole", async (t) => {
  for (const name of ["gemma4-large", "gemma4"]) {
    const model = await load(t, name);
    const start = [BEFORE, await encode(model, 1), BETWEEN];
    const expected = (await freshRows(model, [...start, AFTER])).slice(-AFTER.length);
    const context = await model.createContext({ rewindLimit: 0, microBatchSize: 8 });
    await rowsOf(context, start);
    for (const seed of [4, 5, 6]) await rowsOf(context, [someTokens(300, seed)]);
    await context.memory.remove(0, batchOf(start).length);
    const { tokens } = await context.stats();
    assert.deepEqual(await rowsOf(context, [AFTER]), expected);
    assert.ok((await context.stats()).tokens > tokens + AFTER.length);
  }
});

test("under M-RoPE, closing the gap that a picture leaves gives the text its own rotary positions", async (t) => {
  // With one layer, keys do not depend on the cells before them, so the shift loses nothing.
  const text = cutTo(textModel("qwen3vl"), 1);
  text.metadata["qwen3vl.n_deepstack_layers"] = 0;
  const model = await loadFor(t, new Blob([writeGguf(text)]), { images: new Blob([writeGguf(projector("qwen35"))]) });
  const [first, second] = [await encode(model, 1), await encode(model, 2)];
  const context = await model.createContext();
  await rowsOf(context, [BEFORE, first, BETWEEN, second]);
  const end = BEFORE.length + first.length;
  await context.memory.remove(0, BEFORE.length, end);
  await context.memory.shift(0, end, undefined, -first.length);
  const expected = (await freshRows(model, [BEFORE, BETWEEN, second, AFTER])).slice(-AFTER.length);
  assertMeanDivergence(t, expected, await rowsOf(context, [AFTER]), 1e-5);
});

test("sequences with different pictures share no entry", async (t) => {
  const model = await load(t, "smolvlm");
  const context = await model.createContext({ sequences: 2 });
  for (const seq of [0, 1]) await rowsOf(context, [await encode(model, seq)], { seq });
  await assert.rejects(rowsOf(context, [AFTER], { seq: [0, 1] }), weftError("invalid-batch", /histories differ/));
});

test("text after a picture is scored, and a picture's last entry has the index that addImage returns", async (t) => {
  const model = await load(t, "qwen3vl");
  const [image, batch] = [await encode(model, 1), new Batch()];
  assert.equal(batch.addImage(structuredClone(image)), image.length - 1);
  AFTER.slice(0, -1).forEach((token, index) => batch.add(token, { targets: [AFTER[index + 1]] }));
  const outputs = await (await model.createContext()).decode(batch);
  const rows = await freshRows(model, [image, AFTER]);
  assert.equal(outputs.indices.length, AFTER.length);
  assert.deepEqual(outputs.getLogitsIth(image.length - 1), rows[image.length - 1]);
  AFTER.slice(1).forEach((token, index) => {
    const entry = image.length + index;
    assert.ok(Math.abs(outputs.getLogprobsIth(entry)[0] - logSoftmax(rows[entry])[token]) < 1e-5);
  });
});

test("a picture that another model has encoded, or anything else, is refused, and the context goes on", async (t) => {
  const [model, other] = [await load(t, "qwen35"), await load(t, "lfm2")];
  const [context, foreign] = [await model.createContext(), await encode(other, 1)];
  await assert.rejects(rowsOf(context, [foreign]), weftError("invalid-batch", /another model/));
  const blind = await (await loadFor(t, familyFile("lfm2"))).createContext();
  await assert.rejects(rowsOf(blind, [foreign]), weftError("invalid-batch", /option images/));
  for (const image of [undefined, {}, { length: 3 }, painted(4, 4), JSON.parse(JSON.stringify(foreign))]) {
    assert.throws(() => new Batch().addImage(image), weftError("invalid-batch", /encodeImage/));
  }
  assert.deepEqual(await rowsOf(context, [AFTER]), await freshRows(model, [AFTER]));
});

test("a state of format version 4 goes on as transformers does", async (t) => {
  // The sample is `memory.save(0)` after this chat's picture. Users have such states: never write it anew.
  const [model, chat] = [await load(t, "qwen35"), 1];
  const [before, image, after] = await promptOf(model, Object.values(PICTURE_CHATS)[chat]());
  const context = await model.createContext();
  await context.memory.restore(0, await readFile(new URL("../samples/state-v4-qwen35.bin", import.meta.url)));
  const rows = await rowsOf(context, [after]);
  const each = recordedEntries(before.length + image.length + after.length).length;
  const expected = recorded("pictures/qwen35", each * Object.keys(PICTURE_CHATS).length)[each * (chat + 1) - 1];
  assertMeanDivergence(t, [expected], rows.slice(-1), 1e-4);
  assert.equal((await context.stats()).tokens, after.length);
});
