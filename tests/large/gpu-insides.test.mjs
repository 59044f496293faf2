// Hidden states, attention, the lens, steering and adapters on the GPU, against the CPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MAX_DIVERGENCE, meanDivergence } from "../support/answers/measures.mjs";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { errorsOf, readInsides } from "../support/insides.mjs";
import { controlVectorGguf, loraFor, seededSteering } from "../support/models/adapters.mjs";
import { MODELS } from "../support/models/tiny-families.mjs";

const site = await openSite();

/** Runs in the page: four sequences with different settings, in one batch and then in a step. */
async function mixedRows({ Batch, model, tokens, loras, vectors }) {
  const [[a, b], steering] = [
    await Promise.all(loras.map((one) => model.loadAdapter(one))),
    await model.loadControlVector(vectors),
  ];
  const [context, last, rows] = [await model.createContext({ sequences: 4 }), model.info.layerCount - 1, []];
  await Promise.all([context.setAdapters(1, [a]), context.setAdapters(2, [{ ...b, scale: -0.5 }, a])]);
  await Promise.all([2, 3].map((seq) => context.setSteering(seq, steering)));
  for (const part of [tokens.slice(1), tokens.slice(0, 1)]) {
    const batch = new Batch();
    for (const [index, token] of part.entries()) {
      for (const seq of [0, 1, 2, 3])
        batch.add(token, index + 1 < part.length ? { seq } : { seq, logits: true, hiddenStates: [last] });
    }
    const outputs = await context.decode(batch);
    const lens = await context.logitLens(outputs.getHiddenStateIth(-1, last));
    rows.push(...outputs.indices.map((index) => outputs.getLogitsIth(index)), lens.getLogitsIth(0));
  }
  const replies = await Promise.all(
    [{}, { lora: [a] }, { lora: [b], steering }].map((own) =>
      model.completions.create({ prompt: tokens, max_tokens: 6, temperature: 0, ...own }),
    ),
  );
  return { rows, texts: replies.map(({ choices }) => choices[0].text) };
}

async function onBoth(t, gguf, work, args) {
  const [page, source, results] = [await site.page(t), await site.publish(gguf), []];
  for (const backend of ["cpu", "webgpu"])
    results.push(await page.run(work, { ...args, model: await page.load(source, backend) }));
  return results;
}

for (const name of ["gemma2", "lfm2"]) {
  test(`${name} shows the same insides`, async (t) => {
    const [cpu, gpu] = await onBoth(t, MODELS[name](), readInsides, {
      tokens: TOKENS.slice(0, 70),
      positions: [5, 69],
    });
    const { states, attention } = errorsOf(
      gpu,
      cpu.flatMap(({ row }) => row),
    );
    assertUnder(t, "hidden states", states, 1e-3);
    assertUnder(t, "attention", attention, 1e-3);
  });

  test(`${name} serves different adapters and steering in one batch`, async (t) => {
    const gguf = MODELS[name]();
    const loras = await Promise.all([6, 20].map((rank) => site.publish(loraFor(gguf, { rank, seed: rank }))));
    const vectors = await site.publish(controlVectorGguf(seededSteering([0, 1], 64), ""));
    const [cpu, gpu] = await onBoth(t, gguf, mixedRows, { tokens: TOKENS.slice(0, 9), loras, vectors });
    assertUnder(t, "mean KL", meanDivergence(cpu.rows, gpu.rows), MAX_DIVERGENCE / 10);
    assert.deepEqual(gpu.texts, cpu.texts);
  });
}
