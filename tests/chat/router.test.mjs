// `createFetch`: several models behind one `fetch`.

import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { createFetch, WeftError } from "weft-llm";
import { all } from "../support/chat.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";

const request = { prompt: "hello", seed: 1 };
const textOf = async (completions, model) => (await completions.create({ ...request, model })).choices[0].text;

test("each request goes to the model that it names, which is loaded once, and only when it is used", async (t) => {
  const [first, second] = await Promise.all([1, 2].map((seed) => loadFor(t, untiedFile({ seed }))));
  const load = t.mock.fn(async () => second);
  const fetch = createFetch({ first, "owner/second": load });
  const client = new OpenAI({ apiKey: "none", fetch });
  assert.deepEqual(
    (await all(client.models.list())).map(({ id }) => id),
    ["first", "owner/second"],
  );
  assert.equal((await client.models.retrieve("owner/second")).id, "owner/second");
  assert.equal(await textOf(client.completions, "first"), await textOf(first.completions));
  assert.equal(load.mock.callCount(), 0);

  const expected = await textOf(second.completions);
  assert.notEqual(expected, await textOf(first.completions));
  assert.deepEqual(await Promise.all([1, 2].map(() => textOf(client.completions, "owner/second"))), [
    expected,
    expected,
  ]);
  assert.equal(load.mock.callCount(), 1);
  assert.equal((await fetch("/props?model=first")).status, 200);
  for (const name of ["third", "constructor", undefined]) {
    await assert.rejects(textOf(client.completions, name), {
      status: 404,
      code: "model_not_found",
      message: /"first"/,
    });
  }
  await assert.rejects(client.models.retrieve("third"), { status: 404 });
  assert.equal((await fetch("/completions", { method: "POST", body: "{" })).status, 400);
  assert.equal((await (await fetch("/v1/messages", { method: "POST", body: "{}" })).json()).type, "error");
  assert.equal((await createFetch({ first })("/health")).status, 200);
});

test("a load that fails is an error response and is tried again, and an abort does not wait for one", async (t) => {
  const model = await loadFor(t, untiedFile());
  const loads = [() => Promise.reject(new WeftError("download-failed", "offline")), () => {}, async () => model];
  const fetch = createFetch({ flaky: () => loads.shift()(), slow: () => new Promise(() => {}) });
  const { completions } = new OpenAI({ apiKey: "none", fetch });
  await assert.rejects(textOf(completions, "flaky"), { status: 500, code: "download-failed" });
  await assert.rejects(textOf(completions, "flaky"), { message: /flaky's function gives must be a Model/ });
  assert.equal(await textOf(completions, "flaky"), await textOf(model.completions));

  const stopper = new AbortController();
  setTimeout(() => stopper.abort(), 10);
  await assert.rejects(fetch("/health?model=slow", { signal: stopper.signal }), { name: "AbortError" });
  assert.throws(() => createFetch({ early: Promise.resolve(model) }), { code: "invalid-argument", message: /await/ });
});
