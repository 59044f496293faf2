// What the cache keeps, and what it refuses to keep.

import assert from "node:assert/strict";
import { mkdir, readdir, rm, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { modelCache } from "weft-llm";
import { cacheFor, everythingIn, fileServer, rowsOf, storedFiles } from "../support/downloads/cache.mjs";
import { hurry } from "../support/downloads/clock.mjs";
import { mockHub, serveFor } from "../support/downloads/mock-hub.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const gguf = writeGguf(tinyModel());
const checkpoint = checkpointOf(tinyModel(), { shards: 2 });
const named = (name) => writeGguf(tinyModel({ metadata: { "general.name": name } }));
const whole = (source, bytes) => ({ source, bytes, totalBytes: bytes });

test("once stored, a model loads offline and without its token, from", async (t) => {
  const cache = await cacheFor(t);
  let online;
  const intercept = (_, response) => !online && response.destroy();
  const hubUrl = await mockHub(t, { ...checkpoint, "m-Q8_0.gguf": gguf }, { token: "secret", intercept });
  const [fromGguf, fromCheckpoint] = [await rowsOf(t, new Blob([gguf])), await rowsOf(t, asFiles(checkpoint))];
  const sources = [
    ["hf:owner/repo", fromCheckpoint, modelCache.download],
    ["hf:owner/repo:Q8_0", fromGguf, (...args) => loadFor(t, ...args)],
    [`${hubUrl}/owner/repo/resolve/main/`, fromCheckpoint, (...args) => loadFor(t, ...args)],
    [`${hubUrl}/owner/repo/resolve/main/m-Q8_0.gguf?v=1`, fromGguf, modelCache.download],
  ];
  for (const [source, rows, store] of sources) {
    await t.test(source.replace(hubUrl, "a URL, "), async (t) => {
      online = true;
      await store(source, { hubUrl, headers: { authorization: "Bearer secret" } });
      online = false;
      const stages = new Set();
      assert.deepEqual(await rowsOf(t, source, { hubUrl, onProgress: ({ stage }) => stages.add(stage) }), rows);
      assert.deepEqual([...stages], ["load"]);
      await modelCache.download(source, { hubUrl });
    });
  }

  const checkpointBytes = Object.values(checkpoint).reduce((total, file) => total + Buffer.byteLength(file), 0);
  const sizes = [checkpointBytes, gguf.length, checkpointBytes, gguf.length];
  assert.deepEqual(
    await modelCache.list(),
    sources.map(([source], index) => whole(source, sizes[index])),
  );
  assert.doesNotMatch(await everythingIn(cache), /secret/);
});

test("cache: false neither reads nor writes the cache, and a deleted model leaves nothing", async (t) => {
  const cache = await cacheFor(t);
  const server = await fileServer(t, named("old"));
  const name = async (options) => (await loadFor(t, server.url, options)).info.name;
  await name({ cache: false });
  assert.deepEqual(await readdir(cache), []);

  await name();
  // The file's ETag stays the same, so the cache cannot know of the change.
  server.body = named("new");
  assert.deepEqual([await name({ cache: false }), await name()], ["new", "old"]);
  await modelCache.delete(new URL(server.url));
  await modelCache.delete(server.url);
  assert.deepEqual(await readdir(cache), []);
  assert.equal(await name(), "new");
});

test("one name on two hubs is two models", async (t) => {
  await cacheFor(t);
  const hubs = { a: await mockHub(t, { "m.gguf": named("a") }), b: await mockHub(t, { "m.gguf": named("b") }) };
  for (const name of ["a", "b", "a"]) {
    assert.equal((await loadFor(t, "hf:owner/repo", { hubUrl: hubs[name] })).info.name, name);
  }
  assert.equal((await modelCache.list()).length, 2);
  await modelCache.delete("hf:owner/repo");
  assert.deepEqual(await modelCache.list(), []);
});

test("neither a load nor a download leaves anything of", async (t) => {
  const cache = await cacheFor(t);
  hurry(t);
  const mamba = writeGguf(tinyModel({ width: 256, metadata: { "general.architecture": "mamba" } }));
  const half = gguf.subarray(0, gguf.length / 2);
  const answers = {
    "a cut file that has no validators": [
      "download-failed",
      (response) => response.write(half, () => response.destroy()),
    ],
    "a body that ends early": ["invalid-model", (response) => response.end(half)],
    "a web page": ["invalid-model", (response) => response.end("<!doctype html>")],
    "a model that cannot run, whose weights never come": [
      "unsupported",
      (response) => response.setHeader("etag", '"1"').write(mamba.subarray(0, 1 << 20)),
    ],
  };
  for (const [name, [code, answer]] of Object.entries(answers)) {
    await t.test(name, async (t) => {
      const url = `${await serveFor(t, (_, response) => answer(response))}/model.gguf`;
      await assert.rejects(loadFor(t, url), { code });
      await assert.rejects(modelCache.download(url), { code });
      assert.deepEqual(await readdir(cache), []);
    });
  }
});

test("a stored model is downloaded again after", async (t) => {
  const rows = await rowsOf(t, new Blob([gguf]));
  const damages = {
    "its part is cut": ([part]) => truncate(part, 1000),
    "its part is lost": ([part]) => rm(part),
    "its record is cut": ([, record]) => truncate(record, 20),
    "its header went bad": ([part]) => writeFile(part, new Uint8Array(gguf.length)),
  };
  for (const [name, damage] of Object.entries(damages)) {
    await t.test(name, async (t) => {
      const cache = await cacheFor(t);
      const { url } = await fileServer(t, gguf);
      await modelCache.download(url);
      await damage(await storedFiles(cache));
      assert.deepEqual(await rowsOf(t, url), rows);
      assert.deepEqual(await modelCache.list(), [whole(url, gguf.length)]);
      assert.equal((await readdir(cache)).length, 1);
    });
  }
});

test("a record that can never be read fails a list by its folder's name, and its model can be deleted", async (t) => {
  const [cache, { url }] = [await cacheFor(t), await fileServer(t, gguf)];
  await modelCache.download(url);
  const [[folder], [, record]] = [await readdir(cache), await storedFiles(cache)];
  await rm(record);
  await mkdir(record);
  await assert.rejects(modelCache.list(), { code: "invalid-state", message: new RegExp(`${folder}.*EISDIR`) });
  await modelCache.delete(url);
  assert.deepEqual([await modelCache.list(), await readdir(cache)], [[], []]);
});

test("where nothing can be stored, a load goes on and a download says why", async (t) => {
  process.env.WEFT_MODEL_CACHE = join(await folderFor(t, { file: "" }), "file");
  const server = await fileServer(t, gguf);
  assert.equal((await loadFor(t, server.url)).info.name, "tiny");
  await assert.rejects(modelCache.download(server.url), { code: "unsupported", message: /nowhere to store/ });
  await modelCache.delete(server.url);
  assert.deepEqual(await modelCache.list(), []);
  assert.equal(server.starts.length, 1);
});

test("only what is downloaded can be stored or deleted", async () => {
  for (const source of [import.meta.filename, "none.gguf", new Blob([gguf]), "", undefined]) {
    for (const call of [modelCache.download, modelCache.delete]) {
      await assert.rejects(call(source), { code: "invalid-argument", message: /"hf:" name or an http/ });
    }
  }
  await assert.rejects(modelCache.download("hf:a/b", { threads: 1 }), { message: /no option "threads"/ });
});
