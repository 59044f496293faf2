// Counts and falsifies the calls that a model's worker makes to WebGPU.

/**
 * Runs in the model's worker before its own script. It counts the calls that reach the browser's WebGPU, and can pose
 * as another GPU. The page sends it changes to `pose` over a channel, and gets the counts back.
 *
 * In `pose`:
 * - `hardware` is the vendor that the adapter claims. Unless it `hasRealClock`, all variants of its kernels are then equally
 *   fast but for the setting that it `prefers`, and it wins its race unless each read takes `readMs`.
 * - `stopsClock` holds the worker's time at 0.
 * - `idle` drops all dispatches after the check.
 * - `noAdapter` offers none, `lacks` is a method of devices to take away, and `isOld` offers what Chrome 113 did.
 * - `miscompile` is a text and its replacement in shaders, or in those that match `onlyIn`. Each takes `compileMs` longer.
 * - `memory` is how many bytes of buffers the GPU can hold. It has none left during the method that it `isFullIn`.
 * - `lose` loses the device.
 */
export function spyOnGpu(pose) {
  const counts = { adapters: 0, submits: 0, dispatches: 0, reads: 0, bytesRead: 0, pipelines: 0, bindGroups: 0 };
  Object.assign(counts, { buffers: 0, clockReadings: 0, uploadBacklog: 0, memory: 0, peakMemory: 0, kernels: [] });
  let [device, written, done] = [undefined, 0, 0];

  function wrap({ prototype }, name, wrapper) {
    const original = prototype[name];
    prototype[name] = function (...args) {
      return wrapper.call(this, (...changed) => original.apply(this, changed.length > 0 ? changed : args), ...args);
    };
  }
  const count = (type, name, counter) => wrap(type, name, (call) => (counts[counter]++, call()));
  const { GPU, GPUAdapter, GPUAdapterInfo, GPUBuffer, GPUComputePassEncoder, GPUDevice, GPUQueue } = globalThis;
  const { GPUSupportedFeatures, GPUSupportedLimits } = globalThis;

  /** The method that the worker was last asked for. */
  let method;
  const isPosed = () => pose.hardware && !pose.hasRealClock;
  addEventListener("message", (event) => {
    const { id, args } = event.data;
    method = event.data.method ?? method;
    if (event.data.method !== "timeKernels" || !isPosed()) return;
    event.stopImmediatePropagation();
    const [family, kernels, size] = args;
    postMessage({ kind: "result", id, value: size * (kernels[family][pose.prefers] ? 4 : 5) });
  });
  const isPosedRace = () => isPosed() && method === "raceGpu";

  // On the posed clock, a reading costs little just after the GPU was used, and much while the CPU works.
  let [time, readingsSinceGpu] = [0, 0];
  count(Performance, "now", "clockReadings");
  wrap(Performance, "now", (call) => {
    if (isPosedRace()) return (time += readingsSinceGpu++ < 3 ? 2 : 100);
    return pose.stopsClock ? 0 : call();
  });

  count(GPUQueue, "submit", "submits");
  count(GPUDevice, "createBindGroup", "bindGroups");
  count(GPUDevice, "createComputePipelineAsync", "pipelines");
  wrap(GPUDevice, "createShaderModule", (call, { code }) =>
    pose.miscompile && code.match(pose.onlyIn) ? call({ code: code.replaceAll(...pose.miscompile) }) : call(),
  );
  wrap(GPUDevice, "createComputePipelineAsync", (call) =>
    pose.compileMs ? new Promise((resolve) => setTimeout(() => resolve(call()), pose.compileMs)) : call(),
  );
  let pipeline;
  wrap(GPUComputePassEncoder, "setPipeline", (call, next) => ((pipeline = next), call()));
  wrap(GPUComputePassEncoder, "dispatchWorkgroups", (call) => {
    counts.dispatches++;
    if (method === "decode") counts.kernels.push(pipeline.label);
    if (!isPosedRace() && !(pose.idle && method !== "checkGpu")) call();
  });

  wrap(GPU, "requestAdapter", async (call) => (counts.adapters++, pose.noAdapter ? null : call()));
  wrap(GPUAdapter, "requestDevice", async (call, { requiredLimits = {} } = {}) => {
    const unknown = Object.keys(requiredLimits).find((name) => !(name in GPUSupportedLimits.prototype));
    if (unknown) throw new DOMException(`The limit "${unknown}" is not recognized.`, "OperationError");
    return (device = await call());
  });
  // Many adapters lack shader-f16, so all tests run without it.
  wrap(GPUSupportedFeatures, "has", (call, name) => name !== "shader-f16" && !pose.isOld && call());
  if (pose.hardware) {
    const claims = { isFallbackAdapter: { value: false }, vendor: { value: pose.hardware } };
    Object.defineProperties(GPUAdapterInfo.prototype, claims);
  }
  if (pose.isOld) {
    const isNewer = (name) => /In\w+Stage$|PlusVertexBuffers|Immediate/.test(name);
    for (const name of Object.keys(GPUSupportedLimits.prototype).filter(isNewer))
      delete GPUSupportedLimits.prototype[name];
    const [maxBufferSize, maxStorageBufferBindingSize] = [{ value: 2 ** 28 }, { value: 2 ** 27 }];
    Object.defineProperties(GPUSupportedLimits.prototype, { maxBufferSize, maxStorageBufferBindingSize });
    delete GPUAdapter.prototype.info;
    delete GPU.prototype.wgslLanguageFeatures;
    GPUAdapter.prototype.isFallbackAdapter = !pose.hardware;
  }
  if (pose.lacks) delete GPUDevice.prototype[pose.lacks];

  // As from a real GPU: a buffer that is of no use, and an error that comes later.
  let hasRunOut = false;
  const sizes = new WeakMap();
  wrap(GPUDevice, "createBuffer", (call, { size }) => {
    counts.buffers++;
    const buffer = call();
    if (counts.memory + size > pose.memory || pose.isFullIn === method) {
      hasRunOut = true;
      buffer.destroy();
    } else {
      sizes.set(buffer, size);
      counts.peakMemory = Math.max(counts.peakMemory, (counts.memory += size));
    }
    return buffer;
  });
  wrap(GPUBuffer, "destroy", function (call) {
    counts.memory -= sizes.get(this) ?? 0;
    sizes.delete(this);
    call();
  });
  const scopes = [];
  wrap(GPUDevice, "pushErrorScope", (call, filter) => (scopes.push(filter), call()));
  wrap(GPUDevice, "popErrorScope", (call) => {
    if (scopes.pop() !== "out-of-memory" || !hasRunOut) return call();
    hasRunOut = false;
    return call().then(() => new GPUOutOfMemoryError("no memory is left"));
  });

  wrap(GPUQueue, "writeBuffer", (call, buffer, offset, data) => {
    written += data.byteLength;
    readingsSinceGpu = 0;
    counts.uploadBacklog = Math.max(counts.uploadBacklog, written - done);
    return call();
  });
  async function waitFor(call) {
    const writtenBefore = written;
    await call();
    done = Math.max(done, writtenBefore);
  }
  wrap(GPUQueue, "onSubmittedWorkDone", waitFor);
  wrap(GPUBuffer, "mapAsync", (call, mode, offset, size) => {
    counts.reads++;
    counts.bytesRead += size;
    time += pose.readMs ?? 0;
    return waitFor(call);
  });

  const channel = new BroadcastChannel("gpu-spy");
  channel.onmessage = ({ data }) => {
    // Helper threads have a spy too, but no adapter.
    if (counts.adapters === 0 && method === "help") return;
    Object.assign(pose, data);
    if (data.lose) device.destroy();
    channel.postMessage(counts);
    [counts.peakMemory, counts.kernels] = [counts.memory, []];
  };
}
