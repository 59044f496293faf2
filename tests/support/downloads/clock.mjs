// Control over the timers of the package's downloads, which it tells apart by their lengths.

/** The times for which a request waits on a silent server. */
const STALLS_MS = [5000, 10_000, 30_000];
/** These run as usual: the waits for a version check, for more bytes of a part, and for more work for a text worker. */
const UNHURRIED_MS = [1800, 900, 60_000];

/** For a test in which a fault would show as a wait without end. The limit only turns that hang into a failure. */
export const HANG_LIMIT = { timeout: 60_000 };

/**
 * Takes the package's timers in hand for the test `t`. The pauses before its retries are noted in `pauses`, and pass at
 * once; with `onPause`, they call that and never pass. Its wait for a silent server ends only through `expire`.
 * Node's mock timers would also stop those of fetch and of the test runner.
 */
export function hurry(t, { onPause } = {}) {
  const { setTimeout, clearTimeout } = globalThis;
  const pauses = [];
  const waits = new Map();
  globalThis.setTimeout = (callback, delay, ...rest) => {
    const caller = new Error().stack.split("\n")[2];
    if (!caller.includes("pkg/dist") || UNHURRIED_MS.includes(delay)) return setTimeout(callback, delay, ...rest);
    if (!STALLS_MS.includes(delay)) return (pauses.push(delay), setTimeout(onPause ?? callback));
    const timer = setTimeout(() => {}, delay);
    waits.set(timer, callback);
    return timer;
  };
  globalThis.clearTimeout = (timer) => (waits.delete(timer), clearTimeout(timer));
  t.after(() => Object.assign(globalThis, { setTimeout, clearTimeout }));

  return { pauses, expire: () => waits.forEach((callback) => callback()) };
}
