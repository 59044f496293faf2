// SmolLM2-135M in F16: its insides against `transformers`, and adapters and control vectors against `peft` and llama.cpp.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { Batch, loadModel } from "weft-llm";
import { MAX_DIVERGENCE, meanDivergence } from "../support/answers/measures.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { asFiles } from "../support/files.mjs";
import { errorsOf, readInsides, rowsWith } from "../support/insides.mjs";
import { controlVectorGguf, seededSteering } from "../support/models/adapters.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { folderFor } from "../support/scoped.mjs";
import { recorded } from "./support/hub-models.mjs";
import { llamaServer, modelPath } from "./support/llama-cpp.mjs";
import { ADAPTED, INSIDES, SMOL_POSITIONS, SMOL_TOKENS, smolAdapter, WIDTH } from "./support/smollm2.mjs";

const model = await loadModel(modelPath("f16"), { threads: 1 });
after(() => model.dispose());
const [text, { lora, peft }] = [{ Batch, model, tokens: SMOL_TOKENS }, smolAdapter()];

async function assertGives(t, expected, positions, settings) {
  const [actual, plain] = await Promise.all([settings, {}].map((own) => rowsWith({ ...text, positions, ...own })));
  assertUnder(t, "mean KL", meanDivergence(expected, actual), MAX_DIVERGENCE);
  assert.ok(meanDivergence(expected, plain) > 100 * MAX_DIVERGENCE, "the change is too faint to show a mistake");
}

/** Starts llama.cpp with an option that names this file, and compares whole rows at several positions. */
async function assertAsLlamaCpp(t, gguf, optionsFor, settingsFor) {
  const [file, positions, { vocabSize }] = [
    join(await folderFor(t, { "a.gguf": writeGguf(gguf) }), "a.gguf"),
    [3, 9, 15],
    model.info,
  ];
  const [ask, expected] = [await llamaServer(t, "-m", modelPath("f16"), ...optionsFor(file)), []];
  for (const position of positions) {
    const request = { prompt: SMOL_TOKENS.slice(0, position + 1), n_predict: 1, n_probs: vocabSize, temperature: -1 };
    const row = new Float32Array(vocabSize).fill(-200);
    for (const { id, logprob } of (await ask("completion", request)).completion_probabilities[0].top_logprobs) {
      row[id] = Math.max(logprob, -200);
    }
    expected.push(row);
  }
  await assertGives(t, expected, positions, await settingsFor(file));
}

test("hidden states and attention are those of transformers, and the lens on the last layer gives the logits", async (t) => {
  const errors = errorsOf(await readInsides({ ...text, positions: SMOL_POSITIONS }), recorded(INSIDES, 1)[0]);
  for (const [name, error] of Object.entries(errors)) assertUnder(t, name, error, 1e-3);

  const [context, batch] = [await model.createContext(), new Batch()];
  batch.add(SMOL_TOKENS[0], { logits: true, hiddenStates: [29] });
  const outputs = await context.decode(batch);
  assert.deepEqual((await context.logitLens(outputs.getHiddenStateIth(0, 29))).getLogits(), outputs.getLogits());
});

test("an adapter gives the answers of peft", async (t) =>
  assertGives(t, recorded(ADAPTED, 1), [SMOL_TOKENS.length - 1], {
    adapters: [await model.loadAdapter(asFiles(peft))],
  }));

test("its GGUF form gives those of llama.cpp", (t) =>
  assertAsLlamaCpp(
    t,
    lora,
    (file) => ["--lora-scaled", `${file}:1.25`],
    async (file) => ({ adapters: [{ ...(await model.loadAdapter(file)), scale: 1.25 }] }),
  ));

test("and so does a control vector", (t) =>
  assertAsLlamaCpp(
    t,
    controlVectorGguf(seededSteering([1, 2, 14, 29], WIDTH)),
    (file) => ["--control-vector-scaled", `${file}:-1.5`],
    async (file) => ({ steering: (await model.loadControlVector(file)).map((one) => ({ ...one, scale: -1.5 })) }),
  ));
