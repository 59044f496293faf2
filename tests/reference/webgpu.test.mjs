// The real model on Chromium's software adapter, which is slow. So the texts are short.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { decodeRows } from "../support/decode-rows.mjs";
import { modelPath, replay, wikitext } from "./support/llama-cpp.mjs";

const POSITIONS = 33;
const LIMITS = { f16: 1e-4, q4_k_m: 1e-2 };

const site = await openSite(Object.fromEntries(Object.keys(LIMITS).map((type) => [`/${type}`, modelPath(type)])));
const [ids] = replay(modelPath("f16"), [{ tokenize: wikitext.slice(0, 1000), addSpecial: true, parseSpecial: false }]);
const tokens = ids.slice(0, POSITIONS);

/** Runs in the page. */
async function greedyText({ Batch, model, prompt, length }) {
  const context = await model.createContext({ samplers: { 0: [{ type: "greedy" }] } });
  const tokens = [];
  for (let next = await model.tokenize(prompt); tokens.length < length; next = tokens.slice(-1)) {
    tokens.push((await context.decode(Batch.from(next))).getSampledTokenIth(-1));
  }
  return { text: await model.detokenize(tokens), ...(await context.stats()) };
}

for (const [type, limit] of Object.entries(LIMITS)) {
  test(`${type} on WebGPU`, async (t) => {
    const page = await site.page(t);
    const model = await page.load(`/${type}`, "webgpu");

    await t.test("logits agree with llama.cpp's", async (t) => {
      const [{ rows }] = replay(modelPath(type), [
        { decode: tokens.map((token, pos) => ({ token, pos, logits: true })) },
      ]);
      const ends = [POSITIONS - 1, POSITIONS];
      assertMeanDivergence(t, rows, await page.run(decodeRows, { model, tokens, ends }), limit);
    });

    if (type !== "f16") return;
    await t.test("greedy text is the CPU's, and the weights are not on the heap", async (t) => {
      const job = { prompt: "The capital of France is", length: 3 };
      const { text, heapBytes } = await page.run(greedyText, { model, ...job });
      t.diagnostic(`${JSON.stringify(text)}; heap ${(heapBytes / 1e6).toFixed(1)} MB`);
      assert.equal(text, (await page.run(greedyText, { model: await page.load(`/${type}`, "cpu"), ...job })).text);
      assert.ok(heapBytes < 96e6);
    });
  });
}
