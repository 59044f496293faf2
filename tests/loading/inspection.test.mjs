// `inspectModel`, against what a load of the same source then shows.

import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { test } from "node:test";
import { inspectModel, loadModel, modelCache } from "weft-llm";
import { assertWithinShare } from "../support/assertions.mjs";
import { capitals } from "../support/chat.mjs";
import { cacheFor, fileServer, HELD, largeGguf, progressTo } from "../support/downloads/cache.mjs";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { offline, siteFor } from "../support/downloads/mock-site.mjs";
import { loadWatched } from "../support/heap.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { tinyFile, tinyModel } from "../support/models/tiny-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { loadFor } from "../support/scoped.mjs";

const sizeOf = (files) => Object.values(files).reduce((total, content) => total + Buffer.byteLength(content), 0);
const downloadOf = async (...args) => inspectModel(...args).then(({ bytes, totalBytes }) => ({ bytes, totalBytes }));

test("it gives the info of a load, and the download of the cache, which it leaves empty", async (t) => {
  const seer = ggufPair("gemma3");
  for (const [files, options] of [
    [{ "m-Q8_0.gguf": writeGguf(tinyModel({ type: "Q8_0" })) }],
    [checkpointOf(tinyModel(), { shards: 2 }), { quantize: "q4_0" }],
    [seer, { images: true }],
  ]) {
    const [cache, hubUrl, totalBytes] = [await cacheFor(t), await mockHub(t, files), sizeOf(files)];
    const before = await inspectModel("hf:owner/repo", { hubUrl, ...options });
    assert.deepEqual([before.bytes, before.totalBytes, await readdir(cache)], [0, totalBytes, []]);
    assert.deepEqual(before.info, (await loadFor(t, "hf:owner/repo", { hubUrl, ...options })).info);
    assert.deepEqual(await inspectModel("hf:owner/repo", { hubUrl, ...options }), { ...before, bytes: totalBytes });
    assert.deepEqual(await modelCache.list(), [{ source: "hf:owner/repo", bytes: totalBytes, totalBytes }]);
  }
});

test("it reads no weights, and counts those that a cancelled download has left", async (t) => {
  await cacheFor(t);
  // The server never sends more than this.
  const server = await fileServer(t, largeGguf(), { holdAt: HELD });
  assert.deepEqual(await downloadOf(server.url), { bytes: 0, totalBytes: server.body.length });
  await server.closed;

  const [stopper, onProgress] = [new AbortController(), progressTo(HELD - (1 << 20))];
  onProgress.reached.then(() => stopper.abort());
  await assert.rejects(loadModel(server.url, { signal: stopper.signal, onProgress }), { name: "AbortError" });
  const [{ bytes, totalBytes }] = await modelCache.list();
  assert.ok(bytes > 0);
  assert.deepEqual(await downloadOf(server.url), { bytes, totalBytes });
  server.headers.etag = '"second"';
  assert.deepEqual(await downloadOf(server.url), { bytes: 0, totalBytes });
});

test("it answers for a source's new version, and offline for the stored one", async (t) => {
  await cacheFor(t);
  const site = await siteFor(t, { "m.gguf": writeGguf(tinyModel({ layers: 2 })) });
  const layersOf = async () =>
    inspectModel(`${site.url}m.gguf`).then(({ info, bytes }) => [info.layerCount, bytes > 0]);
  await modelCache.download(`${site.url}m.gguf`);
  site.files["m.gguf"] = writeGguf(tinyModel({ layers: 3 }));
  assert.deepEqual(await layersOf(), [3, false]);
  site.intercept = offline;
  assert.deepEqual(await layersOf(), [2, true]);
});

test("its memory is what the heap holds once the context is full", async (t) => {
  const wide = { width: 256, layers: 4, keyHeads: 4, trainedContext: 4096 };
  for (const [source, options] of [
    [tinyFile({ ...wide, type: "Q4_K" }), { context: { contextSize: 1024 } }],
    [tinyFile({ ...wide, type: "F16" }), { context: { contextSize: 1024, kvType: "q8" } }],
  ]) {
    const { weightBytes, memoryBytes } = await inspectModel(source, options);
    const [small, { model, liveBytes }] = [
      await loadWatched(t, tinyFile({ type: "Q4_0" })),
      await loadWatched(t, source, options),
    ];
    assertWithinShare((await liveBytes()) - (await small.liveBytes()), weightBytes, 0.1);
    // Each 256 tokens take a page. The first prompt also brings the buffers of a pass, which the figure leaves out.
    await model.completions.create({ prompt: capitals(250), max_tokens: 1 });
    const begun = await liveBytes();
    await model.completions.create({ prompt: capitals(1020), max_tokens: 1 });
    assertWithinShare((await liveBytes()) - begun, 0.75 * (memoryBytes - weightBytes), 0.1);
  }
});

test("a draft and an image encoder count, and so do recurrent states", async () => {
  const [text, projector] = Object.entries(ggufPair("gemma3"))
    .map(([name, bytes]) => new File([bytes], name))
    .sort((a, b) => /mmproj/.test(a.name) - /mmproj/.test(b.name));
  const [alone, seeing, drafted] = await Promise.all(
    [{}, { images: projector }, { draft: text }].map((options) => inspectModel(text, options)),
  );
  assert.deepEqual([seeing.info.inputs, seeing.bytes], [["text", "image"], text.size + projector.size]);
  assert.ok(seeing.weightBytes > alone.weightBytes + projector.size / 4);
  assert.deepEqual([drafted.memoryBytes, drafted.totalBytes], [2 * alone.memoryBytes, 2 * text.size]);
  const [few, many] = await Promise.all(
    [4, 64].map((sequences) => inspectModel(familyFile("qwen35"), { context: { sequences } })),
  );
  assert.ok(many.memoryBytes > few.memoryBytes);
});

test("it refuses what a load would, in the same words", async () => {
  const whole = tinyFile();
  for (const [source, options] of [
    [tinyFile({ metadata: { "general.architecture": "mamba" } })],
    [new File([whole.slice(0, -100)], "cut.gguf")],
    [new File(["<!doctype html>"], "page.gguf")],
    [whole, { draft: tinyFile({ vocabSize: 400 }) }],
    [whole, { images: true }],
    [whole, { quantize: "q5" }],
    [whole, { signal: AbortSignal.abort() }],
  ]) {
    const { name, code, message } = await loadModel(source, options).catch((error) => error);
    await assert.rejects(inspectModel(source, options), { name, code, message });
  }
});
