// Starts a worker in a browser, from whichever origin has its script.

import { messageOf, WeftError } from "../shared/errors.js";
import type { WorkerReply } from "../shared/protocol.js";
import { LOST_ASSET, type WorkerEvents, type WorkerHandle } from "./platform.js";

interface PolicyFactory {
  createPolicy(name: string, rules: { createScriptURL(url: string): string }): { createScriptURL(url: string): string };
}

/** Vouches for the address of the worker's script, on a page that demands Trusted Types. */
let trust: ((url: string) => string) | undefined;

function createTrust(): (url: string) => string {
  try {
    const { trustedTypes } = globalThis as { trustedTypes?: PolicyFactory };
    const policy = trustedTypes?.createPolicy("weft-llm", { createScriptURL: (url) => url });
    if (policy) return (url) => policy.createScriptURL(url);
  } catch {
    // The page allows only other policies. Its default policy may still take the address.
  }
  return (url) => url;
}

export function startBrowserWorker(script: URL, events: WorkerEvents): WorkerHandle {
  // A sandboxed frame and a file have the origin "null", which is not even the same as itself.
  const isSameOrigin = script.origin === self.origin && self.origin !== "null";
  return isSameOrigin ? start(script.href, events) : startFromCopy(script, events);
}

function start(script: string, { reply, crash }: WorkerEvents): WorkerHandle {
  let worker: Worker;
  try {
    worker = new Worker((trust ??= createTrust())(script));
  } catch (cause) {
    const advice = messageOf(cause).includes("TrustedScriptURL") ? "; add weft-llm to the page's trusted-types" : "";
    throw new WeftError("unsupported", `cannot start a worker: ${messageOf(cause)}${advice}`, { cause });
  }
  worker.onmessage = ({ data }: MessageEvent<WorkerReply>) => reply(data);
  worker.onmessageerror = () => crash("its message could not be read");
  // A server that lacks the script may answer with a page, which does not parse.
  worker.onerror = ({ message }) =>
    crash(
      message && !message.includes("SyntaxError")
        ? message
        : `worker.js did not load; the page's content security policy may forbid it, or ${LOST_ASSET}`,
    );
  return {
    post: (request, transfer) => worker.postMessage(request, transfer),
    keepAlive() {},
    terminate: () => Promise.resolve(worker.terminate()),
  };
}

/**
 * Starts a worker from a Blob with a copy of its script, since the script must have the page's origin. A stub that
 * imports the script will not do: on an isolated page, WebKit demands the same origin of imports.
 */
function startFromCopy(script: URL, events: WorkerEvents): WorkerHandle {
  const lifetime = new AbortController();
  const { signal } = lifetime;
  const early: Parameters<WorkerHandle["post"]>[] = [];
  let worker: WorkerHandle | undefined;

  async function copyAndStart(): Promise<void> {
    const response = await fetch(script, { signal });
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
    const text = await response.text();
    signal.throwIfAborted();
    const copy = URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
    signal.onabort = () => URL.revokeObjectURL(copy);
    worker = start(copy, events);
    for (const message of early.splice(0)) worker.post(...message);
  }

  copyAndStart().catch((error: unknown) => {
    if (!signal.aborted)
      events.crash(`worker.js did not load: ${messageOf(error)}${error instanceof WeftError ? "" : `; ${LOST_ASSET}`}`);
  });
  return {
    post: (...message) => void (worker ? worker.post(...message) : early.push(message)),
    keepAlive() {},
    async terminate() {
      lifetime.abort();
      await worker?.terminate();
    },
  };
}
