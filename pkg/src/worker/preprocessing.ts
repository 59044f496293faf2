// The methods that turn texts into tokens, in the model's worker and in a text worker.

import { Preprocessor } from "../../bindings/weft.js";
import type { SplitSettings } from "../shared/protocol.js";
import { Semaphore } from "../shared/queue.js";
import { ABORTED, type Call, nextTurn } from "./call.js";
import { hasHeap, heapForText, requireHeap } from "./instance.js";
import { model } from "./model.js";
import { splitText } from "./splitting.js";

let preprocessor: Preprocessor | undefined;

/** What is built on the engine's own methods. */
const derived = {
  countTokens: (texts: string[]) =>
    Uint32Array.from(texts, (text) => preprocessor!.tokenize(text, false, false).length),
  splitText: (text: string, settings: SplitSettings) => splitText(preprocessor!, text, settings),
};

export type Preprocessing = Omit<Preprocessor, "free" | typeof Symbol.dispose> & typeof derived;

/** The most heap for a character: of a text without any spaces, and of JSON that is copied for each way to render it. */
const HEAP_PER_CHARACTER = { text: 192, request: 768 };
const READS_ONLY_TEXT: readonly (keyof Preprocessing)[] = [
  "tokenize",
  "tokenizeWithOffsets",
  "detokenize",
  "countTokens",
  "splitText",
  "encodeClassified",
  "encodeDocument",
  "encodeContinuations",
];

/** Larger inputs take turns, between which the worker hears of aborts and answers other calls. */
const MAX_INSTANT_SIZE = 2048;
const turns = new Semaphore(1);

function run(call: Call, method: keyof Preprocessing, args: unknown[]): unknown {
  const owner = (method in derived ? derived : preprocessor) as Preprocessing;
  const result = (owner[method] as (...args: unknown[]) => unknown)(...args);
  for (const part of [result].flat()) if (part instanceof Uint32Array) call.transfer.push(part.buffer as ArrayBuffer);
  return result;
}

function runBriefly(call: Call, method: keyof Preprocessing, args: unknown[], size: number): unknown {
  const bytes = READS_ONLY_TEXT.includes(method)
    ? size * HEAP_PER_CHARACTER.text
    : size * HEAP_PER_CHARACTER.request + Preprocessor.briefHeapBytes();
  if (!hasHeap(bytes)) return undefined;
  preprocessor ??= model.preprocessor();
  return run(call, method, args);
}

export const preprocessingMethods = {
  /** Gives undefined where the model's worker cannot spare the time or the memory. */
  preprocess(call: Call, method: keyof Preprocessing, args: unknown[], size: number): unknown {
    if (size <= MAX_INSTANT_SIZE) return runBriefly(call, method, args, size);
    return turns.run(async () => {
      if (!call.aborted) await nextTurn();
      if (call.aborted) throw ABORTED;
      return runBriefly(call, method, args, size);
    });
  },

  /** Makes this worker a text worker. */
  openPreprocessor(_: Call, header: Uint8Array) {
    requireHeap("the vocabulary", header.length);
    preprocessor = new Preprocessor(header);
  },

  preprocessAlone(call: Call, method: keyof Preprocessing, args: unknown[]) {
    requireHeap("the text", typeof args[0] === "string" ? heapForText(args[0]) : 0);
    return run(call, method, args);
  },
};
