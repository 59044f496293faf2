// WebGPU in Node, through Dawn on a software driver. `./build.sh test-slow` installs both.

import assert from "node:assert/strict";
import { cp, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { folderFor } from "./scoped.mjs";

const { DAWN, LAVAPIPE } = process.env;
assert.ok(DAWN && LAVAPIPE, "these tests need $DAWN and $LAVAPIPE");

/** Optimising a shader takes lavapipe longer than running it does here. */
export const ON_LAVAPIPE = { VK_DRIVER_FILES: LAVAPIPE, GALLIVM_PERF: "nopt" };

/** Dawn, posing as hardware. During the race, time crawls just after the GPU was used, and flies while the CPU works. */
const FAST_DAWN = `
  import { parentPort } from "node:worker_threads";
  import { create as createReal, globals } from ${JSON.stringify(join(DAWN, "index.js"))};
  export { globals };
  export function create(options) {
    const gpu = createReal(options);
    async function requestAdapter() {
      const adapter = await gpu.requestAdapter();
      return { limits: adapter.limits, features: adapter.features, requestDevice: (asked) => adapter.requestDevice(asked) };
    }
    return { requestAdapter };
  }
  let [time, readingsSinceGpu] = [0, 0];
  const { writeBuffer } = globals.GPUQueue.prototype;
  globals.GPUQueue.prototype.writeBuffer = function (...args) {
    readingsSinceGpu = 0;
    writeBuffer.apply(this, args);
  };
  parentPort.on("message", ({ method }) => {
    if (method === "raceGpu") performance.now = () => (time += readingsSinceGpu++ < 3 ? 2 : 100);
    else if (method) delete performance.now;
  });`;

/** A copy of the package's files, beside which npm's webgpu is installed. It serves as an `assetsUrl`. */
export async function packageWithDawn(t, { posesAsFast } = {}) {
  const folder = await folderFor(t, { "package.json": '{ "type": "module" }' });
  await cp(new URL("../../pkg/dist", import.meta.url), folder, { recursive: true });
  await mkdir(join(folder, "node_modules"));
  const installed = join(folder, "node_modules/webgpu");
  if (posesAsFast) {
    await mkdir(installed);
    await writeFile(join(installed, "package.json"), '{ "type": "module", "main": "index.js" }');
    await writeFile(join(installed, "index.js"), FAST_DAWN);
  } else {
    await symlink(DAWN, installed);
  }
  return folder;
}
