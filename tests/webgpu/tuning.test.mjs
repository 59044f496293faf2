// A device's profile: how it is chosen, and that it is measured once.

import assert from "node:assert/strict";
import { test } from "node:test";
import { build } from "esbuild";
import { openSite } from "../support/browser/gpu-site.mjs";
import { ROOT } from "../support/commands.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

const entryPoints = [`${ROOT}/pkg/src/engine/gpu-tuner.ts`];
const { outputFiles } = await build({ entryPoints, format: "esm", write: false });
const { defaultKernels, tune } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
const FEATURES = { subgroups: true, packedDot: true };

const site = await openSite();
// A model without weights has no kernels to compile.
const source = await site.publish({ ...tinyModel(), tensors: [] });

/** Tunes a GPU that takes `latency` for a round trip, and `cost(family, variant)` for a unit of work. */
async function tuned(cost, { latency = 1, features = FEATURES } = {}) {
  let kernels = defaultKernels(features);
  const time = async (family, all, size) => latency + (size / 1e4) * cost(family, all[family]);
  for await (kernels of tune(time, features));
  return kernels;
}

test("the tuner finds the fastest variant of each family, behind a slow round trip too", async () => {
  const fastest = {
    matMul: { threads: 256, tile: 32, subgroups: false, packedDot: true },
    matVec: { threads: 64, tile: 32, subgroups: false, packedDot: true },
    attention: { threads: 128, tile: 64, subgroups: true, packedDot: false },
  };
  const cost = (family, variant) =>
    1.2 ** Object.keys(variant).filter((key) => variant[key] !== fastest[family][key]).length;
  for (const latency of [0, 20]) assert.deepEqual(await tuned(cost, { latency }), fastest);
});

test("it keeps a default against noise, leaves one that is refused, and tries no feature that is missing", async () => {
  assert.deepEqual(await tuned((_, { packedDot }) => (packedDot ? 0.98 : 1)), defaultKernels(FEATURES));
  const usesAny = (kernels) => Object.values(kernels).some(({ subgroups, packedDot }) => subgroups || packedDot);
  assert.ok(!usesAny(await tuned((_, { subgroups }) => (subgroups ? Infinity : 1))));
  assert.ok(
    !usesAny(await tuned((_, { subgroups, packedDot }) => (subgroups || packedDot ? 0.1 : 1), { features: {} })),
  );
});

/** Runs in the page. */
async function reportOf({ loadModel, source, cache }) {
  const model = await loadModel(source, { backend: "webgpu", cache });
  await model.dispose();
  return model.runtime.gpu;
}

/** Runs in the page: replaces a text in the stored profile. */
async function editProfile({ edit }) {
  const models = await (await navigator.storage.getDirectory()).getDirectoryHandle("weft-models");
  const [file] = await Array.fromAsync((await models.getDirectoryHandle("gpu-profiles")).values());
  const [text, writer] = [await (await file.getFile()).text(), await file.createWritable()];
  await writer.write(text.replace(...edit));
  await writer.close();
  return text;
}

test("a profile is measured once for an adapter, a browser and a release, and each time without storage", async (t) => {
  const page = await site.page(t, { hardware: "acme", prefers: "packedDot" });
  const load = (cache = true) => page.run(reportOf, { source, cache });
  const [first, second] = [await load(), await load()];
  assert.deepEqual([first.tuning, second.tuning, (await load(false)).tuning], ["measured", "stored", "measured"]);
  assert.deepEqual(second.kernels, first.kernels);
  assert.deepEqual([first.kernels.matMul.packedDot, first.kernels.matVec.packedDot], [true, true]);

  // Another browser's, another release's, and two that are damaged.
  for (const edit of [
    ["Chrome/", "Chrome/1"],
    [/\d+\.\d+\.\d+/, "0.0.1"],
    ['"tile":16', '"tile":17'],
    ["{", ""],
  ]) {
    await page.run(editProfile, { edit });
    assert.equal((await load()).tuning, "measured", String(edit));
  }
  assert.deepEqual(await page.run(({ modelCache }) => modelCache.list().then(({ length }) => length)), 1);
});

test("if compiling takes all the time, nothing is stored", async (t) => {
  const pose = { hardware: "other", hasRealClock: true, compileMs: 1500 };
  const page = await site.page(t, pose);
  const load = async () => (await page.run(reportOf, { source, cache: true })).tuning;
  assert.deepEqual([await load(), await load()], ["skipped", "skipped"]);
});
