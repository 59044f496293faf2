// Models and work that do not fit, on devices that limit memory in either of two ways.

import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { test } from "node:test";
import { Batch, modelCache } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { capitals, user } from "../support/chat.mjs";
import { freshRow } from "../support/decoding.mjs";
import { cacheFor, rowsOf } from "../support/downloads/cache.mjs";
import { partsServer } from "../support/downloads/mock-site.mjs";
import { asFiles } from "../support/files.mjs";
import { loadCramped } from "../support/heap.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { ggufParts } from "../support/models/gguf.mjs";
import { paddedModel } from "../support/models/padded.mjs";
import { split } from "../support/models/split.mjs";
import { tinyFile, tinyModel, untiedFile } from "../support/models/tiny-model.mjs";
import { someTokens } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { deviceFor, MIB, watchWorkers } from "../support/workers.mjs";

/** Each device's limits, and a size of weights in bytes that is just too much for them. */
const DEVICES = {
  "in 4 GiB": [{}, 4.3e9],
  "where a maximum over 1 GiB is refused": [{ refusesOver: 1024 * MIB }, 1.08e9],
  "where memory stops growing at 200 MiB": [{ stopsAt: 200 * MIB }, 0.21e9],
};

/** A source's path and files. No single part or shard is too large. */
const FORMS = {
  "a GGUF file": (model) => ["m.gguf", { "m.gguf": ggufParts(model) }],
  "a split file": (model) => [
    "m-00001-of-00003.gguf",
    split(model, { stem: "m", cut: model.tensors.length >> 1, write: ggufParts }),
  ],
  "a checkpoint": (model) => ["", checkpointOf(model, { shards: 2, join: (parts) => parts })],
};

/** The bytes that sockets buffer before the server has to wait, and that a refused load may therefore be sent. */
const BUFFERED_BYTES = 64 * MIB;

for (const [device, [limits, bytes]] of Object.entries(DEVICES)) {
  test(`${device}, what cannot fit is refused before its weights download, and a smaller model loads`, async (t) => {
    const [cache, running, { assetsUrl }] = [await cacheFor(t), watchWorkers(t), await deviceFor(t, limits)];
    for (const [form, publish] of Object.entries(FORMS)) {
      const [path, files] = publish(paddedModel(bytes));
      const server = await partsServer(t, files);
      const options = { assetsUrl, threads: 2, quantize: "none", onProgress: () => assert.fail("weights were read") };
      await assert.rejects(loadFor(t, `${server.url}/${path}`, options), ({ code, message }) => {
        assert.equal(code, "out-of-memory", message);
        const stated = 1e6 * /weights take (\d+) MB/.exec(message)[1];
        return stated >= bytes && stated < bytes + 30e6;
      });
      t.diagnostic(`${form}: ${Math.round(server.sent / 1e6)} MB were sent`);
      assert.ok(server.sent < BUFFERED_BYTES);
      assert.equal(running(), 0);
    }
    assert.deepEqual(await readdir(cache), []);
    assert.ok(process.resourceUsage().maxRSS * 1024 < 1e9, "a refusal must not fill the memory first");
    assert.deepEqual(await rowsOf(t, tinyFile(), { assetsUrl, threads: 2 }), await rowsOf(t, tinyFile()));
  });
}

test("modelCache.download refuses what could never be loaded", async (t) => {
  const server = await partsServer(t, { "m.gguf": ggufParts(paddedModel(5e9)) });
  await assert.rejects(modelCache.download(`${server.url}/m.gguf`), weftError("out-of-memory"));
  assert.ok(server.sent < BUFFERED_BYTES);
});

test("wherever memory ends, a load is refused before its weights or gives a model that runs", async (t) => {
  const shape = { vocabSize: 60_000, width: 32, layers: 1 };
  for (const source of [tinyFile(shape), asFiles(checkpointOf(tinyModel(shape)))]) {
    const outcomes = new Set();
    for (const mebibytes of [3, 5, 8, 12, 17, 23, 30, 48]) {
      const { assetsUrl } = await deviceFor(t, { stopsAt: mebibytes * MIB });
      let hasBegun = false;
      const outcome = await rowsOf(t, source, { assetsUrl, threads: 2, onProgress: () => (hasBegun = true) }).then(
        () => "runs",
        ({ code, message }) => (code === "out-of-memory" && !hasBegun ? "refused" : `${mebibytes} MiB: ${message}`),
      );
      outcomes.add(outcome);
    }
    assert.deepEqual([...outcomes], ["refused", "runs"]);
  }
});

const crampedModel = (t, file) => loadCramped(t, file, 64 * MIB);

test("a context that has grown as far as memory allows leaves the model in working order", async (t) => {
  const { model, leave } = await crampedModel(t, tinyFile({ layers: 16, keyHeads: 4, vocabSize: 20_000 }));
  const [expected, context] = [await freshRow(model, [1, 2]), await model.createContext({ sequences: 64 })];
  // That is one page of keys and values more than the 4 MiB that they must leave.
  await leave(6.75 * MIB);
  async function grow() {
    for (let seq = 0; seq < 64; seq++) await context.decode(Batch.from(someTokens(64), { seq }));
  }
  await assert.rejects(grow, weftError("out-of-memory", /keys and values/));
  // A text worker has a memory of its own, which stops at the same size.
  await assert.rejects(model.tokenize("x".repeat(1e7)), weftError("out-of-memory", /the text/));
  const grammar = [{ type: "grammar", regex: "a+" }];
  await assert.rejects(context.setSampler(0, grammar), weftError("out-of-memory", /grammar/));
  assert.equal((await model.tokenize(" the".repeat(1000))).length, 1000);
  await context.memory.clear();
  assert.deepEqual((await context.decode(Batch.from([1, 2]))).getLogits(), expected);
});

test("out of memory, chat gives up its kept prompts and tries again, and then fails only what does not fit", async (t) => {
  const ask = (length, seed) => ({ messages: [user(capitals(length, seed))], seed, max_tokens: 8, ignore_eos: true });
  const [first, second, short, long] = [ask(300, 1), ask(300, 2), ask(20, 3), ask(700, 4)];
  const [roomy, { model, leave }] = [await loadFor(t, untiedFile()), await crampedModel(t, untiedFile())];
  const cachedTokens = ({ usage }) => usage.prompt_tokens_details.cached_tokens;
  async function replyTo(request) {
    const replies = await Promise.all([roomy, model].map((model) => model.chat.completions.create(request)));
    assert.deepEqual(replies[1].choices, replies[0].choices);
    return replies;
  }

  await replyTo(first);
  // That is enough to read a request, and too little for another page of keys and values.
  await leave(3 * MIB);
  await replyTo(second);
  assert.deepEqual(
    (await replyTo(first)).map((reply) => cachedTokens(reply) > 300),
    [true, false],
  );

  const [refused, spared] = [long, short].map((request) => model.chat.completions.create(request));
  await assert.rejects(refused, weftError("out-of-memory", /keys and values/));
  assert.deepEqual((await spared).choices, (await roomy.chat.completions.create(short)).choices);
  await replyTo(second);
});
