// `model.fetch` on the wire: routes, statuses, error bodies and server-sent events.

import assert from "node:assert/strict";
import { test } from "node:test";
import { FILES, user } from "../support/chat.mjs";
import { times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const messages = [user("hello")];
const post = (body, more) => ({ method: "POST", body: JSON.stringify(body), ...more });
const eventsOf = async (response) =>
  (await response.text()).split(/(?<=\n\n)/).map((e) => /^data: (.*)\n\n$/s.exec(e)[1]);

test("it takes what fetch takes, under any base", async (t) => {
  const { fetch, chat } = await loadFor(t, FILES.llama());
  const request = { messages, seed: 1, max_tokens: 5 };
  const { choices } = await chat.completions.create(request);
  for (const args of [
    ["/v1/chat/completions", post(request)],
    [new URL("https://weft.invalid/openai/chat/completions/?api-version=1"), post(request)],
    [new Request("https://weft.invalid/chat/completions", post(request))],
  ]) {
    const response = await fetch(...args);
    assert.deepEqual([response.status, response.headers.get("content-type")], [200, "application/json"]);
    assert.deepEqual((await response.json()).choices, choices);
  }
});

test("a stream is server-sent events, and ends in [DONE] or in an error", async (t) => {
  const { fetch, info } = await loadFor(t, FILES.llama());
  const response = await fetch("/chat/completions", post({ messages, stream: true, grammar: 'root ::= "a\\n\\nb"' }));
  assert.equal(response.headers.get("content-type"), "text/event-stream");
  const events = await eventsOf(response);
  assert.equal(events.pop(), "[DONE]");
  assert.equal(events.map((event) => JSON.parse(event).choices[0].delta.content ?? "").join(""), "a\n\nb");

  const logit_bias = times(info.vocabSize, (token) => [token, false]);
  const failed = await eventsOf(await fetch("/chat/completions", post({ messages, stream: true, logit_bias })));
  assert.match(JSON.parse(failed.at(-1)).error.message, /leaves no token/);
});

test("failures have OpenAI's statuses and bodies", async (t) => {
  const model = await loadFor(t, FILES.llama(), { context: { contextSize: 16 } });
  async function assertFails(path, init, status, code, pattern, param = null) {
    const response = await model.fetch(path, init);
    const { message, ...error } = (await response.json()).error;
    assert.deepEqual([response.status, error], [status, { type: "invalid_request_error", param, code }]);
    assert.match(message, pattern);
  }
  await assertFails("/v1/threads", post({}), 404, "unknown_url", /\/v1\/threads.*\/chat\/completions/);
  await assertFails("//chat/completions", post({}), 400, "invalid-argument", /messages/, "messages");
  await assertFails("/v1/models/owner/name", post({}), 405, "method_not_allowed", /GET, not POST/);
  await assertFails("/v1/completions", undefined, 405, "method_not_allowed", /POST, not GET/);
  await assertFails("/v1/completions", { method: "POST", body: "{" }, 400, "invalid-argument", /not JSON/);
  await assertFails("/v1/completions", post(null), 400, "invalid-argument", /plain object/);
  await assertFails("/v1/embeddings", post({ input: 1 }), 400, "invalid-argument", /input/, "input");
  await assertFails("/v1/completions", post({ prompt: "a", suffix: "b" }), 400, "unsupported", /suffix/, "suffix");
  await assertFails(
    "/v1/completions",
    post({ prompt: "A".repeat(20) }),
    400,
    "context_length_exceeded",
    /20.*16/,
    "prompt",
  );
  await model.dispose();
  await assertFails("/v1/completions", post({ prompt: "a" }), 410, "disposed", /disposed/);
  await assertFails("/health", undefined, 410, "disposed", /disposed/);
});

test("an abort, or cancelling the body, stops the generation", { timeout: 120_000 }, async (t) => {
  const { fetch } = await loadFor(t, FILES.llama(), { context: { sequences: 1, contextSize: 2 ** 20 } });
  const endless = (stream, more) => fetch("/chat/completions", post({ messages, ignore_eos: true, stream }, more));
  const [controller, reason] = [new AbortController(), new Error("enough")];
  const { signal } = controller;
  const jobs = [endless(false, { signal }), (await endless(true, { signal })).text()];
  await (await endless(true)).body.cancel();
  controller.abort(reason);
  await Promise.all([...jobs, fetch("/models", { signal })].map((job) => assert.rejects(job, reason)));
  assert.equal((await fetch("/completions", post({ prompt: "a" }))).status, 200);
});
