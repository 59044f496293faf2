// A model's worker, as the package has it in Node, but with the folder's Dawn and shaders. It can also time each dispatch
// of a decode: the main thread says "record", decodes, and says "time".

import { parentPort } from "node:worker_threads";
import { enterDawn } from "../../pkg/src/worker/dawn.ts";
import { GpuDevice } from "../../pkg/src/worker/gpu-device.ts";
import { setGpuFinder } from "../../pkg/src/worker/gpu.ts";
import { serve } from "../../pkg/src/worker/serve.ts";
import { loadDawn, openGpu } from "./dawn.mjs";
import { timeDispatches } from "./timestamps.mjs";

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
  recorded?.push({ ...kernel, pipeline: kernel.pipeline.compiled, grid });
  dispatch.call(this, kernel, ...grid);
};

const channel = new BroadcastChannel("profile");
channel.onmessage = async ({ data }) => {
  const dispatches = recorded;
  recorded = data === "record" ? [] : undefined;
  const seconds = data === "time" ? await timeDispatches(device, dispatches) : [];
  channel.postMessage(
    seconds.map((time, nth) => ({ name: dispatches[nth].pipeline.label, bytes: dispatches[nth].bytes, time })),
  );
};

parentPort.on(
  "message",
  serve((reply, transfer) => parentPort.postMessage(reply, transfer), setImmediate),
);
