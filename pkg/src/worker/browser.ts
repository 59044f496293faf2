// The worker's entry point in a browser. It is built as a classic script, which is all that some pages can start.

import { defer } from "../shared/defer.js";
import type { WorkerRequest } from "../shared/protocol.js";
import { serve } from "./serve.js";

const receive = serve((reply, transfer) => self.postMessage(reply, { transfer }), defer);
self.onmessage = ({ data }: MessageEvent<WorkerRequest>) => receive(data);
self.onmessageerror = () => self.postMessage({ kind: "fatal", message: "it could not read a message" });
