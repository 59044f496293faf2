// Image encoders, and the text models that take their vectors, on the GPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { recorded } from "../support/answers/recorded.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { projector, textModel } from "../support/models/vision/index.mjs";
import { PICTURE_CHATS, png, recordedEntries } from "../support/pictures.mjs";

const site = await openSite();

/** The chat with the fewest patches, since a software adapter is slow. */
const CHAT = 1;
const [{ content }] = Object.values(PICTURE_CHATS)[CHAT]();
const ROWS = recordedEntries(100).length;

/** Runs in the page. The prompt is decoded up to the picture's end, and goes on from a saved state. */
async function rowsOf({ Batch, model, file, before, after }) {
  const image = new Blob([Uint8Array.from(file)]);
  const tokens = await model.tokenizeChat([{ role: "user", content: [before, { type: "image", image }, after] }]);
  const [context, batch] = [await model.createContext({ sequences: 2 }), new Batch()];
  batch.addAll(tokens.slice(0, tokens.indexOf(-1)), { logits: "all" });
  batch.addImage(await model.encodeImage(image, { detail: "low" }), { logits: "all" });
  const first = await context.decode(batch);
  await context.memory.restore(1, await context.memory.save(0));
  const rest = await context.decode(Batch.from(tokens.slice(tokens.indexOf(-1) + 1), { seq: 1, logits: "all" }));
  return [first, rest].flatMap((outputs) => outputs.indices.map((index) => outputs.getLogitsIth(index)));
}

// Between them they have M-RoPE and DeepStack, patches that see each other, clamps and padded matrices.
for (const name of ["qwen3vl", "gemma3", "gemma4"]) {
  test(`${name} gives the logits of transformers about a picture`, async (t) => {
    const [page, images] = [await site.page(t), await site.publish(projector(name))];
    const model = await page.load(await site.publish(textModel(name)), "webgpu", { images, quantize: "none" });
    const [before, { image }, after] = content;
    const rows = await page.run(rowsOf, { model, file: [...png(image)], before, after });
    const expected = recorded(`pictures/${name}`, ROWS * Object.keys(PICTURE_CHATS).length).slice(CHAT * ROWS);
    assert.equal(await page.run(({ model }) => model.runtime.backend, { model }), "webgpu");
    assertMeanDivergence(
      t,
      expected.slice(0, ROWS),
      recordedEntries(rows.length).map((entry) => rows[entry]),
      1e-4,
    );
  });
}
