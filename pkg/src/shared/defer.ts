// Yields to the event loop in a browser, by a message to itself. Browsers delay timers, but never messages.

import { Queue } from "./queue.js";

let port: MessagePort | undefined;
const waiting = /* @__PURE__ */ new Queue<() => void>();

/** Runs a function after the messages that are waiting. Functions run in the order given. */
export function defer(resume: () => void): void {
  if (!port) {
    const { port1, port2 } = new MessageChannel();
    [port, port1.onmessage] = [port2, () => waiting.shift()!()];
  }
  waiting.push(resume);
  port.postMessage(null);
}
