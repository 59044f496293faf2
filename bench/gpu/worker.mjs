// A model's worker, as the package has it in Node, but with the folder's Dawn and shaders. It can also time the kernels
// of a decode: the main thread says "record", decodes, and says "time".

import { parentPort } from "node:worker_threads";
import { enterDawn } from "../../pkg/src/worker/dawn.ts";
import { GpuDevice } from "../../pkg/src/worker/gpu-device.ts";
import { setGpuFinder } from "../../pkg/src/worker/gpu.ts";
import { serve } from "../../pkg/src/worker/serve.ts";
import { loadDawn, openGpu } from "./dawn.mjs";
import { timePasses } from "./timestamps.mjs";

let [device, recorded] = [];

setGpuFinder(async () => {
  const found = openGpu(await enterDawn(loadDawn));
  const requestAdapter = found.gpu.requestAdapter.bind(found.gpu);
  async function withTimestamps(options) {
    const adapter = await requestAdapter(options);
    const requestDevice = async (asked) =>
      (device = await adapter.requestDevice({
        ...asked,
        requiredFeatures: [...asked.requiredFeatures, "timestamp-query"],
      }));
    return { info: adapter.info, limits: adapter.limits, features: adapter.features, requestDevice };
  }
  return { ...found, gpu: { requestAdapter: withTimestamps, wgslLanguageFeatures: found.gpu.wgslLanguageFeatures } };
});

const { bind, dispatch } = GpuDevice.prototype;
GpuDevice.prototype.bind = function (pipeline, buffers, ...range) {
  const weights = buffers.filter(({ label }) => label === "the weights");
  return { ...bind.call(this, pipeline, buffers, ...range), bytes: weights.reduce((sum, { size }) => sum + size, 0) };
};
GpuDevice.prototype.dispatch = function (kernel, ...grid) {
  const pipeline = kernel.pipeline.compiled;
  // A table is bound whole, but only a row of it is read.
  recorded?.push({ ...kernel, pipeline, grid, bytes: pipeline.label === "embed" ? 0 : kernel.bytes });
  dispatch.call(this, kernel, ...grid);
};

/** Replays dispatches as they came, and then sorted by their kernel and the bytes of their matrices. */
async function replay(dispatches) {
  const { gpu, host } = await timePasses(device, [dispatches]);
  const byKernel = new Map();
  for (const dispatch of dispatches) {
    const key = dispatch.pipeline.label + dispatch.bytes;
    byKernel.set(key, [...(byKernel.get(key) ?? []), dispatch]);
  }
  const passes = [...byKernel.values()];
  const kernels = (await timePasses(device, passes)).gpu.map((seconds, index) => {
    const [{ pipeline, bytes }] = passes[index];
    return { name: pipeline.label, bytes, dispatches: passes[index].length, seconds };
  });
  return { gpu: gpu[0], host, kernels: kernels.sort((a, b) => b.seconds - a.seconds) };
}

const channel = new BroadcastChannel("profile");
channel.onmessage = async ({ data }) => {
  const dispatches = recorded;
  recorded = data === "record" ? [] : undefined;
  channel.postMessage(data === "time" ? await replay(dispatches) : {});
};

parentPort.on(
  "message",
  serve((reply, transfer) => parentPort.postMessage(reply, transfer), setImmediate),
);
