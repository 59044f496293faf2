// Runs the package's tuner on this thread, with no limit on its time, and keeps each measurement.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { defaultKernels, tune } from "../../pkg/src/engine/gpu-tuner.ts";
import { setScheduler } from "../../pkg/src/worker/call.ts";
import { gpuMethods, setGpuFinder } from "../../pkg/src/worker/gpu.ts";
import { instanceMethods } from "../../pkg/src/worker/instance.ts";
import { FOLDER } from "./dawn.mjs";

/** Resolves to the kernels that won, and `{ family, variant, size, ms }` for each measurement. */
export async function runTuner(found) {
  const call = { aborted: false };
  setScheduler(setImmediate);
  setGpuFinder(async () => found);
  instanceMethods.start(call, new WebAssembly.Module(readFileSync(join(FOLDER, "weft-simd128.wasm"))), 1);
  const [facts, trials] = [await gpuMethods.takeGpu(call, true), []];
  async function time(family, kernels, size) {
    const ms = await gpuMethods.timeKernels(call, family, kernels, size).catch(() => Infinity);
    if (size > 0) trials.push({ family, variant: kernels[family], size, ms });
    return ms;
  }
  let kernels = defaultKernels(facts);
  for await (kernels of tune(time, facts));
  gpuMethods.releaseGpu();
  return { kernels, trials };
}
