// Downloads that are interrupted, and files that change meanwhile.

import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { modelCache } from "weft-llm";
import { cacheFor, storedFiles } from "../support/downloads/cache.mjs";
import { HANG_LIMIT, hurry } from "../support/downloads/clock.mjs";
import { headFor, mockHub, rangeStart, serveFor } from "../support/downloads/mock-hub.mjs";
import { bytesOf } from "../support/downloads/reading.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

/** The two versions have the same size and header, so that a mixture would load. */
const [older, newer] = [1, 2].map((seed) => Buffer.from(writeGguf(tinyModel({ seed }))));
const HALF = older.length / 2;
const etag = (version) => ({ etag: `"${version}"` });
const date = (version) => ({ "last-modified": new Date(version * 1000).toUTCString() });

// `whole`, `cut` and `status` each make one of a server's answers.
const whole =
  (file, headers, ranges = true) =>
  (request, response) =>
    response.end(headFor(request, response, file, { headers, ranges }));
/** Sends so many bytes and then fails. It lets the client read first: fetch drops what is unread at a failure. */
const cut =
  (bytes, file, headers, fail = (response) => response.destroy()) =>
  async (request, response) => {
    response.write(headFor(request, response, file, { headers }).subarray(0, bytes));
    for (let turn = 0; turn < 30; turn++) await setTimeout(1);
    fail(response);
  };
const status = (code, headers) => (_, response) => response.writeHead(code, headers).end();

/** Gives the answers in turn, and the last one from then on. */
async function scripted(t, ...answers) {
  const starts = [];
  const origin = await serveFor(t, (request, response) => {
    answers[Math.min(starts.push(rangeStart(request)), answers.length) - 1](request, response);
  });
  return { url: `${origin}/model.gguf`, starts, answers };
}

test("a load gives the server's present file after", async (t) => {
  const { expire } = hurry(t);
  const shortRange = (request, response) => {
    const start = rangeStart(request);
    response.writeHead(206, { ...etag(1), "content-range": `bytes ${start - 10}-${start + 9}/${older.length}` });
    response.end(older.subarray(start - 10, start + 10));
  };
  const cutOlder = cut(HALF, older, etag(1));
  // Each case has the server's answers, the byte at which each request should start, and the expected file if that is
  // not the older one.
  const cases = {
    "a cut": [
      [cutOlder, whole(older, etag(1))],
      [0, HALF],
    ],
    "a stall": [
      [cut(HALF, older, etag(1), expire), whole(older, etag(1))],
      [0, HALF],
    ],
    "no answer": [
      [expire, whole(older)],
      [0, 0],
    ],
    "errors between cuts": [
      [status(500), cutOlder, status(503), whole(older, etag(1))],
      [0, 0, HALF, HALF],
    ],
    "a cut, if it ignores ranges": [
      [cutOlder, whole(older, etag(1), false)],
      [0, HALF],
    ],
    "a cut, if it sends another range": [
      [cutOlder, shortRange, whole(older, etag(1))],
      [0, HALF, HALF + 10],
    ],
    "a change of ETag": [[cutOlder, whole(newer, etag(2))], [0, HALF, 0], newer],
    "a change of date": [[cut(HALF, older, date(1)), whole(newer, date(2))], [0, HALF, 0], newer],
    "a change that nothing shows": [[cut(HALF, older), whole(newer)], [0, 0], newer],
    "a range past a shrunken file": [[cutOlder, status(416), whole(newer, etag(2))], [0, HALF, 0], newer],
  };
  for (const [name, [answers, starts, file = older]] of Object.entries(cases)) {
    await t.test(name, async (t) => {
      const cache = await cacheFor(t);
      const server = await scripted(t, ...answers);
      assert.ok(file.equals(await bytesOf(server.url)));
      assert.deepEqual(server.starts, starts);
      server.answers.fill(status(503));
      assert.ok(file.equals(await bytesOf(server.url)));
      assert.equal((await storedFiles(cache)).length, 2);
    });
  }
});

test("pauses between retries double, or last as long as the server asks, with", async (t) => {
  const limit = { ratelimit: '"resolvers";r=0;t=7' };
  const cases = {
    "errors from the start": [[status(500, limit)], [250, 500, 1000], /status 500$/],
    "errors under way": [[cut(HALF, older, etag(1)), status(502)], [250, 500, 1000, 2000, 4000, 8000], /502$/],
    "Retry-After": [[status(503, { "retry-after": "2" })], [2000, 2000, 2000], /try again in 2 s/],
    "the hub's rate limit": [[status(429, limit)], [7000, 7000, 7000], /429.*limits the rate.* 7 s/],
    "a rate limit whose headers are hidden": [
      [status(429)],
      [4000, 8000, 16_000],
      /try again in five minutes, or send/,
    ],
    "too long a wait": [[status(429, { "retry-after": new Date(Date.now() + 1e7).toUTCString() })], [], /in \d{4,} s/],
    "an error that will not pass": [[status(400)], [], /status 400$/],
  };
  for (const [name, [answers, expected, message]] of Object.entries(cases)) {
    await t.test(name, async (t) => {
      const { pauses } = hurry(t);
      const { url } = await scripted(t, ...answers);
      await assert.rejects(bytesOf(url, { cache: false }), { code: "download-failed", message });
      assert.deepEqual(pauses, expected);
    });
  }
});

test("an abort ends the pause before a retry", HANG_LIMIT, async (t) => {
  const controller = new AbortController();
  const { pauses } = hurry(t, { onPause: () => controller.abort() });
  const { url, starts } = await scripted(t, status(429, { "retry-after": "20" }));
  await assert.rejects(bytesOf(url, { signal: controller.signal }), { name: "AbortError" });
  assert.deepEqual([pauses, starts], [[20_000], [0]]);
});

test("what a failed load left is partial, and the next load", async (t) => {
  hurry(t);
  const cases = {
    "goes on from it": [whole(older, etag(1)), [HALF], older],
    "drops it if the file has changed": [whole(newer, etag(2)), [HALF, 0], newer],
  };
  for (const [name, [answer, starts, file]] of Object.entries(cases)) {
    await t.test(name, async (t) => {
      await cacheFor(t);
      const server = await scripted(t, cut(HALF, older, etag(1)), status(500));
      await assert.rejects(bytesOf(server.url), { code: "download-failed" });
      assert.deepEqual(await modelCache.list(), [{ source: server.url, bytes: HALF, totalBytes: older.length }]);
      server.answers[1] = answer;
      const before = server.starts.length;
      assert.ok(file.equals(await bytesOf(server.url)));
      assert.deepEqual(server.starts.slice(before), starts);
    });
  }
});

test("a file that is not what the hub lists is fetched again, and never stored", async (t) => {
  hurry(t);
  const cases = {
    "other weights": [newer, "download-failed", /m\.gguf does not have the SHA-256/],
    "a byte more": [Buffer.concat([older, Buffer.alloc(1)]), "download-failed", /bytes that the hub lists/],
    "a byte less": [older.subarray(0, -1), "download-failed", /bytes that the hub lists/],
    "a web page": ["<!DOCTYPE html>", "invalid-model", /m\.gguf is an HTML page/],
  };
  for (const [name, [wrong, code, message]] of Object.entries(cases)) {
    await t.test(name, async (t) => {
      const cache = await cacheFor(t);
      let wrongAnswers = Infinity;
      const intercept = ({ url }, response) => url.endsWith(".gguf") && wrongAnswers-- > 0 && response.end(wrong);
      const hubUrl = await mockHub(t, { "m.gguf": older }, { intercept });
      await assert.rejects(bytesOf("hf:owner/repo/m.gguf", { hubUrl }), { code, message });
      assert.deepEqual(await readdir(cache), []);
      wrongAnswers = code === "download-failed" ? 1 : 0;
      assert.ok(older.equals(await bytesOf("hf:owner/repo", { hubUrl, cache: false })));
    });
  }
});

test("a checkpoint's shards are kept for the next load, also where its JSON files are compressed", async (t) => {
  await cacheFor(t);
  hurry(t);
  const files = checkpointOf(tinyModel(), { shards: 2 });
  const [first, second] = Object.keys(files).filter((name) => name.endsWith(".safetensors"));
  let [broken, starts] = [second, []];
  const origin = await serveFor(t, (request, response) => {
    const name = request.url.slice(1);
    if (name === first && request.method === "GET") starts.push(rangeStart(request));
    if (name === broken || !files[name]) return response.writeHead(name === broken ? 500 : 404).end();
    if (!name.endsWith(".json")) return whole(files[name], etag(1))(request, response);
    whole(gzipSync(files[name]), { etag: 'W/"1"', "content-encoding": "gzip" }, false)(request, response);
  });
  await assert.rejects(bytesOf(`${origin}/`), { message: /500/ });
  [broken, starts] = [undefined, []];
  assert.ok((await bytesOf(`${origin}/`)).equals(Buffer.concat([files[first], files[second]])));
  assert.deepEqual(new Set(starts), new Set([files[first].length - 1]));
});
