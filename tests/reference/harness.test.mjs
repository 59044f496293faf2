// The real lm-evaluation-harness against examples/server.mjs, compared with its own run on `transformers`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { assertUnder } from "../support/assertions.mjs";
import { serveFor } from "../support/downloads/mock-hub.mjs";
import { exampleServerFor } from "../support/example-server.mjs";
import { sum } from "../support/numbers.mjs";
import { runTask } from "./harness/task.mjs";
import { modelPath } from "./support/llama-cpp.mjs";
import { withPackages } from "./support/python.mjs";

test("lm-evaluation-harness gets the log-likelihoods of transformers, and its examples are evaluated once", async (t) => {
  const [server, requests] = [await exampleServerFor(t, modelPath("f16")), []];
  // This relay changes nothing. It only reads the replies' timings.
  const relay = await serveFor(t, async (request, response) => {
    const body = request.method === "POST" ? await text(request) : undefined;
    const reply = await fetch(server + request.url, { method: request.method, body });
    const json = await reply.json();
    if (json.timings) requests.push({ tokens: JSON.parse(body).prompt.flat(), evaluated: json.timings.prompt_n });
    response.writeHead(reply.status, { "content-type": "application/json" }).end(JSON.stringify(json));
  });
  const env = withPackages("lm_eval[api]==0.4.13");
  const answers = await runTask({ env }, "local-completions", `model=weft,base_url=${relay}/v1/completions`);

  const expected = JSON.parse(readFileSync(new URL("answers/harness.json", import.meta.url)));
  assert.deepEqual(
    answers.map(([, isGreedy]) => isGreedy),
    expected.map(([, isGreedy]) => isGreedy),
  );
  assertUnder(t, "the largest gap", Math.max(...answers.map(([x], at) => Math.abs(x - expected[at][0]))), 0.01);

  const shared = requests[0].tokens.findIndex((token, at) => requests.some(({ tokens }) => tokens[at] !== token));
  const [sent, evaluated] = [
    sum(requests.map(({ tokens }) => tokens.length)),
    sum(requests.map((one) => one.evaluated)),
  ];
  t.diagnostic(`${requests.length} requests share ${shared} tokens; ${evaluated} of their ${sent} were evaluated`);
  assert.ok(shared > 70 && requests.length === expected.length);
  // The last shared token is evaluated again, since it predicts the first that differs.
  assert.ok(requests.slice(1).every(({ tokens, evaluated }) => evaluated <= tokens.length - shared + 1));
});
