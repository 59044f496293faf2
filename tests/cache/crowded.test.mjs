// The cache with hundreds of models, and in a process that may open few files.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { modelCache } from "weft-llm";
import { cacheFor, everythingIn } from "../support/downloads/cache.mjs";
import { siteFor } from "../support/downloads/mock-site.mjs";
import { bytesOf } from "../support/downloads/reading.mjs";
import { gguf } from "../support/downloads/sample-models.mjs";
import { times } from "../support/numbers.mjs";
import { saboteur } from "../support/storage/disk-faults.mjs";

/** Resolves to what `code` prints, in a process that may have 256 files open. */
async function withFewFiles(code) {
  const script = `import { loadModel, modelCache } from "weft-llm"; import fs from "node:fs"; ${code}`;
  const command = ["-c", 'ulimit -n 256 && exec "$@"', "sh", process.execPath, "--input-type=module", "-e", script];
  return (await promisify(execFile)("sh", command, { cwd: import.meta.dirname })).stdout.trim();
}

test("300 models are all listed with 256 open files, and a delete does no more than beside one model", async (t) => {
  await cacheFor(t);
  const names = times(300, (index) => `${index}.gguf`);
  const site = await siteFor(t, Object.fromEntries(names.map((name) => [name, name])));
  const operationsOfDelete = async (name) =>
    (await saboteur.during({}, () => modelCache.delete(site.url + name))).operations;
  await bytesOf(site.url + names[0]);
  const alone = await operationsOfDelete(names[0]);

  // Each load first looks through the store, which is quickest while that is empty.
  await Promise.all(names.map((name) => bytesOf(site.url + name)));
  assert.equal(await withFewFiles("console.log((await modelCache.list()).length)"), "300");
  assert.equal(await operationsOfDelete(names[0]), alone);
  assert.equal((await modelCache.list()).length, 299);
});

test("a load that runs out of file descriptors leaves the stored model as it is", async (t) => {
  const [cache, site] = [await cacheFor(t), await siteFor(t, { "m.gguf": gguf })];
  const url = `${site.url}m.gguf`;
  await modelCache.download(url);
  const stored = await everythingIn(cache);
  site.files = {};
  // The descriptors run out once the worker has started, and come back when the load has ended.
  const outcomes = await withFewFiles(`
    const held = [];
    function takeAll() { try { for (;;) held.push(fs.openSync("/dev/null")); } catch {} }
    const { open } = fs.promises;
    const started = new Promise((resolve) => process.once("worker", (worker) => worker.once("message", resolve)));
    fs.promises.open = async (...args) => (await started, takeAll(), open(...args));
    (await import("node:module")).syncBuiltinESMExports();
    const outcome = () => loadModel("${url}", { threads: 1 }).then(() => "loaded", ({ message }) => message);
    const first = await outcome();
    held.forEach((descriptor) => fs.closeSync(descriptor));
    fs.promises.open = open;
    (await import("node:module")).syncBuiltinESMExports();
    console.log(first + "; " + await outcome());`);
  assert.match(outcomes, /^cannot read the stored .*EMFILE.*; loaded$/);
  assert.equal(await everythingIn(cache), stored);
});
