// The Prompt API before its first reply: availability, downloads, and the arguments that its specification refuses.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createLanguageModel } from "weft-llm/prompt-api";
import { user } from "../support/chat.mjs";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import "../support/private-cache.mjs";

const LanguageModel = createLanguageModel(untiedFile(), { threads: 1 });
const BYTES = Buffer.from(await untiedFile().arrayBuffer());

test("a model is downloadable, downloading and then available, and sessions share one download", async (t) => {
  let [downloads, hold] = [0, false];
  const held = [];
  const hubUrl = await mockHub(t, { "tiny.gguf": BYTES });
  const { fetch } = globalThis;
  t.mock.method(globalThis, "fetch", async (url, init) => {
    if (hold && String(url).endsWith(".gguf") && init?.method !== "HEAD" && downloads++ === 0) {
      await new Promise((resolve) => held.push(resolve));
    }
    return fetch(url, init);
  });
  const open = () => createLanguageModel("hf:owner/repo", { hubUrl, threads: 1 });
  const Remote = open();
  assert.equal(await Remote.availability(), "downloadable");

  hold = true;
  const fractions = [];
  const monitor = (target) => (target.ondownloadprogress = ({ loaded, total }) => fractions.push(loaded / total));
  const sessions = Promise.all([Remote.create({ monitor }), Remote.create()]);
  while (held.length === 0) await new Promise(setImmediate);
  hold = false;
  assert.equal(await Remote.availability(), "downloading");
  hold = true;
  held[0]();
  await sessions;
  assert.equal(downloads, 1);
  assert.deepEqual([fractions[0], fractions.at(-1), fractions.length > 2], [0, 1, true]);
  assert.ok(fractions.every((one, index) => Number.isInteger(one * 65_536) && !(one <= fractions[index - 1])));
  assert.deepEqual([await Remote.availability(), await open().availability()], ["available", "available"]);
});

test("questions in a row share one inspection, and a later one looks again", async (t) => {
  const Remote = createLanguageModel("hf:owner/repo", { hubUrl: await mockHub(t, { "tiny.gguf": BYTES }) });
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const { mock } = t.mock.method(globalThis, "fetch");
  const requestsAfter = (passed) => ((now += passed), Remote.availability().then(() => mock.callCount()));
  const first = await requestsAfter(0);
  assert.equal(await requestsAfter(4000), first);
  assert.ok((await requestsAfter(4000)) > first);
});

test("a create that fails or is aborted does not keep the next from working", async (t) => {
  let isDown = true;
  const intercept = (_, response) => isDown && response.writeHead(404).end();
  const hubUrl = await mockHub(t, { "tiny.gguf": BYTES }, { intercept });
  const Remote = createLanguageModel("hf:owner/repo", { hubUrl, threads: 1, cache: false });
  await assert.rejects(
    Remote.create(),
    ({ name, cause }) => name === "NetworkError" && cause.code === "download-failed",
  );
  isDown = false;
  const [controller, failure] = [new AbortController(), new Error("enough")];
  const monitor = (target) => (target.ondownloadprogress = () => controller.abort(failure));
  await assert.rejects(Remote.create({ monitor, signal: controller.signal }), (error) => error === failure);
  await assert.rejects(Remote.create({ monitor: () => assert.fail(failure) }), (error) => error === failure);
  assert.equal((await Remote.create()).contextUsage, 0);
});

test("the model is freed a minute after its last session", async (t) => {
  let loads = 0;
  const Own = createLanguageModel(untiedFile(), {
    threads: 1,
    onProgress: ({ done, total }) => (loads += done === total),
  });
  const timers = t.mock.method(globalThis, "setTimeout");
  const cleared = t.mock.method(globalThis, "clearTimeout");
  function passAMinute() {
    const isCleared = (timer) => cleared.mock.calls.some((call) => call.arguments[0] === timer);
    for (const {
      arguments: [then, delay],
      result,
    } of timers.mock.calls) {
      if (delay === 60_000 && !isCleared(result)) (clearTimeout(result), then());
    }
  }
  (await Own.create()).destroy();
  const [first, session] = [loads, await Own.create()];
  passAMinute();
  await session.append("it still works");
  assert.equal(loads, first);
  session.destroy();
  passAMinute();
  await Own.create();
  assert.equal(loads, 2 * first);
});

test("what the model cannot do is unavailable", async () => {
  const Embedder = createLanguageModel(familyFile("bert-mean"), { threads: 1 });
  for (const [Class, options] of [
    [LanguageModel, { expectedInputs: [{ type: "image" }] }],
    [LanguageModel, { expectedInputs: [{ type: "audio" }] }],
    [LanguageModel, { expectedOutputs: [{ type: "image" }] }],
    [Embedder],
    [createLanguageModel(new Blob(["not a model"]))],
  ]) {
    assert.equal(await Class.availability(options), "unavailable");
    await assert.rejects(Class.create(options), { name: "NotSupportedError" });
  }
  assert.equal(await Embedder.params(), null);
});

test("sampling starts from the model's own settings", async () => {
  const Own = createLanguageModel(
    untiedFile({ metadata: { "general.sampling.temp": 0.5, "general.sampling.top_k": 7 } }),
  );
  const { maxTopK, ...params } = await Own.params();
  assert.deepEqual(params, { defaultTopK: 7, defaultTemperature: 0.5, maxTemperature: 2 });
  for (const [options, expected] of [
    [{}, ["balanced", 7, 0.5]],
    [{ samplingMode: "predictable" }, ["predictable", 7, 0.25]],
    [{ samplingMode: "creative" }, ["creative", 7, 1]],
    [{ topK: Infinity, temperature: Infinity }, [null, maxTopK, 2]],
  ]) {
    const { samplingMode, topK, temperature } = await Own.create(options);
    assert.deepEqual([samplingMode, topK, temperature], expected);
  }
});

test("bad options and prompts get the specification's errors", async () => {
  const system = { role: "system", content: "Be brief" };
  const tool = { name: "f", description: "F", inputSchema: { type: "object" }, execute() {} };
  for (const [options, name] of [
    [3, "TypeError"],
    [{ signal: {} }, "TypeError"],
    [{ expectedInputs: [{ type: "smell" }] }, "TypeError"],
    [{ expectedInputs: [{ type: "text", languages: ["en_US"] }] }, "RangeError"],
    [{ thinkingEffort: "Low" }, "TypeError"],
    [{ topK: 0 }, "RangeError"],
    [{ temperature: -1 }, "RangeError"],
    [{ samplingMode: "creative", topK: 3 }, "TypeError"],
    [{ initialPrompts: [user("a"), system] }, "TypeError"],
    [{ tools: [tool, tool] }, "TypeError"],
    [{ tools: [{ ...tool, execute: undefined }] }, "TypeError"],
  ]) {
    await assert.rejects(LanguageModel.create(options), { name }, JSON.stringify(options));
  }
  assert.throws(() => new LanguageModel(), TypeError);

  const session = await LanguageModel.create({ initialPrompts: [system] });
  for (const [input, options, name] of [
    [[system], {}, "TypeError"],
    [[{ role: "tool", content: "a" }], {}, "TypeError"],
    [[{ role: "user" }], {}, "TypeError"],
    [[user([{ type: "text", value: new Blob() }])], {}, "TypeError"],
    [[user([{ type: "image", value: new Blob() }])], {}, "NotSupportedError"],
    [[{ ...user("a"), prefix: true }], {}, "SyntaxError"],
    [[{ role: "assistant", content: "a", prefix: true }, user("b")], {}, "SyntaxError"],
    ["a", { omitResponseConstraintInput: true }, "TypeError"],
    ["a", { responseConstraint: "json" }, "TypeError"],
    ["a", { responseConstraint: { type: "soup" } }, "NotSupportedError"],
  ]) {
    await assert.rejects(session.prompt(input, options), { name }, JSON.stringify([input, options]));
  }
});

test("every form of a text is the same prompt", async () => {
  const session = await LanguageModel.create();
  const parts = ["hel", "lo"].map((value) => ({ type: "text", value }));
  for (const [text, ...forms] of [
    ["hello", [user("hello")], new Set([user(parts)])],
    ["", [], [user([])]],
    ["null", null],
  ]) {
    const expected = await session.measureContextUsage(text);
    for (const form of forms) assert.equal(await session.measureContextUsage(form), expected);
  }
});
