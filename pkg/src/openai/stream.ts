// Turns a running request's events into chunks, and chunks into a whole reply. Generation never waits for the reader,
// as the size of the context bounds how many chunks can pile up.

import { WeftError } from "../shared/errors.js";
import type * as events from "../shared/events.js";
import { randomHex } from "../shared/hex.js";
import type { JobOptions } from "../shared/types.js";
import type { CheckedRequest, ServedModel } from "./request.js";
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

/** The build puts the version of package.json here. */
declare const WEFT_VERSION: string;

export const randomId = (prefix: string): string => prefix + randomHex(12);

/** Starts generating, and resolves to the stream once the worker has accepted the request. */
export function startStream<Name, Choice>(
  { channel, info, runtime, context }: ServedModel,
  { json, chain, n, streams, includesUsage, reportsProgress, timesEachToken }: CheckedRequest,
  format: ChunkFormat<Name, Choice>,
  { signal, onProgress }: JobOptions,
): Promise<AsyncIterable<Chunk<Name, Choice>>> {
  signal?.throwIfAborted();
  const stopper = new AbortController();
  let output: ReadableStreamDefaultController<Chunk<Name, Choice>>;
  const chunks = new ReadableStream<Chunk<Name, Choice>>({
    start: (controller) => (output = controller),
    cancel: () => stopper.abort(),
  });
  const header = {
    id: randomId(format.idPrefix),
    object: format.object,
    created: Math.floor(Date.now() / 1000),
    model: info.name,
    system_fingerprint: ["weft", WEFT_VERSION, runtime.backend, runtime.simd, info.quantization].join("-"),
    ...format.header,
    ...(includesUsage && { usage: null }),
  };
  const send = (choices: (Choice | undefined)[], more?: object) => {
    if (!choices.includes(undefined)) output.enqueue({ ...header, choices: choices as Choice[], ...more });
  };

  let promptLengths: number[];
  let unfinished: number;
  const lengthOf = (choice: number) => promptLengths[Math.floor(choice / n)];
  const [choiceStats, evaluated, startedAt] = [[] as events.ChoiceStats[], [] as number[], performance.now()];

  function accept(accepted: events.Accepted): void {
    ({ promptLengths } = accepted);
    unfinished = promptLengths.length * n;
    for (let index = 0; index < unfinished; index++) {
      const { unenforced } = accepted;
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
          return resolve(readOnce(chunks, signal, generation));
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

    const abort = () => stopper.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    const generation = channel.call("generate", [json, chain, n, context], { signal: stopper.signal, onEvent });
    generation.catch(reject).finally(() => {
      signal?.removeEventListener("abort", abort);
      // After a failure the stream is closed, as an error would drop its unread chunks. `readOnce` throws after them.
      if (stopper.signal.aborted) output.error(stopper.signal.reason);
      else output.close();
    });
  });
}

/**
 * Iterates over the chunks, which Safari's ReadableStream cannot do itself. If `end` rejects, so does the last read.
 */
function readOnce<T>(
  chunks: ReadableStream<T>,
  signal: AbortSignal | undefined,
  end: Promise<unknown>,
): AsyncIterable<T> {
  return {
    [Symbol.asyncIterator]() {
      if (chunks.locked) throw new WeftError("invalid-state", "a stream can be read only once");
      const reader = chunks.getReader();
      let left = false;
      return {
        async next() {
          const result = await reader.read();
          if (result.done) {
            if (!left) await end;
            return { done: true, value: undefined };
          }
          // An abort must also stop a slow reader, which may still have chunks to read when the worker is long done.
          signal?.throwIfAborted();
          return result;
        },
        async return() {
          left = true;
          await reader.cancel().catch(() => {});
          return { done: true, value: undefined };
        },
      };
    },
  };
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
