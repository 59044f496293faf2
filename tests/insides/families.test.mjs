// Each family's tiny model against `transformers` and `peft`: its hidden states, its attention, its lens and its adapters.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import * as known from "../support/answers/insides.mjs";
import { MAX_DIVERGENCE, meanDivergence } from "../support/answers/measures.mjs";
import { rowsOf } from "../support/answers/recorded.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { asFiles } from "../support/files.mjs";
import { errorsOf, readInsides, rowsWith } from "../support/insides.mjs";
import { asFile } from "../support/models/adapters.mjs";
import { loadFor } from "../support/scoped.mjs";

const text = { Batch, tokens: known.TEXT, positions: known.POSITIONS };
const MAX_ERROR = 1e-3;
/** This model's nine layers of unscaled attention magnify any rounding, so that single rows of its last three are further off. */
const ROW_ERRORS = { gemma4: 2e-3 };

async function assertAdapted(t, model, source, answers) {
  const expected = rowsOf(known.recordedInsides(answers), known.POSITIONS.length);
  const [adapted, plain] = await Promise.all(
    [[await model.loadAdapter(source)], null].map((adapters) => rowsWith({ ...text, model, adapters })),
  );
  assertUnder(t, "adapted, mean KL", meanDivergence(expected, adapted), MAX_DIVERGENCE / 10);
  assert.ok(meanDivergence(expected, plain) > 10 * MAX_DIVERGENCE, "the adapter is too faint to show a mistake");
}

async function assertLensGivesLogits(model) {
  const [context, last, batch] = [await model.createContext(), model.info.layerCount - 1, new Batch()];
  for (const token of known.TEXT.slice(0, 3)) batch.add(token, { logits: true, hiddenStates: [last] });
  const outputs = await context.decode(batch);
  const states = Float32Array.from(outputs.indices.flatMap((index) => [...outputs.getHiddenStateIth(index, last)]));
  assert.deepEqual((await context.logitLens(states)).getLogits(), outputs.getLogits());
}

for (const name of [...known.DECODERS, ...known.ENCODERS]) {
  test(`${name} shows transformers' insides and takes peft's adapter, in each format of either`, async (t) => {
    const { gguf, checkpoint, peft, lora } = known.subject(name);
    for (const source of [asFiles(checkpoint), ...(gguf ? [asFile(gguf)] : [])]) {
      const model = await loadFor(t, source, Array.isArray(source) ? { quantize: "none" } : {});
      const rows = await readInsides({ ...text, model });
      const { states, attention, worstRow } = errorsOf(rows, known.recordedInsides(name));
      assertUnder(t, "hidden states", states, MAX_ERROR);
      assertUnder(t, "attention", attention, MAX_ERROR);
      assertUnder(t, "worst row", worstRow, ROW_ERRORS[name] ?? MAX_ERROR);
      if (model.info.kind === "decoder") await assertLensGivesLogits(model);
      for (const adapter of known.ADAPTED.includes(name) ? [asFiles(peft), ...(lora ? [asFile(lora)] : [])] : []) {
        await assertAdapted(t, model, adapter, `${name}-adapted`);
      }
    }
  });
}

test("rsLoRA, patterns of ranks and alphas, and the choice of modules apply as in peft", async (t) => {
  const model = await loadFor(t, asFiles(known.subject("llama").checkpoint), { quantize: "none" });
  for (const setting in known.SETTINGS)
    await assertAdapted(t, model, asFiles(known.peftWith(setting)), `llama-${setting}`);
});
