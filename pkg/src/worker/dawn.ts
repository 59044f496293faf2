// Loads Dawn into a Node worker, and ends that worker when asked, at a moment that Dawn survives.

import { workerData } from "node:worker_threads";
import { DawnLatch } from "../shared/dawn-latch.js";
import { releaseGpu } from "./gpu.js";

type Method = (...args: unknown[]) => Promise<unknown>;

export interface Dawn {
  create(options: string[]): GPU;
  globals: Record<string, { prototype: Record<string, Method> }>;
}

/** All that Weft calls, and that returns a promise. */
const ASYNC_METHODS = {
  GPU: ["requestAdapter"],
  GPUAdapter: ["requestDevice"],
  GPUDevice: ["createComputePipelineAsync", "popErrorScope"],
  GPUBuffer: ["mapAsync"],
  GPUQueue: ["onSubmittedWorkDone"],
};

const pending = new Set<Promise<unknown>>();
let isEnding = false;

const never = () => new Promise<never>(() => {});

function tracked(method: Method): Method {
  return function (this: unknown, ...args) {
    if (isEnding) return never();
    const promise = method.apply(this, args);
    const settled: Promise<unknown> = Promise.allSettled([promise]).then(() => pending.delete(settled));
    pending.add(settled);
    return promise;
  };
}

async function end(latch: DawnLatch): Promise<void> {
  isEnding = true;
  await Promise.all(pending);
  // Dawn may still be on the stack when its promise resolves.
  await new Promise(setImmediate);
  releaseGpu();
  latch.leave();
  process.exit();
}

export async function enterDawn(load: () => Promise<Dawn>): Promise<Dawn> {
  const latch = new DawnLatch(workerData as DawnLatch["state"]);
  if (!latch.enter(() => void end(latch))) return never();
  const dawn = await load().catch((error: unknown) => {
    latch.stayOutside();
    throw error;
  });
  for (const [name, methods] of Object.entries(ASYNC_METHODS)) {
    const { prototype } = dawn.globals[name];
    for (const method of methods) prototype[method] = tracked(prototype[method]);
  }
  return dawn;
}
