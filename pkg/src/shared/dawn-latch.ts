// Dawn aborts the whole process if its thread is ended during a call, or with a promise pending. So a Node worker that has
// loaded it is asked to end by itself. The two threads agree on that in shared memory, which also works during `exit`.

const [OUTSIDE, INSIDE, ASKED_TO_END, ENDED] = [0, 1, 2, 3];
/** A worker whose helper has crashed may never answer. */
export const PATIENCE_MS = 30_000;

export class DawnLatch {
  constructor(readonly state = new Int32Array(new SharedArrayBuffer(4))) {}

  /** For the worker. Returns false if it is being terminated already. */
  enter(onAskedToEnd: () => void): boolean {
    if (Atomics.compareExchange(this.state, 0, OUTSIDE, INSIDE) !== OUTSIDE) return false;
    void Promise.resolve(Atomics.waitAsync(this.state, 0, INSIDE).value).then(onAskedToEnd);
    return true;
  }

  /** For the worker, if Dawn has not loaded. */
  stayOutside(): void {
    Atomics.compareExchange(this.state, 0, INSIDE, OUTSIDE);
  }

  /** For the worker, once it has no more to do with Dawn. */
  leave(): void {
    Atomics.store(this.state, 0, ENDED);
    Atomics.notify(this.state, 0);
  }

  /** Returns whether the worker is yet to end by itself. If not, it can be terminated. */
  askToEnd(): boolean {
    Atomics.compareExchange(this.state, 0, OUTSIDE, ENDED);
    Atomics.compareExchange(this.state, 0, INSIDE, ASKED_TO_END);
    Atomics.notify(this.state, 0);
    return Atomics.load(this.state, 0) === ASKED_TO_END;
  }

  /** Blocks until the worker can be terminated. */
  endNow(): void {
    if (this.askToEnd()) Atomics.wait(this.state, 0, ASKED_TO_END, PATIENCE_MS);
  }
}
