// The tab that holds a shared model: it loads it, and lends its worker to the guests.

import type { Channel } from "../engine/channel.js";
import { type Loaded, loadEngine } from "../loading/load-engine.js";
import type { Recipe } from "../loading/recipe.js";
import { WeftError } from "../shared/errors.js";
import type { WorkerReply, WorkerRequest } from "../shared/protocol.js";
import type { Progress } from "../shared/types.js";
import {
  type InLobby,
  type Names,
  openChannel,
  type ToGuest,
  type ToHolder,
  whenAborted,
  whenGone,
} from "./messages.js";

/** The worker's methods that open something for their caller, and those that close it again. */
const CLOSERS: Record<string, string> = { createContext: "disposeContext", openPerplexity: "closePerplexity" };

/** Relays one guest's calls. When the guest is gone, its calls are aborted and what it has opened is freed. */
function relay(channel: Channel, onReply: (reply: WorkerReply) => void, gone: AbortSignal) {
  const calls = new Map<number, { method: string; abortable: boolean }>();
  /** From the id of each thing that is open to the method that closes it. */
  const opened = new Map<number, string>();
  const close = (method: string, id: number) =>
    channel.call(method as "disposeContext", [id], { context: id }).catch(() => {});

  const post = channel.lend((reply) => {
    if (reply.kind === "result" || reply.kind === "error") {
      const { method = "", abortable } = calls.get(reply.id) ?? {};
      if (reply.kind === "result" && method in CLOSERS) {
        const id = (reply.value as { id?: number }).id ?? (reply.value as number);
        if (gone.aborted) void close(CLOSERS[method], id);
        else opened.set(id, CLOSERS[method]);
      }
      // The worker waits for a verdict on such a call.
      if (!abortable) calls.delete(reply.id);
    }
    onReply(reply);
  });
  void whenAborted(gone).then(() => {
    for (const id of calls.keys()) post({ kind: "verdict", id, aborted: true });
    opened.forEach((method, id) => void close(method, id));
  });

  return (request: WorkerRequest) => {
    if (request.kind === "verdict") calls.delete(request.id);
    else calls.set(request.id, { method: request.method, abortable: request.abortable });
    if (request.kind === "call" && opened.get(request.context!) === request.method) opened.delete(request.context!);
    post(request);
  };
}

interface Guest {
  send: (message: Omit<ToGuest, "holder">) => void;
  gone: AbortSignal;
  /** Present once it has been let in. */
  forward?: (request: WorkerRequest) => void;
}

/** Loads the model, and serves it until the signal aborts. Rejects if it does not load. */
export async function hold(names: Names, holder: string, recipe: Recipe, signal: AbortSignal): Promise<void> {
  const guests = new Map<string, Guest>();
  let loaded: Loaded | undefined = undefined;

  function meet(id: string): Guest {
    const leaving = new AbortController();
    const gone = AbortSignal.any([signal, leaving.signal]);
    const post = openChannel<never, ToGuest>(names.inbox(id), gone);
    whenGone(names, id, signal, () => (guests.delete(id), leaving.abort()));
    const guest: Guest = { send: (message) => post({ holder, ...message }), gone };
    guests.set(id, guest);
    return guest;
  }

  function answer(guest: Guest): void {
    if (!loaded || guest.forward) return guest.send({});
    guest.forward = relay(loaded.engine.channel, (reply) => guest.send({ reply }), guest.gone);
    guest.send({ facts: loaded.facts });
  }

  const knock = ({ guest }: InLobby) => guest && answer(guests.get(guest) ?? meet(guest));
  openChannel<InLobby, InLobby>(names.lobby, signal, knock)({ holder });
  openChannel(names.requests(holder), signal, ({ guest, request }: ToHolder) => guests.get(guest)?.forward?.(request));

  const onProgress = (progress: Progress) => guests.forEach(({ send }) => send({ progress }));
  const { engine } = (loaded = await loadEngine(recipe, { signal, onProgress }));
  engine.onEnd = ({ code, message }) =>
    guests.forEach(({ send }) => send({ failure: { code, message, isGpus: !!engine.loss } }));
  guests.forEach(answer);
  await whenAborted(signal);
  await engine.end(new WeftError("disposed", "the model is disposed"));
}
