import { parentPort } from "node:worker_threads";
import { serve } from "./serve.js";

const port = parentPort!;
// Node drains a busy MessageChannel before it looks at other ports, so yielding through one would hide an abort.
port.on(
  "message",
  serve((reply, transfer) => port.postMessage(reply, transfer), setImmediate),
);
