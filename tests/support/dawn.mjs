// WebGPU in Node, through Dawn on a software driver. `./build.sh test-slow` installs both.

import assert from "node:assert/strict";
import { cp, mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { folderFor } from "./scoped.mjs";

const { DAWN, LAVAPIPE } = process.env;
assert.ok(DAWN && LAVAPIPE, "these tests need $DAWN and $LAVAPIPE");

/** Lavapipe takes minutes to compile every variant and every family, so it gets only some unless $WHOLE is set. */
export const IS_WHOLE = Boolean(process.env.WHOLE);

/** Optimising a shader takes lavapipe longer than running it does here. */
export const ON_LAVAPIPE = { VK_DRIVER_FILES: LAVAPIPE, GALLIVM_PERF: "nopt" };

/** A copy of the package's files, beside which npm's webgpu is installed. It serves as an `assetsUrl`. */
export async function packageWithDawn(t) {
  const folder = await folderFor(t, { "package.json": '{ "type": "module" }' });
  await cp(new URL("../../pkg/dist", import.meta.url), folder, { recursive: true });
  await mkdir(join(folder, "node_modules"));
  await symlink(DAWN, join(folder, "node_modules/webgpu"));
  return folder;
}
