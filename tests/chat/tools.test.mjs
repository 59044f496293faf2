// Tool calls in each family's format, and replies under a JSON schema.

import assert from "node:assert/strict";
import { test } from "node:test";
import { all, END, idsOf, user } from "../support/chat.mjs";
import { loadTiny } from "../support/decoding.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { SCHEMAS } from "../support/schemas/examples.mjs";
import { assertForcedCall, TOOLS } from "../support/schemas/forced-call.mjs";
import { assertFits } from "../support/schemas/validate.mjs";
import { loadFor } from "../support/scoped.mjs";

/** For each format, the text in a template by which Weft recognises it, and the markers around its calls. */
const FORMATS = {
  Qwen: ['<tool_call>{"name"', ["<tool_call>", "</tool_call>"]],
  "Qwen3.5": ["<tool_call><function=<parameter=", ["<tool_call>", "</tool_call>"]],
  "Llama 3": ['<|start_header_id|>"parameters": ', ["<|python_tag|>"]],
  LFM2: ["<|tool_call_start|>", ["<|tool_call_start|>", "<|tool_call_end|>"]],
  "Gemma 4": ['<|tool_call><|"|>', ["<|tool_call>", "<tool_call|>", '<|"|>']],
  "Granite 3": ["<|tool_call|>", ["<|tool_call|>"]],
  "Phi-4-mini": ["<|tool|><|/tool|>", ["<|tool_call|>", "<|/tool_call|>"]],
  "Mistral Nemo": ["[TOOL_CALLS]", ["[TOOL_CALLS]"]],
  Ministral: ["[TOOL_CALLS][ARGS]", ["[TOOL_CALLS]", "[ARGS]"]],
  "DeepSeek-R1": ["<｜tool▁calls▁begin｜>```json", ["<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"]],
  MiniCPM5: ["<function name=<param name=", ["<function", "</function>", "<param", "</param>"]],
  "a template without one": ["", ["<tool_call>", "</tool_call>"]],
};

/** The markers become control tokens, from 280 on. */
function fileWith(signs, markers) {
  const vocabulary = tinyVocabulary(301);
  vocabulary["tokenizer.ggml.tokens"].splice(280, markers.length, ...markers);
  vocabulary["tokenizer.ggml.token_type"].fill(3, 280, 280 + markers.length);
  const template = `{# ${signs} #}{{ tools | map(attribute='function.name') | list if tools }}
    {%- for message in messages %}{{ message.content }}\n{% endfor %}`;
  return untiedFile({ trainedContext: 4096, metadata: { ...vocabulary, "tokenizer.chat_template": template } });
}

for (const [name, [signs, markers]] of Object.entries(FORMATS)) {
  test(`a call in the format of ${name} fits its schema, with the markers as tokens and as text`, async (t) => {
    const model = await loadFor(t, fileWith(signs, markers));
    const biased = (bias) => Object.fromEntries(markers.map((_, index) => [280 + index, bias]));
    await assertForcedCall(model, { seed: 1, logit_bias: biased(100) });
    await assertForcedCall(model, { seed: 2, logit_bias: biased(-100) });
  });

  test(`a call in the format of ${name} can be sent back, wherever it was cut short`, async (t) => {
    const model = await loadFor(t, fileWith(signs, markers));
    const request = { messages: [user("Hi")], tools: TOOLS.slice(0, 1), tool_choice: "required", seed: 1 };
    let cutCalls = 0;
    for (let max_tokens = 0; max_tokens < 120; max_tokens += 7) {
      const [{ message, finish_reason }] = (await model.chat.completions.create({ ...request, max_tokens })).choices;
      if (message.tool_calls && finish_reason === "length") cutCalls++;
      await model.chat.completions.create({ ...request, messages: [user("Hi"), message, user("On")], max_tokens: 0 });
    }
    assert.ok(cutCalls > 2);
  });
}

test('under "auto" a call that the model begins is held to its schema, and under "none" it cannot begin', async (t) => {
  const model = await loadFor(t, fileWith(...FORMATS.Qwen));
  const request = { messages: [user("Hi")], tools: TOOLS.slice(0, 1), parallel_tool_calls: false, seed: 1 };
  const reply = async (fields) =>
    (await model.chat.completions.create({ ...request, logit_bias: { 280: 100 }, ...fields })).choices[0];

  const { message, finish_reason } = await reply({ max_tokens: 400 });
  assert.equal(finish_reason, "tool_calls");
  assertFits(TOOLS[0].function.parameters, message.tool_calls[0].function.arguments);
  const refrained = await reply({ tool_choice: "none", max_tokens: 5, logprobs: true });
  assert.equal(refrained.message.tool_calls, undefined);
  // The marker is a control token, so the reply's text would not show it.
  assert.equal(idsOf(refrained).filter((token) => token !== 280).length, 5);
});

test("a reply says what its tools were not held to, and a strict tool is refused for it", async (t) => {
  const model = await loadFor(t, fileWith(...FORMATS.Qwen));
  const parameters = { properties: { to: { type: "array", uniqueItems: true } } };
  const ask = (strict, fields) => {
    const tools = [TOOLS[1], { type: "function", function: { name: "mail", parameters, strict } }];
    return model.chat.completions.create({ messages: [user("Hi")], tools, max_tokens: 1, ...fields });
  };
  const { unenforced } = await ask(false);
  assert.deepEqual(
    unenforced.map(({ tool, path }) => [tool, path]),
    [["mail", "#/properties/to/uniqueItems"]],
  );
  assert.deepEqual((await all(await ask(false, { stream: true })))[0].unenforced, unenforced);
  await assert.rejects(ask(true), { code: "unsupported", param: "tools[1].function.parameters" });
  assert.equal((await ask(true, { tool_choice: "none" })).unenforced, undefined);
});

test("even a random model's replies fit their schemas", async (t) => {
  const model = await loadTiny();
  t.after(() => model.dispose());
  const closers = Object.fromEntries([END, ...Buffer.from('"]}')].map((token) => [token, 4]));
  let finished = 0;
  for (const schema of Object.values(SCHEMAS)) {
    const { choices } = await model.chat.completions.create({
      messages: [user("Hi")],
      response_format: { type: "json_schema", json_schema: { schema } },
      logit_bias: closers,
      temperature: 2,
      top_k: 0,
      min_p: 0,
      seed: 1,
      n: 2,
      max_tokens: 80,
    });
    const whole = choices.filter(({ finish_reason }) => finish_reason === "stop");
    whole.forEach(({ message }) => assertFits(schema, message.content));
    finished += whole.length;
  }
  assert.ok(finished > 70, `${finished} of 100 replies finish`);
});
