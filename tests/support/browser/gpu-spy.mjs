// Counts and falsifies the calls that a model's worker makes to WebGPU.

/**
 * Runs in the model's worker before its own script. It counts the calls that reach the browser's WebGPU, and can pose
 * as another GPU. The page sends it changes to `pose` over a channel, and gets the counts back.
 *
 * `pose`: `hardware` is the vendor that the adapter claims, `noAdapter` offers none, `lacks` is a method of devices to
 * take away, `miscompile` is a text and its replacement in shaders, `memory` is how many more bytes of buffers the GPU
 * can hold, `readMs` delays each read, `idle` drops dispatches, `lose` loses the device, `stopsClock`
 * holds the worker's time at 0, and `isOld` knows no limits for single stages.
 */
export function spyOnGpu(pose) {
  const counts = { adapters: 0, submits: 0, dispatches: 0, reads: 0, bytesRead: 0, pipelines: 0, bindGroups: 0 };
  Object.assign(counts, { buffers: 0, clockReadings: 0, uploadBacklog: 0 });
  let [device, written, done] = [undefined, 0, 0];

  function wrap({ prototype }, name, wrapper) {
    const original = prototype[name];
    prototype[name] = function (...args) {
      return wrapper((...changed) => original.apply(this, changed.length > 0 ? changed : args), ...args);
    };
  }
  const count = (type, name, counter) => wrap(type, name, (call) => (counts[counter]++, call()));
  const { GPU, GPUAdapter, GPUAdapterInfo, GPUBuffer, GPUComputePassEncoder, GPUDevice, GPUQueue } = globalThis;
  const { GPUSupportedLimits } = globalThis;

  count(GPUQueue, "submit", "submits");
  wrap(GPUComputePassEncoder, "dispatchWorkgroups", (call) => (counts.dispatches++, pose.idle || call()));
  count(GPUDevice, "createComputePipeline", "pipelines");
  count(GPUDevice, "createBindGroup", "bindGroups");
  count(Performance, "now", "clockReadings");
  if (pose.stopsClock) wrap(Performance, "now", () => 0);

  wrap(GPU, "requestAdapter", async (call) => (counts.adapters++, pose.noAdapter ? null : call()));
  const unknownLimits = Object.keys(GPUSupportedLimits.prototype).filter(
    (name) => pose.isOld && name.match(/In\w+Stage$/),
  );
  for (const name of unknownLimits) delete GPUSupportedLimits.prototype[name];
  wrap(GPUAdapter, "requestDevice", async (call, { requiredLimits = {} } = {}) => {
    const unknown = unknownLimits.find((name) => requiredLimits[name] !== undefined);
    if (unknown) throw new DOMException(`The limit "${unknown}" is not recognized.`, "OperationError");
    return (device = await call());
  });
  // Many adapters lack shader-f16, so all tests run without it.
  wrap(globalThis.GPUSupportedFeatures, "has", (call, name) => name !== "shader-f16" && call());
  if (pose.hardware) {
    const claims = { isFallbackAdapter: { value: false }, vendor: { value: pose.hardware } };
    Object.defineProperties(GPUAdapterInfo.prototype, claims);
  }
  if (pose.lacks) delete GPUDevice.prototype[pose.lacks];

  wrap(GPUDevice, "createShaderModule", (call, descriptor) =>
    pose.miscompile ? call({ code: descriptor.code.replaceAll(...pose.miscompile) }) : call(),
  );

  wrap(GPUDevice, "createBuffer", (call, { size }) => {
    counts.buffers++;
    const buffer = call();
    if ((pose.memory -= size) < 0) {
      // As from a real GPU: a buffer that is of no use, and an error that comes later.
      buffer.destroy();
      const error = new GPUOutOfMemoryError("no memory is left");
      queueMicrotask(() => device.dispatchEvent(new GPUUncapturedErrorEvent("uncapturederror", { error })));
    }
    return buffer;
  });

  wrap(GPUQueue, "writeBuffer", (call, buffer, offset, data, start, size) => {
    written += size;
    counts.uploadBacklog = Math.max(counts.uploadBacklog, written - done);
    return call();
  });

  wrap(GPUBuffer, "mapAsync", async (call, mode, offset, size) => {
    counts.reads++;
    counts.bytesRead += size;
    const writtenBefore = written;
    await call();
    if (pose.readMs) await new Promise((resolve) => setTimeout(resolve, pose.readMs));
    done = Math.max(done, writtenBefore);
  });

  const channel = new BroadcastChannel("gpu-spy");
  channel.onmessage = ({ data }) => {
    Object.assign(pose, data);
    if (data.lose) device.destroy();
    channel.postMessage(counts);
  };
}
