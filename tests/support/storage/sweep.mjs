// Makes each storage operation of a call go wrong in turn, and checks that nothing is lost.

import assert from "node:assert/strict";
import { siteFor } from "../downloads/mock-site.mjs";
import { writeGguf } from "../models/gguf.mjs";
import { tinyModel } from "../models/tiny-model.mjs";

const [BYSTANDER, OLD, NEW] = [1, 2, 3].map((seed) =>
  writeGguf(tinyModel({ seed, type: "F16", layers: 1, width: 16, heads: 2, keyHeads: 1 })),
);

/** Before each, the store has "bystander.gguf" and the old "m.gguf". The site has `files` during the call. */
export const SCENES = {
  "a download": { call: "download", name: "new.gguf", files: { "new.gguf": NEW } },
  "a download of a new version": { call: "download", name: "m.gguf", files: { "m.gguf": NEW } },
  "a cached load, with the model gone from its site": { call: "load", name: "m.gguf", files: {} },
  "a list": { call: "list", name: "", files: {} },
  "a delete": { call: "delete", name: "m.gguf", files: {} },
};

const sizesOf = (files) =>
  Object.entries(files)
    .filter(([path]) => !path.endsWith("model.json"))
    .map(([, content]) => content.length)
    .sort();

/**
 * `store` has `read()` and `write(files)`, for all its files as texts by "folder/name", and `call(name, url, plan)`, which
 * resolves as `Saboteur.during` does. `plan` says how operations go wrong.
 */
export async function sweep(t, store, plan, scenes = SCENES, stride = 1) {
  const site = await siteFor(t, { "bystander.gguf": BYSTANDER, "m.gguf": OLD, "new.gguf": NEW });
  async function succeed(call, name = "") {
    const { result, error } = await store.call(call, site.url + name, {});
    assert.deepEqual(error, undefined);
    return result;
  }
  const newRow = await succeed("load", "new.gguf");
  await store.write({});
  await succeed("download", "bystander.gguf");
  const bystander = await store.read();
  const oldRow = await succeed("load", "m.gguf");
  const before = await store.read();

  async function assertNothingLost(call) {
    const now = await store.read();
    const has = (files) => Object.entries(files).every(([path, content]) => now[path] === content);
    assert.ok(has(bystander), "another model was touched");
    if (has(before) || call === "delete") return;
    // Only a download may change the model, and either version must then load without its site.
    assert.equal(call, "download");
    site.files = {};
    const row = await succeed("load", "m.gguf");
    assert.deepEqual(row, row[0] === newRow[0] ? newRow : oldRow);
  }

  for (const [scene, { call, name, files }] of Object.entries(scenes)) {
    async function run(plan) {
      await store.write(before);
      site.files = files;
      return store.call(call, site.url + name, plan);
    }
    await t.test(scene, async (t) => {
      const right = await run({});
      const [listed, sizes] = [await succeed("list"), sizesOf(await store.read())];
      let failures = 0;
      for (let at = 0; at < right.operations; at += stride) {
        try {
          const { result, error, killed } = await run({ ...plan, at });
          failures += Number(Boolean(error || killed));
          if (error) assert.equal(error.name, "WeftError", error.message);
          else if (!killed) assert.deepEqual([result, await succeed("list")], [right.result, listed]);
          await assertNothingLost(call);

          site.files = files;
          assert.deepEqual(await succeed(call, name), right.result);
          assert.deepEqual([await succeed("list"), sizesOf(await store.read())], [listed, sizes]);
        } catch (cause) {
          throw new Error(`after operation ${at} of ${right.operations} went wrong`, { cause });
        }
      }
      t.diagnostic(`${right.operations} operations, of which ${failures} ended the call`);
      // A load tries again, so a single failure need not end it.
      assert.ok(right.operations > 3 && (failures > 0 || (call === "load" && !plan.lasts && !plan.kill)));
    });
  }
}
