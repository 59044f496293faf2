// Loads that overlap with each other, and with changes to the store.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { readdir, utimes } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { modelCache } from "weft-llm";
import {
  cacheFor,
  fileServer,
  HELD,
  largeGguf,
  LEAST_STORED,
  progressTo,
  rowsOf,
} from "../support/downloads/cache.mjs";
import { hurry } from "../support/downloads/clock.mjs";
import { mockHub, serveFor } from "../support/downloads/mock-hub.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

const gguf = largeGguf();
const stored = (source) => [{ source, bytes: gguf.length, totalBytes: gguf.length }];

/** Starts a load, and resolves when it has heard that `bytes` are done. */
async function loadTo(bytes, t, { url }, options) {
  const onProgress = progressTo(bytes);
  const rows = rowsOf(t, url, { ...options, onProgress });
  await Promise.race([onProgress.reached, rows]);
  return { rows };
}

async function downloadInChild(t, { url }) {
  const script = `import { modelCache } from "weft-llm"; await modelCache.download(process.argv[1]);`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script, url], { cwd: import.meta.dirname });
  t.after(() => child.kill("SIGKILL"));
  const exited = once(child, "exit");
  let bytes = 0;
  while (bytes < LEAST_STORED && child.exitCode === null)
    bytes = (await setTimeout(20).then(modelCache.list))[0]?.bytes ?? 0;
  return { child, exited, bytes };
}

test("with a model of several parts,", async (t) => {
  const expected = await rowsOf(t, new Blob([gguf]));
  const heldTest = (name, body) =>
    t.test(name, async (t) => body(t, await fileServer(t, gguf, { holdAt: HELD }), await cacheFor(t)));

  await heldTest("loads in two processes share one request", async (t, server) => {
    const { exited, bytes } = await downloadInChild(t, server);
    assert.deepEqual(await modelCache.list(), [{ source: server.url, bytes, totalBytes: gguf.length }]);
    const loads = [await loadTo(LEAST_STORED, t, server), await loadTo(LEAST_STORED, t, server)];
    server.release();
    for (const { rows } of loads) assert.deepEqual(await rows, expected);
    assert.deepEqual(await exited, [0, null]);
    assert.deepEqual(server.starts, [0]);
  });

  await heldTest("when loads abort, one that waited goes on from where they were", async (t, server) => {
    const controller = new AbortController();
    const { signal } = controller;
    const aborted = [await loadTo(HELD, t, server, { signal }), await loadTo(LEAST_STORED, t, server, { signal })];
    const last = await loadTo(LEAST_STORED, t, server);
    controller.abort();
    await Promise.all(aborted.map(({ rows }) => assert.rejects(rows, { name: "AbortError" })));
    server.release();
    assert.deepEqual(await last.rows, expected);
    assert.deepEqual(await modelCache.list(), stored(server.url));
    assert.deepEqual(server.starts, [0, HELD]);
  });

  await heldTest("a load outlives a delete, and a later download is stored", async (t, server, cache) => {
    const { rows } = await loadTo(HELD, t, server);
    await modelCache.delete(server.url);
    assert.deepEqual(await modelCache.list(), []);
    const downloading = modelCache.download(server.url);
    server.release();
    assert.deepEqual(await rows, expected);
    await downloading;
    assert.deepEqual(await modelCache.list(), stored(server.url));
    assert.equal((await readdir(cache)).length, 1);
  });

  await heldTest("a stored model that is deleted while it loads is downloaded again", async (t, server, cache) => {
    server.release();
    await modelCache.download(server.url);
    const [folder] = await readdir(cache);
    const onProgress = t.mock.fn();
    onProgress.mock.mockImplementationOnce(() => rmSync(join(cache, folder), { recursive: true }));
    assert.deepEqual(await rowsOf(t, server.url, { onProgress }), expected);
    assert.deepEqual(server.starts, [0, 0]);
  });

  await heldTest("the next load goes on from what a killed process left", async (t, server, cache) => {
    const { child, exited, bytes } = await downloadInChild(t, server);
    child.kill("SIGKILL");
    await exited;
    const lock = (await readdir(cache)).find((name) => name.endsWith(".lock"));
    await utimes(join(cache, lock), 0, new Date(Date.now() - 5000));
    server.release();
    assert.deepEqual(await rowsOf(t, server.url), expected);
    assert.deepEqual(server.starts, [0, bytes]);
    assert.deepEqual(await modelCache.list(), stored(server.url));
    assert.equal((await readdir(cache)).length, 1);
  });
});

test("a load does not wait for ever on a download that has come to a halt", async (t) => {
  await cacheFor(t);
  hurry(t);
  const small = writeGguf(tinyModel());
  let held;
  const url = `${await serveFor(t, (_, response) => (held ? response.end(small) : (held = response)))}/model.gguf`;
  const halted = modelCache.download(url);
  while (!held) await setTimeout(5);
  assert.deepEqual(await rowsOf(t, url), await rowsOf(t, new Blob([small])));
  held.end(small);
  await halted;
});

test("concurrent loads of a checkpoint fetch each file once, and outlive one that lacks the token", async (t) => {
  await cacheFor(t);
  const checkpoint = checkpointOf(tinyModel(), { shards: 2 });
  const requested = [];
  const others = [];
  const options = { headers: { authorization: "Bearer secret" } };
  const intercept = ({ url }) => {
    if (url.includes("/resolve/")) requested.push(url.split("/").at(-1));
    while (others.length < 2) others.push(rowsOf(t, "hf:owner/repo", { hubUrl, ...options }));
  };
  const hubUrl = await mockHub(t, checkpoint, { token: "secret", intercept });
  await assert.rejects(rowsOf(t, "hf:owner/repo", { hubUrl }), { message: /401/ });
  const expected = await rowsOf(t, asFiles(checkpoint));
  assert.deepEqual(await Promise.all(others), [expected, expected]);
  assert.deepEqual(requested.sort(), Object.keys(checkpoint).sort());
});
