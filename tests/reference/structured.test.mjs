// Schemas and tool calls on a real model, though one that was trained for neither.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { SCHEMAS } from "../support/schemas/examples.mjs";
import { assertForcedCall } from "../support/schemas/forced-call.mjs";
import { assertFits } from "../support/schemas/validate.mjs";
import { modelPath } from "./support/llama-cpp.mjs";

const model = await loadModel(modelPath("q4_0"), { threads: 1, context: { sequences: 16 } });
after(() => model.dispose());

test("at least 45 of 50 replies under a schema finish, and those are valid", async (t) => {
  const cases = Object.entries(SCHEMAS);
  assert.equal(cases.length, 50);
  const replies = cases.map(async ([subject, schema]) => {
    const { choices } = await model.chat.completions.create({
      // A model does not see its grammar. Untold, this one often invents properties without end.
      messages: [{ role: "user", content: `Give ${subject} as JSON, by this schema: ${JSON.stringify(schema)}` }],
      response_format: { type: "json_schema", json_schema: { schema } },
      seed: 1,
      max_tokens: 120,
    });
    const [{ message, finish_reason }] = choices;
    if (finish_reason === "stop") assertFits(schema, message.content);
    else t.diagnostic(`${subject} does not finish: ${JSON.stringify(message.content)}`);
    return finish_reason;
  });
  const finished = (await Promise.all(replies)).filter((reason) => reason === "stop").length;
  t.diagnostic(`${finished} replies finish`);
  assert.ok(finished >= 45);
});

test("a forced call works through each published template", { concurrency: true }, async (t) => {
  const names = [
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen3.5-4B",
    "meta-llama-Llama-3.2-3B-Instruct",
    "LFM2-8B-A1B",
    "LFM2.5-Instruct",
    "google-gemma-4-31B-it",
  ];
  const check = (name) => async (t) => {
    const template = await readFile(new URL(`../../../shared/data/templates/${name}.jinja`, import.meta.url), "utf8");
    const fields = { chat_template: template, chat_template_kwargs: { enable_thinking: false }, seed: 1 };
    t.diagnostic(await assertForcedCall(model, fields));
  };
  await Promise.all(names.map((name) => t.test(name, check(name))));
});
