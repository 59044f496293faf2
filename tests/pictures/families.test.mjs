// Each family's tiny model against what `transformers` answered, from its checkpoint and from its GGUF files.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { recorded } from "../support/answers/recorded.mjs";
import PROMPTS from "../support/answers/pictures/prompts.json" with { type: "json" };
import { seerCheckpoint, seerFiles, SEERS } from "../support/models/vision/index.mjs";
import { batchOf, idsOf, PICTURE_CHATS, promptOf, recordedEntries } from "../support/pictures.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const CHATS = Object.entries(PICTURE_CHATS).map(([title, chat]) => [title, chat()]);
const ROWS = recordedEntries(100).length;

for (const name of SEERS) {
  const sources = { checkpoint: (t) => folderFor(t, seerCheckpoint(name)), "GGUF files": () => seerFiles(name) };
  for (const [form, source] of Object.entries(sources)) {
    test(`${name}, from its ${form}, has the prompts and the logits of transformers`, async (t) => {
      const model = await loadFor(t, await source(t), { images: true, quantize: "none" });
      assert.deepEqual(model.info.inputs, ["text", "image"]);
      const [context, answers] = [await model.createContext(), recorded(`pictures/${name}`, ROWS * CHATS.length)];
      for (const [index, [title, messages]] of CHATS.entries()) {
        const prompt = await promptOf(model, messages);
        assert.equal(idsOf(prompt), PROMPTS[name][index], title);
        const batch = batchOf(prompt);
        await context.memory.clear();
        const outputs = await context.decode(batch);
        const rows = recordedEntries(batch.length).map((entry) => outputs.getLogitsIth(entry));
        assertMeanDivergence(t, answers.slice(index * ROWS, (index + 1) * ROWS), rows, 1e-4);
      }
    });
  }
}
