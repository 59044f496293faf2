// Pictures in chat: what is reused, what is encoded, and the clients that send them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { generateText } from "ai";
import OpenAI from "openai";
import { weftError } from "../support/assertions.mjs";
import { only, user } from "../support/chat.mjs";
import { seerFiles, SEERS } from "../support/models/vision/index.mjs";
import { times } from "../support/numbers.mjs";
import { asks, batchOf, dataUrl, painted, picturePart, png, promptOf, replyTo, urlPart } from "../support/pictures.mjs";
import { loadFor } from "../support/scoped.mjs";

const load = (t, name, options) => loadFor(t, seerFiles(name), { images: true, ...options });
const about = (image, detail) => [asks("Look at ", picturePart(image, detail), " What is it?")];

/** A reply from the batches alone, in a context of its own. */
async function plainReply(model, messages) {
  const [context, tokens] = [await model.createContext(), []];
  for (let pieces = await promptOf(model, messages); tokens.length < 4; pieces = [[tokens.at(-1)]]) {
    const row = (await context.decode(batchOf(pieces, { logits: "last" }))).getLogitsIth(-1);
    for (const end of model.info.endTokens) row[end] = -Infinity;
    tokens.push(row.indexOf(Math.max(...row)));
  }
  return tokens;
}

/** Also counts the vectors that were encoded for it. */
async function watchedReply(model, messages) {
  let encoded = 0;
  const onProgress = ({ stage, done }) => stage === "encode" && (encoded = done);
  return { ...(await replyTo(model, messages, {}, { onProgress })), encoded };
}

for (const name of SEERS) {
  test(`${name} tells pictures apart by their content, and encodes each once`, async (t) => {
    const [model, fresh] = [await load(t, name), await load(t, name)];
    const picture = painted(256, 256);
    // The two differ only in their last rows, which the encoder's attention carries to every vector.
    const other = { ...picture, data: picture.data.slice().fill(0, -3 * 256 * 8) };
    const [opening] = await promptOf(fresh, about(other));

    const first = await watchedReply(model, about(picture));
    assert.deepEqual(
      first.tokens.map(([id]) => id),
      await plainReply(fresh, about(picture)),
    );
    assert.ok(first.encoded > 0 && first.reused === 0);

    const second = await watchedReply(model, about(other));
    assert.deepEqual(second.tokens, (await replyTo(fresh, about(other))).tokens);
    assert.notDeepEqual(second.tokens, first.tokens);
    assert.ok(second.encoded === first.encoded && second.reused <= opening.length + 2, JSON.stringify(second));

    const nextTurn = [...about(structuredClone(picture)), { role: "assistant", content: "A cloth." }, user("Sure?")];
    const third = await watchedReply(model, nextTurn);
    assert.deepEqual(third.tokens, (await replyTo(fresh, nextTurn)).tokens);
    assert.ok(third.encoded === 0 && third.reused > first.prompt - 20, JSON.stringify(third));
  });

  test(`${name} gives requests with pictures that run together their solo replies`, async (t) => {
    const [model, solo] = [await load(t, name), await load(t, name)];
    const chats = [0, 1, 0, 2].map((seed) => about(painted(200, 300, seed))).concat([[user("Look at this")]]);
    const together = await Promise.all(chats.map((messages) => replyTo(model, messages, { max_tokens: 8 })));
    for (const [index, messages] of chats.entries()) {
      assert.deepEqual(
        together[index].tokens,
        (await replyTo(solo, messages, { max_tokens: 8, cache_prompt: false })).tokens,
      );
    }
  });
}

test("a draft, guesses from the prompt and penalties change nothing about a picture", async (t) => {
  for (const name of ["gemma3", "qwen3vl"]) {
    const [model, drafted] = [await load(t, name), await load(t, name, { draft: seerFiles(name)[0] })];
    const [messages, fields] = [about(painted(200, 300)), { max_tokens: 24, repeat_penalty: 1.2, dry_multiplier: 1 }];
    assert.deepEqual(
      (await replyTo(drafted, messages, fields)).tokens,
      (await replyTo(model, messages, fields)).tokens,
    );
  }
});

test("a message that spells a picture's markers has only text", async (t) => {
  for (const [name, markers] of [
    ["smolvlm", "<image>"],
    ["qwen3vl", "<|vision_start|><|image_pad|><|vision_end|>"],
  ]) {
    const model = await load(t, name);
    const tokens = await model.tokenizeChat([asks(markers, picturePart(painted(9, 9)), markers)]);
    const [before, after] = [tokens.slice(0, tokens.indexOf(-1)), tokens.slice(tokens.indexOf(-1) + 1)];
    assert.ok(
      (await model.detokenize(before)).endsWith(markers) && (await model.detokenize(after)).startsWith(markers),
    );
  }
});

test("a template that knows only text gets each picture where its part stands", async (t) => {
  const model = await load(t, "lfm2");
  const template = "{% for message in messages %}[{{ message.content + '' }}]{% endfor %}";
  const tokens = await model.tokenizeChat([asks("A", picturePart(painted(9, 9)), "B")], { template });
  assert.deepEqual(tokens, [91, 65, -1, 66, 93]);
  const dropping = {
    template: "{% for message in messages %}{{ message.content | replace('<image>', '') }}{% endfor %}",
  };
  await assert.rejects(model.tokenizeChat([asks(picturePart(painted(9, 9)))], dropping), /picture/);
});

test("each picture stays with its message when tool results are sorted, or a template moves messages", async (t) => {
  const [a, b] = [painted(300, 200, 1), painted(200, 400, 2)].map((image) => [picturePart(image)]);
  const calls = ["a", "b"].map((id) => ({ id, type: "function", function: { name: "look", arguments: "{}" } }));
  const start = [user("Look twice"), { role: "assistant", content: "", tool_calls: calls }];
  const result = (id, content) => ({ role: "tool", tool_call_id: id, content });
  for (const name of ["lfm2", "qwen3vl"]) {
    const model = await load(t, name);
    const tokensOf = async (messages, fields) => (await replyTo(model, messages, fields)).tokens;
    const [inOrder, reversed] = [
      [result("a", a), result("b", b)],
      [result("b", b), result("a", a)],
    ].map((results) => [...start, ...results]);
    assert.deepEqual(await tokensOf(reversed), await tokensOf(inOrder));
    assert.notDeepEqual(await tokensOf([...start, result("a", b), result("b", a)]), await tokensOf(inOrder));
    assert.deepEqual(
      (await model.tokenizeChat(reversed)).filter((token) => token < 0),
      [-2, -1],
    );

    const backwards = { chat_template: model.info.chatTemplate.replace("in messages", "in messages | reverse") };
    assert.deepEqual(await tokensOf([user(b), user(a)], backwards), await tokensOf([user(a), user(b)]));
  }
});

test("a request is taken as it is at the call, and a picture that it has twice is counted to the end", async (t) => {
  const [model, picture, seen] = [await load(t, "smolvlm"), picturePart(painted(9, 9)), []];
  const [message, logit_bias] = [asks(picture, picture, "First"), only("A")];
  const reply = replyTo(model, [message], { logit_bias }, { onProgress: (progress) => seen.push(progress) });
  message.content[2].text = "Quite another question";
  delete logit_bias[65];
  assert.deepEqual(
    (await reply).tokens,
    (await replyTo(model, [asks(picture, picture, "First")], { logit_bias: only("A") })).tokens,
  );
  assert.deepEqual(
    seen.findLast(({ stage }) => stage === "encode"),
    { stage: "encode", done: 8, total: 8 },
  );
});

test('"auto" lies between the other details, and leaves room in a small context', async (t) => {
  const picture = painted(1100, 800);
  const lengths = (model) =>
    Promise.all(["low", "auto", "high"].map(async (detail) => (await model.encodeImage(picture, { detail })).length));
  const [low, auto, high] = await lengths(await load(t, "qwen35"));
  assert.ok(low < auto && auto <= high, `${low}, ${auto}, ${high}`);
  const [, cramped] = await lengths(await load(t, "qwen35", { context: { contextSize: 600 } }));
  assert.ok(low < cramped && cramped <= 152, String(cramped));
});

test("pictures that overfill the context are refused before any is encoded", async (t) => {
  const model = await load(t, "gemma3", { context: { contextSize: 200 } });
  const messages = [asks(...times(3, (seed) => picturePart(painted(9, 9, seed))))];
  await assert.rejects(
    replyTo(model, messages, {}, { onProgress: assert.fail }),
    weftError("context-full", /pictures/),
  );
  assert.equal((await replyTo(model, about(painted(9, 9)))).tokens.length, 4);
});

test("encoding reports its progress, and an abort in the middle of it loses nothing", async (t) => {
  const [model, fresh] = [await load(t, "qwen3vl"), await load(t, "qwen3vl")];
  const [messages, stopper, seen] = [about(painted(1100, 560), "high"), new AbortController(), []];
  const job = { signal: stopper.signal, onProgress: () => stopper.abort() };
  await assert.rejects(replyTo(model, messages, {}, job), { name: "AbortError" });

  const onProgress = (progress) => progress.stage === "encode" && seen.push(progress);
  assert.deepEqual(
    (await replyTo(model, messages, {}, { onProgress })).tokens,
    (await replyTo(fresh, messages)).tokens,
  );
  assert.ok(seen.length > 2 && seen.every(({ done }, at) => at === 0 || done > seen[at - 1].done));
  assert.deepEqual(seen.at(-1), { stage: "encode", done: 612, total: 612 });
});

test("the clients of OpenAI, the AI SDK and Anthropic send a picture", async (t) => {
  const model = await load(t, "lfm2");
  const [file, question] = [png(painted(300, 200)), { type: "text", text: "What is it?" }];
  const [baseURL, fetch, logit_bias] = ["http://weft.invalid/v1", model.fetch, only("ABCDEFGHIJKLMNOPQRSTUVWXYZ")];
  const settings = { model: "any", temperature: 0, max_tokens: 16 };
  const direct = async (image, more) =>
    (
      await model.chat.completions.create({
        ...settings,
        ...more,
        messages: [asks(picturePart(image, "auto"), question)],
      })
    ).choices[0].message.content;
  const expected = await direct(painted(300, 200), { logit_bias });
  assert.notEqual(expected, await direct(painted(300, 200, 1), { logit_bias }));

  const messages = [asks(urlPart(dataUrl(file), "auto"), question)];
  const stream = new OpenAI({ apiKey: "none", baseURL, fetch }).chat.completions.stream({
    ...settings,
    logit_bias,
    messages,
  });
  assert.equal(await stream.finalContent(), expected);

  const { text } = await generateText({
    ...{ model: createOpenAICompatible({ name: "weft", baseURL, fetch })("any"), temperature: 0, maxOutputTokens: 16 },
    messages: [asks({ type: "file", mediaType: "image/png", data: file }, question)],
    providerOptions: { weft: { logit_bias } },
  });
  assert.equal(text, expected);

  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: file.toString("base64") } };
  const anthropic = new Anthropic({ apiKey: "none", baseURL: "http://weft.invalid", fetch });
  const { content, usage } = await anthropic.messages.create({ ...settings, messages: [asks(image, question)] });
  assert.equal(content[0].text, await direct(painted(300, 200)));
  const counted = await anthropic.messages.countTokens({ model: "any", messages: [asks(image, question)] });
  assert.equal(counted.input_tokens, usage.input_tokens + usage.cache_read_input_tokens);
});
