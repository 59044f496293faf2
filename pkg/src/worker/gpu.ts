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

export const gpuMethods = {
  takeGpu(job: Job, anyAdapter: boolean) {
    if (globalThis.navigator?.gpu) return drive<null>(job, takeGpu(anyAdapter));
    const message = globalThis.isSecureContext === false ? "WebGPU needs https or localhost" : "there is no WebGPU here";
    // eslint-disable-next-line @typescript-eslint/only-throw-error
    throw { code: "unsupported", message };
  },
  watchGpu: (job: Job) => drive<never>(job, watchGpu()),
};
