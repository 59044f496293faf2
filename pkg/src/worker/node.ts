// The worker's entry point in Node.

import { parentPort } from "node:worker_threads";
import { findBuiltInGpu, setGpuFinder } from "./gpu.js";
import { serve } from "./serve.js";

/** The package is optional, so no bundler may look for it. */
const DAWN = "webgpu";

setGpuFinder(async () => {
  if (globalThis.navigator?.gpu) return findBuiltInGpu();
  const dawn = (await import(/* webpackIgnore: true */ /* @vite-ignore */ DAWN).catch(
    (error: NodeJS.ErrnoException) => {
      const isMissing = error.code === "ERR_MODULE_NOT_FOUND";
      throw new Error(isMissing ? `there is no WebGPU here without npm's ${DAWN}` : `npm's ${DAWN} did not load`, {
        cause: isMissing ? undefined : error,
      });
    },
  )) as { create(options: string[]): GPU };
  return { gpu: dawn.create([]) };
});

const port = parentPort!;
// The worker yields by setImmediate. Node drains a busy MessageChannel before other ports, which would hide an abort.
port.on(
  "message",
  serve((reply, transfer) => port.postMessage(reply, transfer), setImmediate),
);
