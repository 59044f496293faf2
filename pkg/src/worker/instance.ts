// The wasm instance, as the engine or as one of its helper threads, and its memory.

import { canAllocate, expectThreads, help, initSync, stopHelpers } from "../../bindings/weft.js";
import { messageOf } from "../shared/errors.js";
import { type Call, failCall } from "./call.js";

const PAGES_PER_MIB = 16;
/** The initial memory holds the module's stack and its static data. */
const INITIAL_MIB = 2;
/** These maxima are tried in turn. A shared memory reserves its maximum at once, and phones refuse a large one. */
const MAXIMA_MIB = [4096, 2048, 1024, 512, 256];
const HELPER_STACK_BYTES = 256 << 10;

let memory: WebAssembly.Memory;

export function heapBytes(): number {
  return memory.buffer.byteLength;
}

function createMemory(): WebAssembly.Memory {
  let failure: unknown;
  for (const maximum of MAXIMA_MIB) {
    try {
      return new WebAssembly.Memory({
        initial: INITIAL_MIB * PAGES_PER_MIB,
        maximum: maximum * PAGES_PER_MIB,
        shared: true,
      });
    } catch (error) {
      failure = error;
    }
  }
  return failCall("out-of-memory", `cannot reserve memory for a model: ${messageOf(failure)}`);
}

/** The most heap that the engine takes for each element of an input. The worst case is text without any spaces. */
const HEAP_PER_ELEMENT = 64;
const HEAP_PER_CALL = 1 << 20;

export function totalLength(inputs: readonly ArrayLike<unknown>[]): number {
  return inputs.reduce((total, input) => total + input.length, 0);
}

/**
 * Refuses an input for which the heap may be too small. Parsing it makes many small allocations, and one that failed
 * would be a trap. The allocator is asked, since a device may stop the memory from growing long before its maximum.
 */
export function requireHeap(what: string, elements: number, bytesEach = HEAP_PER_ELEMENT): void {
  const bytes = HEAP_PER_CALL + elements * bytesEach;
  if (canAllocate(bytes)) return;
  failCall(
    "out-of-memory",
    `${what} may take ${Math.ceil(bytes / 1e6)} MB, which the model's memory does not have left`,
  );
}

export const instanceMethods = {
  /** The weights' layout depends on the number of threads, and is chosen before the helpers have joined. */
  start(_: Call, module: WebAssembly.Module, threads: number) {
    memory = createMemory();
    initSync({ module, memory });
    expectThreads(threads);
  },

  /** The memory is followed by null, so the helper still gets a message if the browser loses the first. */
  sendMemory: (_: Call, port: MessagePort) => [memory, null].forEach((message) => port.postMessage(message)),
  async receiveMemory(_: Call, port: MessagePort) {
    const { data } = await new Promise<MessageEvent<WebAssembly.Memory>>((resolve) => (port.onmessage = resolve));
    port.close();
    memory = data;
    return data instanceof WebAssembly.Memory;
  },
  /** When a port has lost the memory, this method and the next pass it through the caller's thread. */
  memory: () => memory,
  takeMemory: (_: Call, shared: WebAssembly.Memory) => void (memory = shared),

  /** Makes this worker a helper thread. It answers once it has joined, and returns only at `stopHelpers`. */
  help(call: Call, module: WebAssembly.Module) {
    initSync({ module, memory, thread_stack_size: HELPER_STACK_BYTES });
    help(() => call.answer());
  },
  stopHelpers: () => stopHelpers(),
  ping() {},
};
