// Feeds requests to the engine's scheduler, and runs it for as long as there are any.

import { Generation, Prompts } from "../../bindings/weft.js";
import type { ChoiceEvent, GenerationEvent } from "../shared/events.js";
import type { ContextSizes, GenerationRequest } from "../shared/protocol.js";
import { Semaphore } from "../shared/queue.js";
import { listsIn } from "../shared/token-lists.js";
import type { Unenforced } from "../shared/types.js";
import { ABORTED, type Call, drive, GRAMMAR_SLICE_MS, nextTurn } from "./call.js";
import { heapForText, requireHeap } from "./instance.js";
import { model } from "./model.js";

interface RunningRequest {
  call: Call;
  onFinishedChoice: () => void;
  reject: (reason: unknown) => void;
}

/** The engine is given this many choices more than it has slots, to choose from. All others wait here, outside its heap. */
const WAITING_CHOICES = 64;
/** A prompt of this many tokens takes about as much heap as a choice with a grammar, and so counts as one more. */
const TOKENS_PER_CHOICE = 16_384;
/** What the engine makes of a token of a prompt, and of a value in a request's JSON. */
const HEAP_PER_TOKEN = 40;
const HEAP_PER_JSON_VALUE = 192;

const requests = new Map<number, RunningRequest>();
let admission: Semaphore | undefined;
let generation: Generation | undefined;
let isRunning = false;
let nextId = 0;

function forward(id: number, event: ChoiceEvent): void {
  const request = requests.get(id);
  request?.call.emit(event);
  if (event.type === "finished") request?.onFinishedChoice();
}

function fail(id: number, reason: unknown): void {
  requests.get(id)?.reject(reason);
  requests.delete(id);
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

/** The sizes of the context that requests share, with the defaults filled in. */
function sizesOf(options: ContextSizes): Required<ContextSizes> {
  requireHeap("the request", 0);
  return Generation.sizes(model, options) as Required<ContextSizes>;
}

/** Hands a request to the engine, and resolves when its last choice has finished. */
async function submit(call: Call, request: GenerationRequest, options: ContextSizes, onFinished: () => number) {
  const { prompts, vectors, vectorSize, reply, chain, settings, interventions } = request;
  const [scheduler, id] = [(generation ??= new Generation(model, options)), nextId++];
  const values = reply.split(/[,[{]/).length;
  const texts = heapForText(reply) + heapForText(chain) + heapForText(settings);
  const ofPrompts = HEAP_PER_TOKEN * prompts.length + 1.25 * (vectors.byteLength + interventions[1].byteLength);
  requireHeap("the request", ofPrompts + HEAP_PER_JSON_VALUE * values + 2 * texts);
  const reading = scheduler.submit(
    model,
    id,
    new Prompts(model, prompts, vectors, vectorSize, ...interventions),
    reply,
    chain,
    settings,
  );
  const unenforced = await drive<Unenforced[]>(call, reading, GRAMMAR_SLICE_MS);
  call.emit({ type: "accepted", unenforced } satisfies GenerationEvent);
  call.onAbort = () => {
    scheduler.cancel(id);
    fail(id, ABORTED);
  };
  return new Promise<void>((resolve, reject) => {
    requests.set(id, { call, reject, onFinishedChoice: () => onFinished() === 0 && requests.delete(id) && resolve() });
    if (!isRunning) void run(scheduler);
  });
}

/** Drops the cached prompts of adapters that have been disposed of. */
export const dropDisposed = (): void => generation?.dropDisposed();

export const generationMethods = {
  generationSizes: (_: Call, options: ContextSizes) => sizesOf(options),

  async generate(call: Call, request: GenerationRequest, options: ContextSizes): Promise<void> {
    const queue = (admission ??= new Semaphore(sizesOf(options).sequences + WAITING_CHOICES));
    const weightOfPrompts = Math.floor(
      (request.prompts.length + (request.vectors.byteLength + request.interventions[1].byteLength) / HEAP_PER_TOKEN) /
        TOKENS_PER_CHOICE,
    );
    let unfinished = listsIn(request.prompts).length * request.n;
    await queue.acquire(unfinished + weightOfPrompts);
    try {
      if (call.aborted) throw ABORTED;
      requireHeap("the request", 0);
      await submit(call, request, options, () => (queue.release(), --unfinished));
    } finally {
      queue.release(unfinished + weightOfPrompts);
    }
  },
};
