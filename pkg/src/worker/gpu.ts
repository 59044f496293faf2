// Acquires a GPU for the model, and keeps uploads from running ahead of it.

import { settleGpu, takeGpu, watchGpu } from "../../bindings/weft.js";
import { type Call, drive, failCall, isEngineError } from "./call.js";

/** The browser holds a copy of each upload until the GPU has taken it. */
const UPLOAD_BACKLOG_BYTES = 32 << 20;
/** Each generated token waits for one read. Firefox is reported to complete them on a timer of 100 ms. */
const MAX_READ_MS = 30;
const TIMED_READS = 5;
/** These are flags of `GPUBufferUsage`. */
const [MAP_READ, COPY_DST] = [1, 8];

let backlog = 0;
let device: GPUDevice | undefined;

/** Waits for the GPU to catch up. It reports a lack of memory only then, so this follows each large allocation. */
export const awaitGpu = (call: Call) => drive<null>(call, settleGpu());

/** Now and then, holds up the answer to an upload until the GPU has caught up. */
export async function paceUpload(call: Call, bytes: number): Promise<void> {
  backlog += bytes;
  if (backlog < UPLOAD_BACKLOG_BYTES) return;
  backlog = 0;
  await awaitGpu(call);
}

/** Times small reads from the GPU. One quick read is enough, as a busy machine slows some. It consumes the adapter. */
async function readsQuickly(adapter: GPUAdapter): Promise<boolean> {
  const device = await adapter.requestDevice();
  try {
    const buffer = device.createBuffer({ size: 4, usage: MAP_READ | COPY_DST });
    for (let read = 0; read <= TIMED_READS; read++) {
      const start = performance.now();
      device.queue.writeBuffer(buffer, 0, new Uint8Array(4), 0, 4);
      await buffer.mapAsync(MAP_READ, 0, 4);
      buffer.unmap();
      // The first read does not count, as it may be quick only because it came just before a timer's tick.
      if (read > 0 && performance.now() - start <= MAX_READ_MS) return true;
    }
    return false;
  } finally {
    device.destroy();
  }
}

/**
 * wgpu asks for every limit that it knows of, and a browser refuses a device if it does not know one of them. So while `work`
 * runs, requests name only the limits that their adapter lists.
 */
async function withKnownLimits(work: () => Promise<unknown>): Promise<void> {
  // eslint-disable-next-line @typescript-eslint/unbound-method
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (this: GPUAdapter, descriptor) {
    const limits = Object.entries(descriptor?.requiredLimits ?? {}).filter(([name]) => name in this.limits);
    return (device = await requestDevice.call(this, { ...descriptor, requiredLimits: Object.fromEntries(limits) }));
  };
  await work().finally(() => (GPUAdapter.prototype.requestDevice = requestDevice));
}

export const gpuMethods = {
  async takeGpu(call: Call, anyAdapter: boolean) {
    if (globalThis.isSecureContext === false) failCall("unsupported", "WebGPU needs HTTPS or localhost");
    if (!globalThis.navigator?.gpu) failCall("unsupported", "there is no WebGPU here");
    try {
      // Apple's GPUs only emulate packed dot products, and wgpu does not pass the vendor on.
      const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
      if (!anyAdapter && adapter && !adapter.info.isFallbackAdapter && !(await readsQuickly(adapter))) {
        failCall("unsupported", `reading from the GPU takes over ${MAX_READ_MS} ms here`);
      }
      await withKnownLimits(() => drive(call, takeGpu(anyAdapter, adapter?.info.vendor === "apple")));
    } catch (error) {
      // A browser with incomplete WebGPU throws. No weights are loaded yet, so the engine can go on without a GPU.
      if (error instanceof Error) failCall("unsupported", `this browser's WebGPU failed: ${error.message}`);
      // The engine blames NaN logits on the weights, but the self-check's weights are sound, so the GPU is at fault.
      if (isEngineError(error) && error.code === "invalid-model") {
        failCall("unsupported", "the GPU failed its self-check: its logits are not numbers");
      }
      throw error;
    }
  },
  watchGpu: (call: Call) => drive<never>(call, watchGpu()),
  releaseGpu: () => device?.destroy(),
};
