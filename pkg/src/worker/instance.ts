// Starts the wasm module, as the engine or as one of its helper threads.

import instantiate, { hasRoom, help, stopHelpers } from "../../bindings/weft.js";
import { messageOf } from "../errors.js";
import type { Job } from "../protocol.js";

const PAGES_PER_MIB = 16;
/** Room for the module's stack and data. */
const INITIAL_MIB = 2;
/** A shared memory reserves its maximum at once, and phones refuse a large one. */
const MAXIMA_MIB = [4096, 2048, 1024, 512, 256];
const HELPER_STACK_BYTES = 256 << 10;

/** The most heap that the engine takes for each element of an input, which is for a character of unbroken text. */
const HEAP_PER_ELEMENT = 64;
const HEAP_PER_CALL = 1 << 20;

let memory: WebAssembly.Memory;
let maximumBytes: number;

export function heapBytes(): number {
  return memory.buffer.byteLength;
}

/** In the form of the engine's own errors. */
function outOfMemory(message: string): never {
  // eslint-disable-next-line @typescript-eslint/only-throw-error
  throw { code: "out-of-memory", message };
}

/** Reading an input makes many small allocations, and one that failed would be a trap. So room is checked first. */
export function requireRoom(what: string, elements: number, bytesEach = HEAP_PER_ELEMENT): void {
  const bytes = HEAP_PER_CALL + elements * bytesEach;
  if (heapBytes() + bytes <= maximumBytes || (bytes < 2 ** 31 && hasRoom(bytes))) return;
  outOfMemory(`${what} may take ${Math.ceil(bytes / 1e6)} MB, which the model's memory does not have left`);
}

function createMemory(): WebAssembly.Memory {
  let refusal: unknown;
  for (const maximum of MAXIMA_MIB) {
    try {
      maximumBytes = maximum * 2 ** 20;
      return new WebAssembly.Memory({
        initial: INITIAL_MIB * PAGES_PER_MIB,
        maximum: maximum * PAGES_PER_MIB,
        shared: true,
      });
    } catch (error) {
      refusal = error;
    }
  }
  return outOfMemory(`cannot reserve memory for a model: ${messageOf(refusal)}`);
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
