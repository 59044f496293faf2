// `splitText`, on a vocabulary of bytes and on BERT's. `tests/reference/splitting.test.mjs` has published vocabularies.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { filesOf } from "../support/models/checkpoints/index.mjs";
import { EMBEDDERS } from "../support/models/checkpoints/pipelines.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { assertSplits, seededText, TEN_SCRIPTS } from "../support/scripts.mjs";

const [bytes, bert] = await Promise.all(
  [tinyFile(), familyFile("bert-mean")].map((file) => loadModel(file, { threads: 1 })),
);
after(() => Promise.all([bytes.dispose(), bert.dispose()]));

const split = async (text, maxTokens, overlap) =>
  (await bytes.splitText(text, { maxTokens, overlap })).map(({ text }) => text);

test("seeded texts in ten scripts lose nothing but white space, whatever the limit", async () => {
  for (const model of [bytes, bert]) {
    for (const script of TEN_SCRIPTS.keys()) {
      for (const [maxTokens, overlap] of [
        [6, 0],
        [7, 3],
        [33, 0],
        [100, 25],
        [400, 200],
      ]) {
        await assertSplits(model, seededText(script, maxTokens, 30), { maxTokens, overlap });
      }
    }
  }
});

test("a cut goes between paragraphs, or else sentences, lines, words or characters", async () => {
  assert.deepEqual(await split("AB CD. EF GH.\r\n\r\nIJ. KL MN OP QR ST", 28), ["AB CD. EF GH.", "IJ. KL MN OP QR ST"]);
  assert.deepEqual(await split("AB CD EF! GH\nIJ 3.14 KL", 20), ["AB CD EF!", "GH\nIJ 3.14 KL"]);
  assert.deepEqual(await split("AB CD EF\nGH IJ KL", 15), ["AB CD EF", "GH IJ KL"]);
  assert.deepEqual(await split("ABC DEF GHI-JKL", 13), ["ABC DEF", "GHI-JKL"]);
  assert.deepEqual(await split("织工编织。丝线很细。", 24), ["织工编织。", "丝线很细。"]);
  assert.deepEqual(await split("ภาษาไทยสวัสดี", 30), ["ภาษาไทย", "สวัสดี"]);
  assert.deepEqual(await split("🇳🇴🇸🇪", 13), ["🇳🇴", "🇸🇪"]);
  assert.deepEqual(await split("e\u0301e\u0301e\u0301", 8), ["e\u0301e\u0301", "e\u0301"]);
  assert.deepEqual(await split("👩‍👩‍👧", 8), ["👩‍", "👩‍", "👧"]);
  assert.deepEqual(await split("AB.\n\nCD EF GH IJ KL MN.", 18), ["AB.", "CD EF GH IJ KL MN."]);
  // A heading is not worth a slice of its own.
  assert.deepEqual(await split("AB\n\nCD EF GH IJ KL MN OP", 18), ["AB\n\nCD EF GH IJ KL", "MN OP"]);
});

test("a heading opens the next slice, and does not close this one", async () => {
  for (const heading of ["## IJ?", "# I\r\n\r\n\r\n## J", "1.2. IJ.", "IJ:", "织工"]) {
    const [before, section] = ["AB CD. EF GH KL.", `${heading}\n\nMN OP QR ST UV.`];
    assert.deepEqual(await split(`${before}\n\n${section}`, 32), [before, section]);
  }
  assert.deepEqual(await split("AB\n\nCD\n\nEF\n\nGH", 11), ["AB\n\nCD\n\nEF", "GH"]);
});

test("an overlap repeats whole words", async () => {
  assert.deepEqual(await split("AB CD EF GH IJ KL MN", 11, 4), ["AB CD EF GH", "GH IJ KL MN"]);
  assert.deepEqual(await split("AB CD EF GH IJ KL MN", 11, 5), ["AB CD EF GH", "EF GH IJ KL", "IJ KL MN"]);
});

test("by default each slice can be embedded, with the model's prompt", async (t) => {
  const folder = await folderFor(t, filesOf(EMBEDDERS["default-prompt"]));
  const model = await loadFor(t, folder, { context: { contextSize: 40 } });
  for (const promptName of [undefined, "passage", ""]) {
    const slices = await model.splitText(seededText(0, 1, 40), { promptName });
    const { usage } = await model.embeddings.create({ input: slices.map(({ text }) => text), prompt_name: promptName });
    assert.equal(
      usage.total_tokens,
      slices.reduce((total, { tokenCount }) => total + tokenCount, 0),
    );
    assert.ok(slices.some(({ tokenCount }) => tokenCount > 35));
  }
});

test("texts without a place to cut, or without tokens, are split too", async () => {
  const length = 1 << 19;
  for (const text of [
    "A".repeat(length),
    "字".repeat(length / 8),
    `A${" ".repeat(length)}B`,
    `a${"\u0301".repeat(length / 8)}`,
    "\0".repeat(length),
  ]) {
    for (const model of [bytes, bert]) await assertSplits(model, text, { maxTokens: 500, overlap: 50 });
  }
});

test("nothing gives no slices, and mistakes are named", async () => {
  assert.deepEqual([await split("", 9), await split(" \n\ufeff", 9)], [[], []]);
  assert.deepEqual(await split("A\ud800B", 4), ["A\ud800", "B"]);
  await assert.rejects(split("A👩", 3), { code: "invalid-argument", message: /character at 1 / });
  await assert.rejects(bert.splitText("a", { maxTokens: 2 }), { code: "invalid-argument", message: /special tokens/ });
  await assert.rejects(split("A", 9, 5), { param: "overlap" });
  await assert.rejects(split("A", 0), { param: "maxTokens" });
  await assert.rejects(split(undefined, 9), { code: "invalid-argument" });
  await assert.rejects(bytes.splitText("A", { signal: AbortSignal.abort() }), { name: "AbortError" });
});
