// How the tabs that share a model find and tell each other things.
//
// Every user of the model is a *guest*, with a random id. The guest that gets the model's lock is also the *holder*: it loads
// the model, and relays the guests' calls to its worker. Each guest keeps a lock of its own for as long as it lives, so
// another learns of its end, however sudden, by being granted that lock.

import type { LoadedFacts } from "../loading/load-engine.js";
import type { WeftErrorCode } from "../shared/errors.js";
import type { WorkerReply, WorkerRequest } from "../shared/protocol.js";
import type { Progress } from "../shared/types.js";

export interface ToHolder {
  guest: string;
  request: WorkerRequest;
}

/** With nothing but its sender, it only shows that the holder is there. */
export interface ToGuest {
  holder: string;
  progress?: Progress;
  facts?: LoadedFacts;
  reply?: WorkerReply;
  /** Why its engine has ended. */
  failure?: { code: WeftErrorCode; message: string; isGpus: boolean };
}

/** A guest knocks, to be let in or to hear whether the holder is still there. A new holder announces itself. */
export type InLobby = { guest?: string; holder?: string };

/** The names of a model's locks and channels. */
export const namesFor = (model: string) => ({
  model,
  lobby: `${model} lobby`,
  inbox: (guest: string) => `${model} to ${guest}`,
  requests: (holder: string) => `${model} for ${holder}`,
  alive: (guest: string) => `${model} ${guest} lives`,
});

export type Names = ReturnType<typeof namesFor>;

/** A channel that closes when the signal aborts. Returns a function that posts to it. */
export function openChannel<In, Out>(name: string, signal: AbortSignal, onMessage?: (message: In) => void) {
  const channel = new BroadcastChannel(name);
  if (onMessage) channel.onmessage = ({ data }: MessageEvent<In>) => onMessage(data);
  signal.addEventListener("abort", () => channel.close());
  return (message: Out) => void (signal.aborted || channel.postMessage(message));
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener("abort", () => resolve())));
}

/** Calls `then` once a guest has left or its tab has closed, unless the signal aborts first. */
export function whenGone(names: Names, guest: string, signal: AbortSignal, then: () => void): void {
  navigator.locks
    .request(names.alive(guest), { mode: "shared", signal }, () => signal.aborted || then())
    .catch(() => {});
}
