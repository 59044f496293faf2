// Loads that overlap with each other, and with changes to the store.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir, rm } from "node:fs/promises";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { modelCache } from "weft-llm";
import { loadFor } from "../support/scoped.mjs";
import { tinyModel } from "../support/tiny-model.mjs";
import { cacheFor, fileServer, largeGguf, progressTo, rowsOf } from "./cache-support.mjs";
import { asFiles, checkpointOf } from "./checkpoint.mjs";
import { mockHub } from "./mock-hub.mjs";

const gguf = largeGguf();
/** By here, the first part has left memory. */
const HELD = 20 << 20;
const stored = (source) => [{ source, bytes: gguf.length, totalBytes: gguf.length }];

/** Starts a load, and resolves when it has come to where the server holds the rest back. */
async function heldLoad(t, { url }, options) {
  const onProgress = progressTo(HELD - (1 << 20));
  const rows = rowsOf(t, url, { ...options, onProgress });
  await Promise.race([onProgress.reached, rows]);
  return { rows };
}

test("with a model of several parts,", async (t) => {
  const expected = await rowsOf(t, new Blob([gguf]));
  const heldTest = (name, body) =>
    t.test(name, async (t) => body(t, await fileServer(t, gguf, { holdAt: HELD }), await cacheFor(t)));

  await heldTest("late loads share the first one's download, and outlive its abort", async (t, server) => {
    const controller = new AbortController();
    const first = await heldLoad(t, server, { signal: controller.signal });
    const [{ bytes, totalBytes }] = await modelCache.list();
    assert.ok(bytes > 0 && bytes < HELD && totalBytes === gguf.length);

    const downloading = modelCache.download(server.url);
    const second = await heldLoad(t, server);
    controller.abort();
    await assert.rejects(first.rows, { name: "AbortError" });
    server.release();
    await downloading;
    assert.deepEqual(await second.rows, expected);
    assert.deepEqual(await rowsOf(t, server.url), expected);
    assert.deepEqual(await modelCache.list(), stored(server.url));
    assert.equal(server.requests, 1);
  });

  await heldTest("the last abort ends the download and removes it", async (t, server, cache) => {
    const controller = new AbortController();
    const { signal } = controller;
    const jobs = [modelCache.download(server.url, { signal }), (await heldLoad(t, server, { signal })).rows];
    controller.abort();
    await Promise.all(jobs.map((job) => assert.rejects(job, { name: "AbortError" })));
    await server.closed;
    assert.deepEqual(await readdir(cache), []);
  });

  await heldTest("a load outlives a delete, and a later download is stored", async (t, server, cache) => {
    const { rows } = await heldLoad(t, server);
    await modelCache.delete(server.url);
    assert.deepEqual(await readdir(cache), []);
    const downloading = modelCache.download(server.url);
    server.release();
    assert.deepEqual(await rows, expected);
    await downloading;
    assert.deepEqual(await modelCache.list(), stored(server.url));
  });

  await heldTest(
    "when the store loses parts, a late load fetches the same file for itself",
    async (t, server, cache) => {
      const first = await heldLoad(t, server);
      for (const folder of await readdir(cache)) await rm(`${cache}/${folder}/0.0`);
      server.etag = '"second"';
      await assert.rejects(loadFor(t, server.url), { code: "download-failed", message: /changed while/ });
      server.etag = '"first"';
      const second = await heldLoad(t, server);
      server.release();
      assert.deepEqual(await Promise.all([first.rows, second.rows]), [expected, expected]);
      assert.ok((await modelCache.list()).every(({ bytes, totalBytes }) => bytes < totalBytes));
    },
  );

  await heldTest("what a killed process left is partial, and the next load replaces it", async (t, server, cache) => {
    const script = `import { modelCache } from "weft-llm"; await modelCache.download(process.argv[1]);`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", script, server.url], {
      cwd: import.meta.dirname,
    });
    while (!(await modelCache.list())[0]?.bytes && child.exitCode === null) await setTimeout(20);
    child.kill("SIGKILL");
    await once(child, "exit");
    const [{ bytes, totalBytes }] = await modelCache.list();
    assert.ok(bytes < totalBytes);

    server.release();
    assert.deepEqual(await rowsOf(t, server.url), expected);
    assert.deepEqual(await modelCache.list(), stored(server.url));
    assert.equal((await readdir(cache)).length, 1);
  });
});

test("concurrent loads of a checkpoint share its files, and one without the token fails alone", async (t) => {
  await cacheFor(t);
  const checkpoint = checkpointOf(tinyModel());
  const requested = [];
  const intercept = ({ url }) => void (url.includes("/resolve/") && requested.push(url.split("/").at(-1)));
  const hubUrl = await mockHub(t, checkpoint, { token: "secret", intercept });
  const options = { hubUrl, headers: { authorization: "Bearer secret" } };
  const [, ...rows] = await Promise.all([
    assert.rejects(loadFor(t, "hf:owner/repo", { hubUrl }), { message: /401/ }),
    ...[1, 2].map(() => rowsOf(t, "hf:owner/repo", options)),
  ]);
  const expected = await rowsOf(t, asFiles(checkpoint));
  assert.deepEqual(rows, [expected, expected]);
  assert.deepEqual(requested.sort(), Object.keys(checkpoint).sort());
});
