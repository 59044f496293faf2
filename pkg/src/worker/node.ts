// The worker's entry point in Node.

import { parentPort } from "node:worker_threads";
import { type Dawn, enterDawn } from "./dawn.js";
import { findBuiltInGpu, setGpuFinder } from "./gpu.js";
import { serve } from "./serve.js";

/** The package is optional, so no bundler may look for it. */
const DAWN = "webgpu";

setGpuFinder(async () => {
  if (globalThis.navigator?.gpu) return findBuiltInGpu();
  const load = () => import(/* webpackIgnore: true */ /* @vite-ignore */ DAWN) as Promise<Dawn>;
  const dawn = await enterDawn(load).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ERR_MODULE_NOT_FOUND") throw new Error(`there is no WebGPU here without npm's ${DAWN}`);
    throw new Error(`npm's ${DAWN} did not load`, { cause: error });
  });
  return { gpu: dawn.create([]) };
});

const port = parentPort!;
// The worker yields by setImmediate. Node drains a busy MessageChannel before other ports, which would hide an abort.
port.on(
  "message",
  serve((reply, transfer) => port.postMessage(reply, transfer), setImmediate),
);
