// What reaches the browser's WebGPU, as the spy in the worker counts it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openSite } from "../support/browser/gpu-site.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

const site = await openSite();

const CHAIN = [
  { type: "logit-bias", bias: { 5: 1 } },
  { type: "penalties", repeat: 1.1 },
  { type: "top-k", k: 40 },
  { type: "top-p", p: 0.95 },
  { type: "min-p", p: 0.05 },
  { type: "temperature", value: 0.8 },
  { type: "dist", seed: 1 },
];

/** Runs in the page: the counts for one step of generation, after two others. */
async function costOfStep({ Batch, model, spy, times, chain, sequences, top = 0 }) {
  const samplers = Object.fromEntries(times(sequences, (seq) => [seq, chain]));
  const context = await model.createContext({ sequences, samplers });
  const batch = new Batch();
  times(sequences, (seq) => batch.add(seq, { seq, logits: true, top }));
  await context.decode(batch);
  await context.decode(batch);
  await context.memory.clear();
  const before = await spy();
  await context.decode(batch);
  const after = await spy();
  await context.dispose();
  return Object.fromEntries(Object.keys(after).map((key) => [key, after[key] - before[key]]));
}

async function llama(t, options, pose) {
  const page = await site.page(t, pose);
  const model = await page.load(await site.publish(tinyModel({ type: "Q4_0", ...options })), "webgpu");
  return (work, args) => page.run(work, { model, chain: CHAIN, ...args });
}

const run = await llama(undefined, { layers: 2, trainedContext: 4096 });

test("a step in which every sequence samples is one read, of 28 bytes for each", async () => {
  // 70 sequences are more rows than the logits' buffer holds.
  for (const sequences of [1, 4, 70]) {
    const { reads, bytesRead, pipelines, bindGroups, buffers } = await run(costOfStep, { sequences });
    assert.deepEqual({ reads, bytesRead }, { reads: 1, bytesRead: 28 * sequences });
    assert.deepEqual({ pipelines, bindGroups, buffers }, { pipelines: 0, bindGroups: 0, buffers: 0 });
  }
  const { reads, bytesRead } = await run(costOfStep, { sequences: 1, top: 5 });
  assert.deepEqual({ reads, bytesRead }, { reads: 1, bytesRead: 28 + 16 + 5 * 12 });
});

test("a reply takes at most one read for four tokens, alone or beside others", async (t) => {
  const readsOf = async ({ model, spy, request }) => {
    const before = await spy();
    const { usage } = await model.completions.create({ prompt: "weft", max_tokens: 48, ignore_eos: true, ...request });
    return ((request.n ?? 1) * ((await spy()).reads - before.reads)) / usage.completion_tokens;
  };
  const samplers = { temperature: 3, top_k: 40, min_p: 0.01, repeat_penalty: 1.1, logit_bias: { 5: 1 }, logprobs: 2 };
  for (const request of [
    { seed: 1 },
    { temperature: 0 },
    { seed: 1, ...samplers },
    { seed: 1, temperature: 3, n: 3 },
  ]) {
    const perToken = await run(readsOf, { request: { ...request, cache_prompt: false } });
    t.diagnostic(`${perToken} for ${JSON.stringify(request)}`);
    assert.ok(perToken > 0 && perToken <= 1 / 4);
  }
});

/** Runs in the page: the counts for a prompt of each length. */
async function costsOfPrompts({ Batch, model, spy, lengths, contextSize }) {
  const [context, costs] = [await model.createContext({ contextSize }), []];
  for (const length of lengths) {
    await context.memory.clear();
    const before = await spy();
    await context.decode(Batch.from(Array(length).fill(1)));
    const after = await spy();
    costs.push({
      submits: after.submits - before.submits,
      passes: after.kernels.filter((name) => name === "embed").length,
    });
  }
  await context.dispose();
  return costs;
}

test("a pass is submitted in parts: early, and for the driver's watchdog", async (t) => {
  const run = await llama(t, { width: 512, feedForward: 2048, layers: 27 }, { idle: true });
  const [, short, long] = await run(costsOfPrompts, { lengths: [16, 16, 496] });
  // Of its 240 or so dispatches, the 16th, 32nd, 64th, 128th and last end a part. The logits take one more.
  assert.equal(short.submits, 6);
  // This one has just over three times 2³⁴ multiply-adds.
  assert.equal(long.submits, 6 + 3);
});

test("a pass has 512 entries, or fewer where attention could take too long, or a binding is small", async (t) => {
  async function assertEntries(run, entries, contextSize) {
    const costs = await run(costsOfPrompts, { lengths: [entries, entries + 1], contextSize });
    assert.deepEqual(
      costs.map(({ passes }) => passes),
      [1, 2],
    );
  }
  const shape = { layers: 1, width: 256, feedForward: 1024, trainedContext: 2 ** 18 };
  const run = await llama(t, shape, { idle: true });
  await assertEntries(run, 512, 2 ** 17);
  await assertEntries(run, 256, 2 ** 18);
  await assertEntries(await llama(t, shape, { idle: true, isOld: true }), 128, 1024);
});

test("the worker sleeps while the GPU works, and an abort leaves nothing behind", async () => {
  const { error, range, counts, rows } = await run(async ({ Batch, model, spy, times }) => {
    const context = await model.createContext({ microBatchSize: 16 });
    const rowAfter = async (token) => (await context.decode(Batch.from([token]))).getLogitsIth(0);
    await rowAfter(1);
    const rows = [await rowAfter(2)];
    await context.memory.remove(0, 1);

    const [aborter, before] = [new AbortController(), await spy()];
    const job = { signal: aborter.signal, onProgress: ({ done }) => done >= 64 && aborter.abort("stop") };
    const error = await context.decode(Batch.from(times(4000, (index) => index % 256)), job).catch((error) => error);
    const [range, after] = [await context.memory.range(0), await spy()];
    rows.push(await rowAfter(2));
    const counts = { submits: after.submits - before.submits, polls: after.clockReadings - before.clockReadings };
    return { error, range, counts, rows };
  });
  assert.deepEqual([error, range, rows[1]], ["stop", { min: 0, max: 0 }, rows[0]]);
  assert.ok(counts.submits < 100, `${counts.submits} of the 250 passes were submitted`);
  assert.ok(counts.polls <= 4 * counts.submits, `${counts.polls} polls for ${counts.submits} submits`);
});

test("a model of SmolLM2-360M's shape passes through a small heap, at the GPU's pace", async (t) => {
  const shape = { width: 960, feedForward: 2560, layers: 32, heads: 15, keyHeads: 5, vocabSize: 49_152 };
  const run = await llama(t, { ...shape, trainedContext: 8192 });
  const { heapBytes, uploadBacklog } = await run(async ({ model, spy }) => ({
    ...(await (await model.createContext()).stats()),
    ...(await spy()),
  }));
  t.diagnostic(`heap ${(heapBytes / 1e6).toFixed(1)} MB; ${(uploadBacklog / 1e6).toFixed(1)} MB on their way at most`);
  assert.ok(heapBytes < 96e6 && uploadBacklog > 0 && uploadBacklog < 96e6);
});
