// Turns a running request's events into chunks, and chunks into a whole reply. Generation never waits for the reader,
// as the size of the context bounds how many chunks can pile up.

import type * as events from "../shared/events.js";
import { randomHex } from "../shared/bytes.js";
import { onAbort } from "../shared/job.js";
import { toJson } from "../shared/texts.js";
import { listsIn } from "../shared/token-lists.js";
import type { JobOptions } from "../shared/types.js";
import { VERSION } from "../shared/version.js";
import { ChunkQueue } from "./chunk-queue.js";
import { insertPictures } from "./pictures.js";
import type { CheckedRequest, PromptSource, ServedModel } from "./request.js";
import type { ChunkExtras, ReplyHeader, Timings, Usage } from "./types.js";
import { sum, usageAndTimings } from "./usage.js";

/** How a route writes the parts of a choice. Where it returns nothing, no chunk is sent. */
export interface ChunkFormat<Name, Choice> {
  object: Name;
  idPrefix: string;
  /** What each chunk has beside the header that all routes share. */
  header?: object;
  opening(index: number, promptLength: number): Choice | undefined;
  /** A part that adds nothing, for a chunk that only reports progress. */
  empty(index: number): Choice;
  prompt?(event: events.PromptEvent): Choice;
  delta(event: events.DeltaEvent): Choice | undefined;
  closing(event: events.FinishedEvent): Choice;
}

export interface Chunk<Name, Choice> extends ReplyHeader, ChunkExtras {
  object: Name;
  choices: Choice[];
}

export const randomId = (prefix: string): string => prefix + randomHex(12);

/** Starts generating, and resolves to the stream once the worker has accepted the request. */
export async function startStream<Name, Choice>(
  { engine, info, context, vision }: ServedModel,
  { input, pictures = [], healed }: PromptSource,
  checked: CheckedRequest,
  format: ChunkFormat<Name, Choice>,
  { signal, onProgress }: JobOptions,
): Promise<AsyncIterable<Chunk<Name, Choice>>> {
  const { chain, interventions, n, streams, includesUsage, reportsProgress, timesEachToken } = checked;
  const promptRequest = toJson("the request", { input, reply: checked.reply, contextSize: context.contextSize });
  const settings = toJson("the request", { ...checked.generationSettings, healed });
  const [prompts, reply] = await engine.preprocess("encodePrompts", [promptRequest], signal);
  const patches = await insertPictures(vision, pictures, prompts, { signal, onProgress });
  signal?.throwIfAborted();
  const [stopper, chunks] = [new AbortController(), new ChunkQueue<Chunk<Name, Choice>>()];
  const header = {
    id: randomId(format.idPrefix),
    object: format.object,
    created: Math.floor(Date.now() / 1000),
    model: info.name,
    system_fingerprint: ["weft", VERSION, engine.runtime.backend, engine.runtime.simd, info.quantization].join("-"),
    ...format.header,
    ...(includesUsage && { usage: null }),
  };
  const send = (choices: (Choice | undefined)[], more?: object) => {
    if (!choices.includes(undefined)) chunks.push({ ...header, choices: choices as Choice[], ...more });
  };

  const promptLengths = listsIn(prompts).map(({ tokens }) => tokens.length);
  let unfinished = promptLengths.length * n;
  const lengthOf = (choice: number) => promptLengths[Math.floor(choice / n)];
  const [choiceStats, evaluated, startedAt] = [[] as events.ChoiceStats[], [] as number[], performance.now()];

  function accept({ unenforced }: events.AcceptedEvent): void {
    for (let index = 0; index < unfinished; index++) {
      send([format.opening(index, lengthOf(index))], index === 0 && unenforced.length > 0 ? { unenforced } : {});
    }
  }

  function progress({ choice, done, reused }: events.ProgressEvent): void {
    if (choice % n !== 0 || done <= evaluated[choice]) return;
    // As in llama.cpp, the first report is of the cache alone.
    for (const processed of !reportsProgress ? [] : choice in evaluated ? [done] : [reused, done]) {
      const time_ms = processed === reused ? 0 : Math.round(performance.now() - startedAt);
      send([format.empty(choice)], { prompt_progress: { total: lengthOf(choice), cache: reused, processed, time_ms } });
    }
    evaluated[choice] = done;
    return onProgress?.({ stage: "evaluate", done: sum(evaluated), total: sum(promptLengths) });
  }

  function finish(event: events.FinishedEvent): void {
    choiceStats[event.choice] = event.stats;
    const closing = [format.closing(event)];
    if (--unfinished > 0) return send(closing);
    const { usage, timings } = usageAndTimings(promptLengths, choiceStats);
    if (streams && !includesUsage) return send(closing, { timings });
    send(closing);
    send([], { usage, timings });
  }

  return new Promise((resolve, reject) => {
    function onEvent(event: events.GenerationEvent): void {
      switch (event.type) {
        case "accepted":
          accept(event);
          return resolve(chunks.readOnce(signal, () => stopper.abort()));
        case "progress":
          return progress(event);
        case "prompt":
          return send([format.prompt?.(event)]);
        case "delta": {
          const soFar = timesEachToken && event.step && usageAndTimings([lengthOf(event.choice)], [event.step[1]]);
          return send([format.delta(event)], soFar ? { timings: soFar.timings } : {});
        }
        case "finished":
          return finish(event);
      }
    }

    const request = { prompts, ...patches, reply, settings, interventions, chain, n };
    const ignoreAbort = onAbort(signal, () => stopper.abort(signal?.reason));
    const job = { signal: stopper.signal, onEvent, transfer: [prompts.buffer, patches.vectors.buffer] };
    const generation = engine.call("generate", [request, context], job).finally(ignoreAbort);
    generation.catch(reject);
    chunks.endWith(generation);
  });
}

/** Reads a stream to its end, and has `join` make each choice from its parts. */
export async function collect<ChunkChoice extends { index: number }, Choice>(
  stream: AsyncIterable<Chunk<unknown, ChunkChoice>>,
  join: (parts: ChunkChoice[], index: number) => Choice,
): Promise<ReplyHeader & { choices: Choice[]; usage: Usage; timings: Timings }> {
  const [parts, whole] = [[] as ChunkChoice[][], {}];
  for await (const chunk of stream) {
    for (const part of chunk.choices) (parts[part.index] ??= []).push(part);
    Object.assign(whole, chunk);
  }
  return { ...(whole as ReplyHeader & { usage: Usage; timings: Timings }), choices: parts.map(join) };
}

/**
 * Turns each chunk of a stream into any number of others. Unlike a generator, it passes a `return` on at once, even
 * while it waits for a chunk or before the first.
 */
export function flatMapped<From, To>(stream: AsyncIterable<From>, convert: (chunk: From) => To[]): AsyncIterable<To> {
  const [chunks, ready] = [stream[Symbol.asyncIterator](), [] as To[]];
  async function next(): Promise<IteratorResult<To>> {
    while (ready.length === 0) {
      const chunk = await chunks.next();
      if (chunk.done) return { done: true, value: undefined };
      ready.push(...convert(chunk.value));
    }
    return { value: ready.shift()! };
  }
  return { [Symbol.asyncIterator]: () => ({ next, return: () => chunks.return!() as Promise<IteratorResult<To>> }) };
}
