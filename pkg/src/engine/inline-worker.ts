// Stands in for a worker where none can be started, as in a service worker. The worker's code runs on this thread.

import { instantiateWorker } from "../../bindings/inline-worker.js";
import { defer } from "../shared/defer.js";
import type { WorkerRequest } from "../shared/protocol.js";
import type { WorkerEvents, WorkerHandle } from "./platform.js";

export function startInlineWorker({ reply }: WorkerEvents): WorkerHandle {
  // Messages are not copied. Neither side changes what it has sent.
  let receive: ((request: WorkerRequest) => void) | undefined;
  receive = instantiateWorker().serve((message) => defer(() => reply(message)), defer);
  const post = (request: WorkerRequest) => defer(() => receive?.(request));
  return {
    post,
    keepAlive() {},
    terminate() {
      post({ kind: "call", id: -1, method: "releaseGpu", args: [], abortable: false });
      // Its calls have been aborted, so its memory goes with the next garbage collection, even if the model is still held.
      return new Promise((resolve) => defer(() => resolve((receive = undefined))));
    },
  };
}
