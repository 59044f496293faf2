// Sessions of the Prompt API against the chats that they stand for.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { createLanguageModel } from "weft-llm/prompt-api";
import { all, capitals, user } from "../support/chat.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { painted, png } from "../support/pictures.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const OPTIONS = { threads: 1, context: { contextSize: 400 } };
const LanguageModel = createLanguageModel(toolModelFile(), OPTIONS);
const model = await loadModel(toolModelFile(), OPTIONS);
after(() => model.dispose());

const SYSTEM = { role: "system", content: "Be brief" };
const assistant = (content) => ({ role: "assistant", content });
const create = (options) => LanguageModel.create({ samplingMode: "most-predictable", ...options });
const countOf = async (...messages) => (await model.tokenizeChat(messages, { ending: "none" })).length;

/** A model with random weights seldom stops by itself. */
const letters = (count, more) => ({
  responseConstraint: new RegExp(`[A-Z]{${count}}`),
  omitResponseConstraintInput: true,
  ...more,
});

async function chat(messages, count = 12, on = model) {
  const response_format = { type: "regex", regex: `[A-Z]{${count}}` };
  return (await on.chat.completions.create({ messages, temperature: 0, response_format })).choices[0].message.content;
}

test("a session answers as a chat with its history does, and counts that history", async () => {
  const session = await create({ initialPrompts: [SYSTEM] });
  assert.deepEqual([session.contextUsage, session.contextWindow], [await countOf(SYSTEM), 400]);
  const first = await session.prompt("hello", letters(12));
  assert.equal(first, await chat([SYSTEM, user("hello")]));

  const expected = session.contextUsage + (await session.measureContextUsage("a note"));
  await session.append("a note");
  const history = [SYSTEM, user("hello"), assistant(first), user("a note")];
  assert.deepEqual([session.contextUsage, expected], Array(2).fill(await countOf(...history)));
  const chunks = await all(session.promptStreaming("more", letters(12)));
  assert.deepEqual(chunks, [...(await chat([...history, user("more")]))]);
  assert.ok(session instanceof LanguageModel);
});

test("calls run in their order, and a clone goes its own way", async () => {
  const session = await create();
  const [first, clone, second] = await Promise.all([
    session.prompt("one", letters(12)),
    session.clone(),
    session.prompt("two", letters(12)),
  ]);
  const shared = [user("one"), assistant(first)];
  assert.equal(second, await chat([...shared, user("two")]));
  session.destroy();
  assert.equal(await clone.prompt("three", letters(12)), await chat([...shared, user("three")]));
});

test("a call that is aborted, cancelled or refused leaves nothing behind", async () => {
  const session = await create();
  const [running, waiting, reason] = [new AbortController(), new AbortController(), new Error("enough")];
  const reader = session.promptStreaming("one", letters(300, { signal: running.signal })).getReader();
  const queued = session.append("two", { signal: waiting.signal });
  waiting.abort(reason);
  await assert.rejects(queued, (error) => error === reason);
  await reader.read();
  running.abort();
  await assert.rejects(reader.closed, { name: "AbortError" });
  assert.throws(() => session.promptStreaming("three", { signal: running.signal }), { name: "AbortError" });
  for await (const chunk of session.promptStreaming("four", letters(300))) if (chunk) break;
  await assert.rejects(session.prompt("five", { responseConstraint: /(a)\1/ }), { name: "NotSupportedError" });
  assert.equal(session.contextUsage, 0);
  assert.equal(await session.prompt("six", letters(12)), await chat([user("six")]));
});

test("destroy, and the signal of create, end every call", async () => {
  const [controller, reason] = [new AbortController(), new Error("enough")];
  const ways = [
    [await create(), (session) => session.destroy(), { name: "AbortError" }],
    [await create({ signal: controller.signal }), () => controller.abort(reason), (error) => error === reason],
  ];
  for (const [session, end, error] of ways) {
    const calls = () => [session.prompt("a"), session.append("b"), session.measureContextUsage("c"), session.clone()];
    const pending = calls();
    end(session);
    await Promise.all([...pending, ...calls()].map((call) => assert.rejects(call, error)));
  }
});

test("an overflow removes the oldest turns, and never the initial prompts", async () => {
  const initialPrompts = [SYSTEM, user("first"), assistant("kept")];
  const session = await create({ initialPrompts });
  let [turns, overflows] = [[], 0];
  session.oncontextoverflow = () => overflows++;
  for (let index = 0; index < 30; index++) {
    const [question, before] = [user(capitals(20, index)), overflows];
    const answer = await session.prompt([question], letters(12));
    if (overflows > before) turns = turns.slice(Math.ceil(turns.length / 2));
    turns.push([question, assistant(answer)]);
    assert.equal(session.contextUsage, Math.min(400, await countOf(...initialPrompts, ...turns.flat())));
    if (overflows === before) assert.equal(answer, await chat([...initialPrompts, ...turns.flat().slice(0, -1)]));
  }
  assert.ok(overflows >= 3 && overflows <= 10, `${overflows} overflows`);
});

test("a reply that reaches the end of the window goes on, and still fits its constraint", async () => {
  const session = await create();
  await session.append(capitals(300));
  let overflows = 0;
  session.addEventListener("contextoverflow", () => overflows++);
  for (const length of [1, 2, 3]) {
    const options = { responseConstraint: /\u4e2d{100}/u, omitResponseConstraintInput: true };
    assert.equal(await (await session.clone()).prompt("x".repeat(length), options), "\u4e2d".repeat(100));
  }
  assert.match(await session.prompt("go", letters(200)), /^[A-Z]{200}$/);
  assert.equal(overflows, 1);
});

test("what cannot fit is a QuotaExceededError, and removes nothing", async () => {
  const [session, long] = [await create(), capitals(400)];
  await session.append("hello");
  const usage = session.contextUsage;
  const error = { name: "QuotaExceededError", requested: await countOf(user("hello"), user(long)), quota: 400 };
  await assert.rejects(session.prompt(long), error);
  await assert.rejects(session.append(long), error);
  await assert.rejects(create({ initialPrompts: [user(long)] }), { ...error, requested: await countOf(user(long)) });
  await assert.rejects(session.prompt("go", letters(500)), { name: "QuotaExceededError", message: /the reply/ });
  assert.equal(session.contextUsage, usage);
  assert.equal(await session.prompt("go", letters(12)), await chat([user("hello"), user("go")]));
});

test("a system message may start a session whose template writes it into the user's first turn", async (t) => {
  const chatTemplate = `{% for one in messages if one.role != "system" %}<{{ one.role }}>
    {%- if loop.first and messages[0].role == "system" %}{{ messages[0].content }}: {% endif %}{{ one.content }}
    {%- endfor %}{% if add_generation_prompt %}<assistant>{% endif %}`;
  const file = () => untiedFile({ metadata: { "tokenizer.chat_template": chatTemplate } });
  const session = await createLanguageModel(file(), OPTIONS).create({ topK: 1, initialPrompts: [SYSTEM] });
  const plain = await loadFor(t, file());
  assert.equal(session.contextUsage, (await plain.tokenize("<user>Be brief: ")).length);
  assert.equal(await session.prompt("go", letters(12)), await chat([SYSTEM, user("go")], 12, plain));
});

test("a constraint has JavaScript's meaning, and starts at a prefix", async () => {
  const session = await LanguageModel.create({ temperature: 2, topK: Infinity });
  const ask = async (input, responseConstraint) => (await session.clone()).prompt(input, { responseConstraint });
  for (const pattern of [/(?!a)[ab]{3}/gy, /^yes$|^no$/i, /k{9}s{9}/i, /a.b/su, /\p{Script=Greek}{2}\/\d/u]) {
    assert.match(await ask("go", pattern), new RegExp(`^(?:${pattern.source})$`, pattern.flags));
  }
  const schema = { type: "object", properties: { n: { enum: [1, 2] } }, required: ["n"], additionalProperties: false };
  const begun = (content) => [user("go"), { ...assistant(content), prefix: true }];
  assert.ok([1, 2].includes(JSON.parse(`{"n"${await ask(begun('{"n"'), schema)}`).n));
  assert.equal(await ask(begun("Dear"), /Dear Ann/), " Ann");
  await assert.rejects(ask(begun("no"), schema), { name: "NotSupportedError" });

  const shown = await session.measureContextUsage("go", { responseConstraint: schema });
  const hidden = await session.measureContextUsage("go", {
    responseConstraint: schema,
    omitResponseConstraintInput: true,
  });
  assert.deepEqual([shown > hidden + 50, hidden], [true, await countOf(user("go"))]);
});

test("a model thinks only when it is asked to", async () => {
  // With random weights it never stops thinking.
  const session = await create({ thinkingEffort: "low" });
  await assert.rejects(session.prompt("go", letters(12)), { name: "QuotaExceededError" });
  assert.equal(await session.prompt("go", letters(12, { thinkingEffort: "none" })), await chat([user("go")]));
});

test("the model's calls are executed, and it reads their results", async () => {
  const Roomy = createLanguageModel(toolModelFile(), { threads: 1 });
  const inputSchema = {
    type: "object",
    properties: { n: { enum: [7] } },
    required: ["n"],
    additionalProperties: false,
  };
  const open = (execute) => Roomy.create({ topK: 1, tools: [{ name: "f", description: "F", inputSchema, execute }] });
  const only = (letter) => ({ responseConstraint: new RegExp(letter), omitResponseConstraintInput: true });

  // The model chooses between a call and one letter. For some letter it calls first, and then answers.
  for (const letter of "ABCDEFGHIJKLMNOPQRSTUVWXYZ") {
    const inputs = [];
    const session = await open((input) => (inputs.push(input), { result: capitals(100) }));
    const answer = await session.prompt("go", only(letter)).catch(() => {});
    if (inputs.length === 0 || !answer) continue;
    assert.deepEqual([answer, inputs], [letter, inputs.map(() => ({ n: 7 }))]);
    assert.ok(session.contextUsage > (await (await open(String)).measureContextUsage("go")) + 100 * inputs.length);

    const failure = new Error("no network");
    const failing = await open(() => Promise.reject(failure));
    await assert.rejects(failing.prompt("go", only(letter)), (error) => error === failure);
    return assert.equal(failing.contextUsage, 0);
  }
  assert.fail("the model never called its tool and answered");
});

test("a picture counts as its entries, and stays as it was given", async (t) => {
  const [folder, options] = [await folderFor(t, ggufPair("gemma3")), { threads: 1, images: true }];
  const seer = await loadFor(t, folder, options);
  const session = await createLanguageModel(folder, options).create({ topK: 1, expectedInputs: [{ type: "image" }] });
  const bytes = png(painted(60, 40));
  const messages = [user([{ type: "image", image: new Blob([bytes]) }]), user("what")];
  const appended = session.append([user([{ type: "image", value: bytes }])]);
  bytes.fill(0);
  await appended;
  const request = { messages: messages.slice(0, 1), add_generation_prompt: false, max_tokens: 0 };
  assert.equal(session.contextUsage, (await seer.chat.completions.create(request)).usage.prompt_tokens);
  assert.equal(await session.prompt("what", letters(12)), await chat(messages, 12, seer));
  await assert.rejects(session.prompt([user([{ type: "image", value: bytes }])]), { name: "InvalidStateError" });
});
