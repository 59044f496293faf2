// Chats that outgrow their context, under `truncation: "auto"`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { all, capitals, FILES, idsOf, only, user } from "../support/chat.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { times } from "../support/numbers.mjs";
import { asks, painted, picturePart } from "../support/pictures.mjs";
import { seeded } from "../support/random.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const context = { contextSize: 512 };
const SYSTEM = { role: "system", content: "BE BRIEF" };
const AUTO = { truncation: "auto", seed: 1, logprobs: true };
const assistant = (content) => ({ role: "assistant", content });
const exchanges = (count, length = 20) =>
  times(count, (turn) => [user(capitals(length, turn)), assistant(capitals(length, -turn))]).flat();

async function promptOf(model, request) {
  const response = await model.fetch("/apply-template", { method: "POST", body: JSON.stringify(request) });
  return (await response.json()).prompt;
}

for (const family of ["llama", "lfm2"]) {
  test(`${family}: 500 turns in 512 tokens keep their system message, and evaluate under three times what is new`, async (t) => {
    const [model, random, messages] = [await loadFor(t, FILES[family](), { context }), seeded(1), [SYSTEM]];
    const [fields, cuts] = [{ seed: 1, logprobs: true, max_tokens: 8, logit_bias: only("ABC") }, []];
    let [evaluated, added] = [0, 0];
    for (let turn = 0; turn < 500; turn++) {
      messages.push(user(capitals(1 + random.int(30), turn)));
      const reply = await model.chat.completions.create({ ...fields, messages, truncation: "auto" });
      assert.equal(reply.usage.completion_tokens, 8);
      evaluated += reply.timings.prompt_n;
      // Only the question is new to the model, with its markers. It has written the answer before that itself.
      added += (await model.tokenizeChat(messages.slice(-1))).length;
      cuts.push(reply.truncated_messages);
      if (turn % 50 === 49) {
        const seen = [SYSTEM, ...messages.slice(1 + reply.truncated_messages)];
        const plain = await model.chat.completions.create({ ...fields, messages: seen });
        assert.deepEqual([reply.choices, reply.usage.prompt_tokens], [plain.choices, plain.usage.prompt_tokens]);
        assert.ok(reply.usage.prompt_tokens > 512 / 4);
      }
      messages.push(reply.choices[0].message);
    }
    t.diagnostic(`${(evaluated / added).toFixed(2)} times the new tokens, in ${new Set(cuts).size - 1} cuts`);
    assert.ok(evaluated < 3 * added);
    assert.deepEqual(
      cuts,
      cuts.toSorted((a, b) => a - b),
    );
  });
}

test("a chat that fits is whole, and one that does not is refused unless it asks", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context });
  const messages = [SYSTEM, ...exchanges(6), user("HI")];
  const { length } = await model.tokenizeChat(messages);
  const ask = (fields) => model.chat.completions.create({ ...AUTO, messages, ...fields });
  assert.equal((await ask({ max_tokens: 512 - length })).truncated_messages, 0);
  assert.ok((await ask({ max_tokens: 513 - length })).truncated_messages > 0);
  assert.ok(!("truncated_messages" in (await ask({ max_tokens: 1, truncation: null }))));

  const long = [...exchanges(20), user("HI")];
  const tokens = { needed: (await model.tokenizeChat(long)).length + 1, available: 512 };
  await assert.rejects(ask({ messages: long, truncation: "disabled" }), {
    code: "context-full",
    tokens,
    message: /truncation: "auto"/,
  });
  const [first] = await all(await ask({ messages: long, stream: true, max_tokens: 1 }));
  assert.equal(first.truncated_messages, (await ask({ messages: long, max_tokens: 1 })).truncated_messages);
  assert.ok((await ask({ messages: long, ignore_eos: true })).usage.completion_tokens >= 512 / 4);
});

test("the last turn is never cut: it takes the reply's room, and is then refused", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context });
  const ask = (length) =>
    model.chat.completions.create({ ...AUTO, messages: [SYSTEM, ...exchanges(3), user(capitals(length))] });
  assert.equal((await ask(450)).truncated_messages, 6);
  await assert.rejects(ask(500), { code: "context-full", param: "messages", message: /no earlier turn/ });
});

test("a long turn stays for the question after it, wherever the earlier cuts fall", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context });
  for (let before = 0; before < 12; before++) {
    const messages = [...exchanges(before), user(capitals(260)), assistant("OK"), user("AND?")];
    const reply = await model.chat.completions.create({ ...AUTO, messages, max_tokens: 128, logit_bias: only("A") });
    assert.ok(reply.truncated_messages <= 2 * before, `${reply.truncated_messages} of ${messages.length}`);
  }
});

test("a message that was too long to get an answer does not keep the next from one", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context });
  const messages = [SYSTEM, user(capitals(600)), user("HI")];
  assert.equal((await model.chat.completions.create({ ...AUTO, messages, max_tokens: 1 })).truncated_messages, 1);
});

test("no cut parts a call from its result, or drops a later system message", async (t) => {
  const [model, random] = [await loadFor(t, toolModelFile(), { context }), seeded(2)];
  const messages = [SYSTEM];
  for (let turn = 0; turn < 40; turn++) {
    const call = { id: `id${turn % 3}`, type: "function", function: { name: `call${turn}_`, arguments: "{}" } };
    messages.push(user(capitals(random.int(40), turn)), { role: "assistant", content: null, tool_calls: [call] });
    // A user may speak while a tool is at work.
    if (random.int(2)) messages.push(user("HURRY"));
    messages.push({ role: "tool", tool_call_id: call.id, content: `result${turn}_` });
    if (turn === 5) messages.push({ role: "system", content: "NO JOKES" });
    const prompt = await promptOf(model, { messages, truncation: "auto" });
    const numbers = (word) => Array.from(prompt.matchAll(new RegExp(`${word}(\\d+)_`, "g")), ([, number]) => number);
    assert.deepEqual(numbers("result"), numbers("call"));
    assert.equal(numbers("call").at(-1), String(turn));
    assert.deepEqual([prompt.includes("BE BRIEF"), prompt.includes("NO JOKES")], [true, turn >= 5]);
    if (turn > 10) assert.ok(!numbers("call").includes("0"));
    if (random.int(2)) messages.push(assistant("DONE"));
  }
});

test("an error names a message by its place in the request", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context });
  const messages = [...exchanges(30), user([{ type: "input_audio" }])];
  await assert.rejects(model.chat.completions.create({ ...AUTO, messages }), { param: "messages[60].content[0]" });
});

test("pictures count, and go with their turns", async (t) => {
  const model = await loadFor(t, await folderFor(t, ggufPair("gemma3")), { images: true, context });
  const messages = times(12, (turn) => [asks(picturePart(painted(20, 20, turn)), "WHAT"), assistant("CLOTH")]).flat();
  messages.pop();
  const ask = (fields) => model.chat.completions.create({ ...AUTO, max_tokens: 4, ...fields });
  const reply = await ask({ messages });
  assert.ok(reply.truncated_messages > 0 && reply.truncated_messages < 22);
  const plain = await ask({ messages: messages.slice(reply.truncated_messages), truncation: "disabled" });
  assert.deepEqual(idsOf(reply.choices[0]), idsOf(plain.choices[0]));
  assert.equal(reply.usage.prompt_tokens, plain.usage.prompt_tokens);
});
