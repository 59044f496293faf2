// What the worker's methods work with: the call that they answer, its errors, long tasks, and handles to objects.

import type { Task } from "../../bindings/weft.js";
import type { WeftErrorCode } from "../shared/errors.js";
import { Queue } from "../shared/queue.js";

/** One call from the caller's thread. Each method of the worker gets it as its first argument. */
export interface Call {
  readonly aborted: boolean;
  /** Sends progress to the caller, in tokens. */
  report: (done: number, total: number) => void;
  /** Sends a part of the result ahead, to the call's `onEvent`. */
  emit: (event: unknown) => void;
  /** A method sets this if it does not `drive` a task of its own, and so would not notice `aborted`. */
  onAbort?: () => void;
  /** Buffers that are transferred with the result, instead of being copied. */
  transfer: ArrayBuffer[];
  /** A method that changes something sets this, for an abort that comes too late to stop it. */
  undo?: () => void;
  /** Sends the result now, for a method that is not going to return. */
  answer: () => void;
}

/** The engine throws its errors as plain objects, so anything else that is thrown is known to be a trap. */
export function isEngineError(error: unknown): error is { code: WeftErrorCode; message: string } {
  return typeof error === "object" && error !== null && !(error instanceof Error) && "code" in error;
}

/** Fails a call as the engine would, and leaves the model alive. */
export function failCall(code: WeftErrorCode, message: string): never {
  // eslint-disable-next-line @typescript-eslint/only-throw-error
  throw { code, message };
}

/** A buffer for a call's results. An error of JavaScript's own would be taken for a trap. */
export function allocateFloats(length: number): Float32Array<ArrayBuffer> {
  try {
    return new Float32Array(length);
  } catch {
    return failCall("out-of-memory", "JavaScript cannot allocate memory for the results");
  }
}

/** How long the engine works before the worker looks at its messages. */
const SLICE_MS = 20;
/** The same while it compiles a grammar, of which a single step may take most of the time that a call should wait. */
export const GRAMMAR_SLICE_MS = 4;

/** Thrown to end a call that was aborted. Its caller has already been told. */
export const ABORTED = new Error("the call was aborted");

let defer: (resume: () => void) => void;
/** The tasks that are ready for their next slice. */
const ready = new Queue<() => void>();

/** Sets the platform's way to run a function after the messages that are waiting. */
export function setScheduler(scheduler: typeof defer): void {
  defer = scheduler;
}

/** One task runs between two looks at the messages, however many are ready. */
function resumeNext(): void {
  ready.shift()!();
  if (ready.length > 0) defer(resumeNext);
}

function resumeLater(resume: () => void): void {
  ready.push(resume);
  if (ready.length === 1) defer(resumeNext);
}

/** Lets the worker look at its messages. */
export function nextTurn(): Promise<void> {
  return new Promise(resumeLater);
}

/** Runs one of the engine's tasks to its end, in slices of time. An abort frees the task, which cancels it. */
export async function drive<T>(call: Pick<Call, "aborted">, task: Task, sliceMs = SLICE_MS): Promise<T> {
  let trapped = false;
  try {
    for (;;) {
      const result = task.advance(performance.now() + sliceMs) as T | undefined;
      if (result !== undefined) return result;
      await new Promise<void>((resume) => task.waits(resume) || resumeLater(resume));
      if (call.aborted) throw ABORTED;
    }
  } catch (error) {
    trapped = error instanceof Error && error !== ABORTED;
    throw error;
  } finally {
    // A trap leaves the task borrowed, and freeing it would replace the real error with a complaint about that.
    if (!trapped) task.free();
  }
}

/** Ids are unique across all kinds of handle, because an id also names the queue of calls on its object. */
let nextId = 0;

/** The engine's objects, under numbers that the caller's thread can hold. */
export class Handles<T extends { free(): void }> {
  readonly #objects = new Map<number, T>();

  add(object: T): number {
    this.#objects.set(nextId, object);
    return nextId++;
  }

  get(id: number): T {
    return this.#objects.get(id)!;
  }

  /** For a call that consumes the object. */
  take(id: number): T {
    const object = this.get(id);
    this.#objects.delete(id);
    return object;
  }

  /** It may have been freed already, when a tab that shares the model is cleared up after. */
  free(id: number): void {
    this.take(id)?.free();
  }
}
