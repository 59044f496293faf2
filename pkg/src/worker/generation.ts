// Feeds requests to the engine's scheduler, and runs it for as long as there are any.

import { Generation } from "../../bindings/weft.js";
import type { Accepted, ChoiceEvent, GenerationEvent } from "../shared/events.js";
import type { ContextSizes, EncodedChain } from "../shared/protocol.js";
import { ABORTED, type Call, drive, nextTurn } from "./call.js";
import { requireHeap } from "./instance.js";
import { model } from "./model.js";

interface RunningRequest {
  call: Call;
  unfinished: number;
  resolve: () => void;
  reject: (reason: unknown) => void;
}

/** Each choice has a copy of its prompt. The heap that is required for tokenizing a prompt also holds this many. */
const PROMPT_COPIES_PER_CHECK = 4;

const requests = new Map<number, RunningRequest>();
let generation: Generation | undefined;
let isRunning = false;
let nextId = 0;

function end(id: number): RunningRequest | undefined {
  const request = requests.get(id);
  requests.delete(id);
  return request;
}

function forward(id: number, event: ChoiceEvent): void {
  const request = requests.get(id);
  request?.call.emit(event);
  if (request && event.type === "finished" && --request.unfinished === 0) end(id)?.resolve();
}

function fail(id: number, reason: unknown): void {
  end(id)?.reject(reason);
}

async function run(generation: Generation): Promise<void> {
  isRunning = true;
  try {
    // Waiting one turn lets requests that were made together share their first batch.
    await nextTurn();
    while (requests.size > 0) await drive({ aborted: false }, generation.run(forward, fail));
  } catch (trap) {
    for (const id of requests.keys()) fail(id, trap);
  }
  isRunning = false;
}

export const generationMethods = {
  /** The sizes of the context that requests share, with the defaults filled in. */
  generationSizes: (_: Call, options: ContextSizes) => Generation.sizes(model, options) as Required<ContextSizes>,

  /** Each of the request's prompts gets `n` choices. */
  generate(call: Call, request: string, chain: EncodedChain, n: number, options: ContextSizes): Promise<void> {
    const [scheduler, id] = [(generation ??= new Generation(model, options)), nextId++];
    requireHeap("the request", request.length * Math.ceil(n / PROMPT_COPIES_PER_CHECK));
    const accepted = scheduler.submit(model, id, request, chain) as Accepted;
    call.emit({ type: "accepted", ...accepted } satisfies GenerationEvent);
    call.onAbort = () => {
      scheduler.cancel(id);
      fail(id, ABORTED);
    };
    return new Promise((resolve, reject) => {
      requests.set(id, { call, unfinished: accepted.promptLengths.length * n, resolve, reject });
      if (!isRunning) void run(scheduler);
    });
  },
};
