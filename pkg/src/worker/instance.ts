// The wasm instance, as the engine or as one of its helper threads, and its memory.

import { hexToBytes } from "@noble/hashes/utils.js";
import { canAllocate, expectThreads, help, initSync, lastAllocationFailed, stopHelpers } from "../../bindings/weft.js";
import { messageOf } from "../shared/errors.js";
import { OUT_OF_MEMORY } from "../shared/protocol.js";
import { type Call, failCall } from "./call.js";

const PAGE_BYTES = 1 << 16;
const PAGES_PER_MIB = 16;
/** The initial memory holds the module's stack and its static data. */
const INITIAL_MIB = 2;
/** These maxima are tried in turn. A shared memory reserves its maximum at once, and phones refuse a large one. */
const MAXIMA_MIB = [4096, 2048, 1024, 512, 256];
const HELPER_STACK_BYTES = 256 << 10;

/** A tiny wasm module on a shared memory, whose function sets the byte at an address by `memory.fill`. */
const FILL_PROBE =
  "0061736d0100000001050160017f00020b010165016d0203018080040302010007050101660000" + "0a0d010b00200041004101fc0b000b";

let memory: WebAssembly.Memory;
/** A picture worker has none. */
let engine: object | undefined;
let fillByte: (address: number) => void;

export function heapBytes(): number {
  return memory.buffer.byteLength;
}

export function createMemory(): WebAssembly.Memory {
  let failure: unknown;
  for (const maximum of MAXIMA_MIB) {
    try {
      return (memory = new WebAssembly.Memory({
        initial: INITIAL_MIB * PAGES_PER_MIB,
        maximum: maximum * PAGES_PER_MIB,
        shared: true,
      }));
    } catch (error) {
      failure = error;
    }
  }
  return failCall("out-of-memory", `cannot reserve memory for a model: ${messageOf(failure)}`);
}

export function causeOfTrap(error: unknown): string {
  return error instanceof WebAssembly.RuntimeError && engine && lastAllocationFailed()
    ? OUT_OF_MEMORY
    : messageOf(error);
}

const HEAP_PER_CALL = 1 << 20;

/** Whether the heap has room for a call that takes so many bytes for its input. */
export const hasHeap = (bytes: number): boolean => canAllocate(HEAP_PER_CALL + bytes);

/**
 * Refuses an input for which the heap may be too small. It is copied there before the engine could check anything, and a
 * copy that failed would be a trap.
 */
export function requireHeap(what: string, bytes: number): void {
  if (hasHeap(bytes)) return;
  const megabytes = Math.ceil((HEAP_PER_CALL + bytes) / 1e6);
  failCall("out-of-memory", `${what} may take ${megabytes} MB, which the model's memory does not have left`);
}

/** A text is copied as UTF-8, into a buffer that may grow on the way. */
export const heapForText = ({ length }: string): number => 4 * length;

export const instanceMethods = {
  /** The weights' layout depends on the number of threads, and is chosen before the helpers have joined. */
  start(_: Call, module: WebAssembly.Module, threads: number) {
    engine = initSync({ module, memory: createMemory() });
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

  /** A helper calls this, the engine `growMemory`, and the helper `seesGrowth` with what that has given. */
  watchGrowth() {
    const probe = new WebAssembly.Instance(new WebAssembly.Module(hexToBytes(FILL_PROBE)), { e: { m: memory } });
    fillByte = probe.exports.f as typeof fillByte;
  },
  /** Returns the address of a new page, which the allocator will not use, or 0 if the memory cannot grow. */
  growMemory() {
    try {
      return memory.grow(1) * PAGE_BYTES;
    } catch {
      return 0;
    }
  },
  seesGrowth(_: Call, address: number) {
    try {
      if (address > 0) fillByte(address);
      return true;
    } catch {
      return false;
    }
  },

  /** Makes this worker a helper thread. It answers once it has joined, and returns only at `stopHelpers`. */
  help(call: Call, module: WebAssembly.Module) {
    engine = initSync({ module, memory, thread_stack_size: HELPER_STACK_BYTES });
    help(() => call.answer());
  },
  stopHelpers: () => stopHelpers(),
  heapBytes,
  ping() {},
};
