// The caller's end of the messages to and from one worker. `worker/serve.ts` is the other end.

import { messageOf, WeftError } from "../shared/errors.js";
import { notify, onAbort } from "../shared/job.js";
import { OUT_OF_MEMORY, type WorkerReply, type WorkerRequest } from "../shared/protocol.js";
import type { JobOptions } from "../shared/types.js";
import type { Methods } from "../worker/serve.js";
import type { EnginePlatform, WorkerHandle } from "./platform.js";

type Arguments<K extends keyof Methods> = Methods[K] extends (call: never, ...args: infer A) => unknown ? A : never;
type Result<K extends keyof Methods> = Awaited<ReturnType<Methods[K]>>;

export interface CallOptions extends JobOptions {
  /** The id of the context that the call is on. Calls with the same id run one after another. */
  context?: number;
  transfer?: Transferable[];
  /** Is kept from being garbage-collected while the call is pending. */
  owner?: object;
  /** Whether the process may exit while the call is pending. */
  isIdle?: boolean;
  /** Receives the events that the worker emits before its result. The call then needs a `signal`. */
  onEvent?: (event: never) => void;
}

interface PendingCall extends CallOptions {
  resolve: (value: never) => void;
  reject: (reason: unknown) => void;
  ignoreAbort: () => void;
  abortable: boolean;
}

/** The ids of one channel, where several share a worker. */
const ID_RANGE = 2 ** 32;

/** Typed calls to one worker. Every call settles: with its result, its abort, or the reason why the worker ended. */
export class Channel {
  readonly #worker: WorkerHandle;
  readonly #pending = new Map<number, PendingCall>();
  readonly #onCrash: (error: WeftError) => void;
  /** Where the replies for each further range of ids go. */
  readonly #borrowers: ((reply: WorkerReply) => void)[] = [];
  #nextId = 0;
  /** The pending calls that are not idle. */
  #busy = 0;
  #closed?: WeftError;

  constructor(
    platform: Pick<EnginePlatform, "startWorker">,
    assets: string | URL | undefined,
    onCrash: (error: WeftError) => void,
  ) {
    this.#onCrash = onCrash;
    this.#worker = platform.startWorker(
      { reply: (reply) => this.#receive(reply), crash: (message) => this.#receive({ kind: "fatal", message }) },
      assets,
    );
    this.#worker.keepAlive(false);
  }

  call<K extends keyof Methods>(method: K, args: Arguments<K>, options: CallOptions = {}): Promise<Result<K>> {
    return new Promise((resolve, reject) => {
      const { signal, onProgress, onEvent, context, owner, isIdle, transfer = [] } = options;
      if (this.#closed) throw this.#closed;
      signal?.throwIfAborted();
      const id = this.#nextId++;
      // A call with a progress listener is abortable too, since a listener that throws aborts it.
      const abortable = signal !== undefined || onProgress !== undefined;
      try {
        this.#worker.post({ kind: "call", id, method, args, context, abortable }, transfer);
      } catch (cause) {
        throw new WeftError("invalid-argument", `cannot send the arguments of ${method}: ${messageOf(cause)}`, {
          cause,
        });
      }
      const ignoreAbort = onAbort(signal, () => this.#settle(id, true)?.reject(signal?.reason));
      this.#pending.set(id, { resolve, reject, onProgress, onEvent, ignoreAbort, context, owner, isIdle, abortable });
      if (!isIdle) this.#busy++;
      this.#worker.keepAlive(this.#busy > 0);
    });
  }

  /** Lets a channel in another tab use this worker. Returns the function that takes its requests. */
  lend(onReply: (reply: WorkerReply) => void): (request: WorkerRequest) => void {
    const first = ID_RANGE * this.#borrowers.push(onReply);
    return (request) => void (this.#closed ?? this.#worker.post({ ...request, id: first + request.id }, []));
  }

  /** Rejects the pending calls on one context, or all of them. */
  cancel(reason: WeftError, context?: number): void {
    for (const [id, pending] of this.#pending) {
      if (context === undefined || pending.context === context) this.#settle(id, true)?.reject(reason);
    }
  }

  /** Rejects pending calls and all later ones. */
  close(reason: WeftError): void {
    this.#closed ??= reason;
    this.cancel(this.#closed);
  }

  terminate(): Promise<void> {
    return this.#worker.terminate();
  }

  #receive(reply: WorkerReply): void {
    if ("id" in reply && reply.id >= ID_RANGE) {
      return this.#borrowers[Math.floor(reply.id / ID_RANGE) - 1]({ ...reply, id: reply.id % ID_RANGE });
    }
    switch (reply.kind) {
      case "result":
        return this.#settle(reply.id, false)?.resolve(reply.value as never);
      case "error":
        return this.#settle(reply.id, false)?.reject(
          new WeftError(reply.code, reply.message, { param: reply.param, tokens: reply.tokens }),
        );
      case "fatal": {
        const code = reply.message === OUT_OF_MEMORY ? "out-of-memory" : "internal";
        return this.#onCrash(new WeftError(code, `the model's worker failed: ${reply.message}`));
      }
      case "event":
      case "progress": {
        const pending = this.#pending.get(reply.id);
        const fail = (error: unknown) => this.#settle(reply.id, true)?.reject(error);
        if (reply.kind === "event") notify(pending?.onEvent, reply.event as never, fail);
        else notify(pending?.onProgress, { stage: "evaluate", done: reply.done, total: reply.total }, fail);
      }
    }
  }

  #settle(id: number, aborted: boolean): PendingCall | undefined {
    const pending = this.#pending.get(id);
    if (!pending) return;
    this.#pending.delete(id);
    pending.ignoreAbort();
    if (pending.abortable || aborted) this.#worker.post({ kind: "verdict", id, aborted }, []);
    if (!pending.isIdle) this.#busy--;
    this.#worker.keepAlive(this.#busy > 0);
    return pending;
  }
}
