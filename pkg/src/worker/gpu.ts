// Takes a GPU for the model, and keeps pace with it.

import { settleGpu, takeGpu, watchGpu } from "../../bindings/weft.js";
import type { Job } from "../protocol.js";
import { drive } from "./task.js";

/** The browser holds a copy of each upload until the GPU has taken it. */
const UPLOAD_BACKLOG_BYTES = 32 << 20;

let backlog = 0;

/** A GPU reports late that it lacks the memory for something, so this follows each large allocation. */
export const settle = (job: Job) => drive<null>(job, settleGpu());

/** Now and then, holds up the answer to an upload until the GPU has caught up. */
export async function paceUpload(job: Job, bytes: number): Promise<void> {
  backlog += bytes;
  if (backlog < UPLOAD_BACKLOG_BYTES) return;
  backlog = 0;
  await settle(job);
}

/** In the form of the engine's own errors. */
function unsupported(message: string): never {
  // eslint-disable-next-line @typescript-eslint/only-throw-error
  throw { code: "unsupported", message };
}

export const gpuMethods = {
  async takeGpu(job: Job, anyAdapter: boolean) {
    if (globalThis.isSecureContext === false) unsupported("WebGPU needs HTTPS or localhost");
    if (!globalThis.navigator?.gpu) unsupported("there is no WebGPU here");
    try {
      // Apple's GPUs only emulate packed dot products, and wgpu does not pass the vendor on.
      const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
      await drive(job, takeGpu(anyAdapter, adapter?.info.vendor === "apple"));
    } catch (error) {
      // A browser whose WebGPU lacks a part throws. No model depends on the engine yet, so it can go on without a GPU.
      if (error instanceof Error) unsupported(`this browser's WebGPU failed: ${error.message}`);
      throw error;
    }
  },
  watchGpu: (job: Job) => drive<never>(job, watchGpu()),
};
