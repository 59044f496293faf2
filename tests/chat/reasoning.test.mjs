// Switching reasoning on and off, also on templates that have no switch for it, and how it is reported.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { idsOf, only, user } from "../support/chat.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";

const [OPEN, CLOSE] = [299, 300];
const vocabulary = tinyVocabulary(301);
vocabulary["tokenizer.ggml.tokens"].splice(OPEN, 2, "<think>", "</think>");
vocabulary["tokenizer.ggml.token_type"].fill(4, OPEN);
const model = await loadModel(untiedFile({ metadata: vocabulary }), { threads: 1 });
after(() => model.dispose());

const messages = [user("Hi")];
const OFF = [{ reasoning_effort: "none" }, { chat_template_kwargs: { enable_thinking: false } }];
const ask = async (fields) =>
  (await model.chat.completions.create({ messages, seed: 1, max_tokens: 12, ...fields })).choices[0];

test("reasoning that the template always opens is closed, as Qwen3's own switch does it", async () => {
  const fields = { chat_template: "{{ messages[0].content }}<think>\n", logit_bias: only("A") };
  assert.equal((await ask(fields)).message.reasoning_content, "A".repeat(12));
  for (const off of OFF) {
    assert.deepEqual((await ask({ ...fields, ...off })).message, {
      role: "assistant",
      content: "A".repeat(12),
      refusal: null,
    });
  }
  const tokens = await model.tokenizeChat(messages, {
    template: fields.chat_template,
    variables: { enable_thinking: false },
  });
  assert.equal(await model.detokenize(tokens), "Hi<think>\n\n</think>\n\n");
});

test("reasoning that the model opens is closed at once", async () => {
  // The model opens the block, and then has only A to say.
  const fields = { logit_bias: { [OPEN]: 1000, 65: 500 }, repeat_penalty: 3, samplers: ["penalties"], logprobs: true };
  assert.match((await ask(fields)).message.reasoning_content, /^A/);
  for (const off of OFF) {
    const choice = await ask({ ...fields, ...off, max_tokens: 5 });
    assert.deepEqual(choice.message, { role: "assistant", content: "A", refusal: null });
    assert.deepEqual(idsOf(choice), [OPEN, 65]);
  }
  const grammar = { response_format: { type: "regex", regex: "A{3}" }, logit_bias: { [OPEN]: 100, [CLOSE]: -100 } };
  const { message, finish_reason } = await ask({ ...grammar, ...OFF[0], max_tokens: 30 });
  assert.deepEqual([message.content, message.reasoning_content, finish_reason], ["AAA", undefined, "stop"]);
});

test("any other effort switches reasoning on, and reaches the template", async () => {
  const chat_template = "{{ messages[0].content }}{{ '<think>' if enable_thinking and reasoning_effort == 'low' }}";
  const reply = async (fields) => (await ask({ chat_template, logit_bias: only("A"), ...fields })).message;
  assert.equal((await reply({})).reasoning_content, undefined);
  assert.equal((await reply({ reasoning_effort: "low" })).reasoning_content, "A".repeat(12));
});

test("reasoning is counted, and with reasoning_format none it stays in the content", async () => {
  const request = { messages, chat_template: "{{ messages[0].content }}{# </think> #}", seed: 1, max_tokens: 9 };
  // Each token is banned once it is used, so they come in the order of their biases.
  const fields = { logit_bias: { [OPEN]: 400, 65: 300, [CLOSE]: 200, 66: 100 }, presence_penalty: 1000, max_tokens: 4 };
  const { choices, usage } = await model.chat.completions.create({ ...request, ...fields });
  assert.deepEqual(choices[0].message, { role: "assistant", reasoning_content: "A", content: "B", refusal: null });
  assert.deepEqual(usage.completion_tokens_details, { reasoning_tokens: 3 });
  const raw = await ask({ ...request, ...fields, reasoning_format: "none" });
  assert.deepEqual(raw.message, { role: "assistant", content: "<think>A</think>B", refusal: null });
});
