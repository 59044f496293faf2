// Cancellation and progress. A job is a public call that takes a `signal` and an `onProgress`.

import * as check from "./check.js";
import type { JobOptions } from "./types.js";

/** Checks a job's own options, and that any further ones are among `others`. */
export function jobOptions<T extends JobOptions>(
  options: T | undefined,
  others: readonly (keyof T & string)[] = [],
): Partial<T> {
  const checked = check.options(options, [...others, "signal", "onProgress"]);
  const { signal, onProgress } = checked;
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function")
    check.refuse("signal", "an AbortSignal", signal);
  if (onProgress !== undefined && typeof onProgress !== "function")
    check.refuse("onProgress", "a function", onProgress);
  signal?.throwIfAborted();
  return checked;
}

/** Calls a listener, which may be async. It is not awaited, but if it throws or rejects, the error goes to `fail`. */
export function notify<T>(listener: ((news: T) => unknown) | undefined, news: T, fail: (error: unknown) => void): void {
  try {
    Promise.resolve(listener?.(news)).catch(fail);
  } catch (error) {
    fail(error);
  }
}

const abortHandlers = new WeakMap<AbortSignal, Set<() => void>>();

function runAbortHandlers(this: AbortSignal): void {
  const handlers = abortHandlers.get(this)!;
  handlers.forEach((handler) => handler());
  handlers.clear();
}

/**
 * Calls `handler` when the signal aborts, unless the function that this returns is called first. All handlers of a signal
 * share one listener, since Node warns of more than ten and goes through them all to add one.
 */
export function onAbort(signal: AbortSignal | null | undefined, handler: () => void): () => void {
  if (!signal || signal.aborted) return () => {};
  const handlers = abortHandlers.get(signal) ?? new Set();
  abortHandlers.set(signal, handlers.add(handler));
  signal.addEventListener("abort", runAbortHandlers, { once: true });
  return () => {
    if (handlers.delete(handler) && handlers.size === 0) signal.removeEventListener("abort", runAbortHandlers);
  };
}

/** Settles as `work` does, or with the signal's reason as soon as it aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | null | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) reject(signal.reason as Error);
    void work.then(resolve, reject).finally(onAbort(signal, () => reject(signal?.reason as Error)));
  });
}

/** Waits for some time, or rejects with the signal's reason as soon as it aborts. */
export function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  const elapsed = new Promise<void>((resolve) => (timer = setTimeout(resolve, milliseconds)));
  return unlessAborted(elapsed, signal).finally(() => clearTimeout(timer));
}
