// Starts the wasm module, as the engine or as one of its helper threads.

import instantiate, { help, stopHelpers } from "../../bindings/weft.js";
import { messageOf } from "../errors.js";
import type { Job } from "../protocol.js";

const PAGES_PER_MIB = 16;
/** Room for the module's stack and data. */
const INITIAL_MIB = 2;
/** A shared memory reserves its maximum at once, and phones refuse a large one. */
const MAXIMA_MIB = [4096, 2048, 1024, 512, 256];
const HELPER_STACK_BYTES = 256 << 10;

let memory: WebAssembly.Memory;

export function heapBytes(): number {
  return memory.buffer.byteLength;
}

function createMemory(): WebAssembly.Memory {
  let refusal: unknown;
  for (const maximum of MAXIMA_MIB) {
    try {
      return new WebAssembly.Memory({
        initial: INITIAL_MIB * PAGES_PER_MIB,
        maximum: maximum * PAGES_PER_MIB,
        shared: true,
      });
    } catch (error) {
      refusal = error;
    }
  }
  // eslint-disable-next-line @typescript-eslint/only-throw-error -- in the form of the engine's own errors
  throw { code: "out-of-memory", message: `cannot reserve memory for a model: ${messageOf(refusal)}` };
}

export const instanceMethods = {
  async start(_: Job, module: WebAssembly.Module) {
    memory = createMemory();
    await instantiate({ module_or_path: module, memory });
  },
  memory: () => memory,
  async help(job: Job, module: WebAssembly.Module, memory: WebAssembly.Memory) {
    await instantiate({ module_or_path: module, memory, thread_stack_size: HELPER_STACK_BYTES });
    help(() => job.answer());
  },
  stopHelpers: () => stopHelpers(),
  ping() {},
};
