// What holds for sequences on a llama holds in every family: past a window, and with recurrent state.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertClose, weftError } from "../support/assertions.mjs";
import { freshRow } from "../support/decoding.mjs";
import { FAMILIES, familyFile } from "../support/models/tiny-families.mjs";
import { logSoftmax, someTokens, sum } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { randomScript, SEQUENCES } from "../support/sequences/random-script.mjs";
import { run, soloRows } from "../support/sequences/run-script.mjs";

const HYBRIDS = ["lfm2", "qwen35", "lfm3", "lfm2moe", "granitehybrid-moe"];

async function rowsOf(model, tokens, microBatchSize) {
  const context = await model.createContext({ microBatchSize });
  return (await context.decode(Batch.from(tokens, { logits: "all" }))).getLogits();
}

for (const [index, name] of Object.keys(FAMILIES).entries()) {
  const [type, canRewind] = [["F32", "Q8_0", "Q4_0"][index % 3], !HYBRIDS.includes(name)];

  test(`${name} (${type})`, async (t) => {
    const [alone, threaded] = await Promise.all(
      [1, 2].map((threads) => loadFor(t, familyFile(name, { type }), { threads })),
    );
    assert.equal(alone.info.canRewind, canRewind);

    await t.test("random calls leave each sequence as it would be alone", async () => {
      const [contextSize, canShift] = [120, canRewind && name !== "gpt2"];
      const script = randomScript({ seed: 10 + index, length: canRewind ? 80 : 200, contextSize, canRewind, canShift });
      const rows = await soloRows(alone, script);
      assert.ok(rows.size >= 30, `only ${rows.size} rows`);
      for (const [model, microBatchSize] of [
        [alone, 3],
        [threaded, 64],
      ]) {
        await run(await model.createContext({ contextSize, sequences: SEQUENCES, microBatchSize }), script, rows);
      }
    });

    await t.test("neither threads nor the size of passes change a bit of a long text", async () => {
      const tokens = someTokens(140, index);
      const expected = await rowsOf(alone, tokens, 512);
      for (const size of [1, 37]) assert.deepEqual(await rowsOf(threaded, tokens, size), expected);
    });
  });
}

for (const name of HYBRIDS) {
  test(`${name} refuses to rewind, copy a part or shift, says why, and goes on`, async (t) => {
    const context = await (await loadFor(t, familyFile(name))).createContext({ sequences: 2 });
    await context.decode(Batch.from(someTokens(9)));
    await assert.rejects(context.memory.remove(0, 6), weftError("unsupported", /3 of the 9/, /canRewind/));
    await assert.rejects(context.memory.copy(0, 1, 0, 6), weftError("unsupported", /6 of the 9/, /whole copy/));
    await assert.rejects(context.memory.shift(0, 0, 9, 1), weftError("unsupported", /recurrent/));
    assert.deepEqual(await context.memory.range(0), { min: 0, max: 8 });
  });

  test(`${name} scores continuations that share different lengths of the prompt`, async (t) => {
    const model = await loadFor(t, familyFile(name));
    // The first continuation merges with the prompt's last token into "the", and the others leave that token whole.
    const [prompt, continuations] = ["hello on t", ["he end", "!", "", "x y"]];
    const promptTokens = await model.tokenize(prompt);
    const scores = await model.score(prompt, continuations);
    const parted = new Set();
    for (const [index, continuation] of continuations.entries()) {
      const tokens = await model.tokenize(prompt + continuation);
      const first = tokens.findIndex((token, at) => token !== promptTokens[at]);
      const [rows, size] = [await rowsOf(model, tokens), model.info.vocabSize];
      const logprobAt = (at) => logSoftmax(rows.subarray((at - 1) * size, at * size))[tokens[at]];
      const logprobs = first < 0 ? [] : [...tokens.keys()].slice(first).map(logprobAt);
      assertClose([scores[index].logprob, scores[index].tokenCount], [sum(logprobs), logprobs.length]);
      parted.add(first);
    }
    assert.equal(parted.size, 3);
  });
}

test("a state is refused by a model with another recurrent state", async (t) => {
  async function saved(model) {
    const context = await model.createContext();
    await context.decode(Batch.from(someTokens(5)));
    return { context, state: await context.memory.save(0) };
  }
  const [lfm2, qwen35] = await Promise.all(HYBRIDS.map(async (name) => saved(await loadFor(t, familyFile(name)))));
  await assert.rejects(lfm2.context.memory.restore(0, qwen35.state), weftError("invalid-state", /another model/));
  await assert.rejects(qwen35.context.memory.restore(0, lfm2.state), weftError("invalid-state", /another model/));
});

test("gpt2 ends at its last learned position", async (t) => {
  const model = await loadFor(t, familyFile("gpt2"));
  const [context, last] = [await model.createContext(), model.info.trainedContextSize - 1];
  await assert.rejects(context.decode(Batch.from([1, 2], { pos: last })), weftError("context-full", /learned only/));
  await context.decode(Batch.from([1], { pos: last }));
  assert.deepEqual(await context.memory.range(0), { min: last, max: last });
});

for (const name of ["lfm2", "gemma3"]) {
  test(`a state of format 1 opens on ${name}`, async (t) => {
    // The sample is `memory.save(0)` after these tokens. Users have such states: never write them anew.
    const [model, tokens] = [await loadFor(t, familyFile(name)), [...Buffer.from("weft")]];
    const context = await model.createContext();
    await context.memory.restore(0, await readFile(new URL(`../samples/state-v1-${name}.bin`, import.meta.url)));
    const row = (await context.decode(Batch.from([42]))).getLogitsIth(-1);
    assertClose(row, await freshRow(model, [...tokens, 42]), 1e-2);
  });
}
