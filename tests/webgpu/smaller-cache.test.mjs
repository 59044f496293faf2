// A quantised KV cache, and one that keeps only its layers' windows, on the GPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";
import { someTokens } from "../support/numbers.mjs";

const site = await openSite();
const [page, source] = [await site.page(), await site.publish(FAMILIES.gemma2())];
const [gpu, cpu] = [await page.load(source, "webgpu"), await page.load(source, "cpu")];
const tokens = someTokens(150);

/** Runs in the page: the rows after a prompt, a restored state, a shift, and a long way back. */
async function rowsOf({ Batch, model, tokens, options }) {
  const context = await model.createContext({ sequences: 3, microBatchSize: 16, ...options });
  const next = async (seq) => (await context.decode(Batch.from([42], { seq }))).getLogitsIth(-1);
  await context.decode(Batch.from(tokens));
  await context.memory.restore(1, await context.memory.save(0));
  await context.memory.copy(0, 2);
  await context.memory.shift(2, 0, Infinity, 7);
  const rows = [await next(0), await next(1), await next(2)];
  await context.memory.remove(0, 40);
  rows.push(await next(0));
  const stats = await context.stats();
  await context.dispose();
  return { rows, evaluated: stats.tokens - tokens.length };
}

for (const [options, evaluated, limit] of [
  [{ rewindLimit: 0 }, 44, 1e-4],
  [{ kvType: "q8" }, 4, 1e-3],
  [{ kvType: "q8", rewindLimit: 0 }, 44, 1e-3],
]) {
  test(`${JSON.stringify(options)} gives the CPU's rows, and a restored state the bits of its source`, async (t) => {
    const actual = await page.run(rowsOf, { model: gpu, tokens, options });
    assertMeanDivergence(t, (await page.run(rowsOf, { model: cpu, tokens, options })).rows, actual.rows, limit);
    assert.deepEqual([actual.rows[1], actual.evaluated], [actual.rows[0], evaluated]);
  });
}
