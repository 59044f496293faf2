// Stands in for a worker where none can be started, as in a service worker. The worker's code runs on this thread.

import { instantiateWorker } from "../../bindings/inline-worker.js";
import { defer } from "../shared/defer.js";
import type { WorkerEvents, WorkerHandle } from "./platform.js";

export function startInlineWorker({ reply }: WorkerEvents): WorkerHandle {
  // Messages are not copied. Neither side changes what it has sent.
  const receive = instantiateWorker().serve((message) => defer(() => reply(message)), defer);
  const post: WorkerHandle["post"] = (request) => defer(() => receive(request));
  return {
    post,
    keepAlive() {},
    terminate() {
      // Its calls have been aborted, so all but the GPU's memory goes with the next garbage collection.
      post({ kind: "call", id: -1, method: "releaseGpu", args: [], abortable: false }, []);
      return Promise.resolve();
    },
  };
}
