// Embeddings, reranking and classification. The texts of many calls wait in one queue, and share batches on one context.

import { Reduction, TextBatcher } from "../../bindings/weft.js";
import type { EmbedOptions } from "../shared/protocol.js";
import { Queue } from "../shared/queue.js";
import { listsIn, tokenCount, type TokenList, type TokenLists } from "../shared/token-lists.js";
import { ABORTED, allocateFloats, type Call, drive, isEngineError, nextTurn } from "./call.js";
import { requireHeap } from "./instance.js";
import { Lanes } from "./lanes.js";
import { model } from "./model.js";

interface Job {
  call: Call;
  texts: TokenList[];
  reduction: Reduction;
  /** Each text's result, one after the other. */
  results: Float32Array<ArrayBuffer>;
  doneNumbers: number;
  doneTexts: number;
  doneTokens: number;
  totalTokens: number;
  /** Set after a batch with this job has failed. It then gets batches of its own, to show whether it was the cause. */
  retriesAlone: boolean;
  resolve: (results: Job["results"]) => void;
  reject: (reason: unknown) => void;
}

/** A job's texts in one batch. */
interface Share {
  job: Job;
  texts: TokenList[];
}

interface Lane {
  batcher: TextBatcher;
  waiting: Queue<Job>;
  isRunning: boolean;
}

const lanes = new Lanes<Lane>(() => ({ batcher: new TextBatcher(model), waiting: new Queue(), isRunning: false }));

const sizeOfResults = (reduction: Reduction, texts: TokenList[]) =>
  texts.reduce((size, { tokens }) => size + reduction.size(tokens.length), 0);

/** Adds as many of a job's next texts as the batch has room for. It throws only if not even an empty batch has. */
function addTexts(batcher: TextBatcher, job: Job, isFirst: boolean): TokenList[] {
  let end = job.doneTexts;
  try {
    for (; end < job.texts.length; end++) {
      const { tokens, number } = job.texts[end];
      requireHeap("the text", tokens.byteLength);
      if (!batcher.add(tokens, number, job.reduction)) break;
    }
  } catch (error) {
    if (!isEngineError(error) || (isFirst && end === job.doneTexts)) throw error;
  }
  return job.texts.slice(job.doneTexts, end);
}

/** Fills the next batch from the front of the queue. */
function takeBatch({ batcher, waiting }: Lane): Share[] {
  const shares: Share[] = [];
  for (let job; (job = waiting.peek()) && !(job.retriesAlone && shares.length > 0);) {
    try {
      if (job.call.aborted) throw ABORTED;
      const texts = addTexts(batcher, job, shares.length === 0);
      if (texts.length === 0) break;
      shares.push({ job, texts });
    } catch (error) {
      job.reject(error);
    }
    waiting.shift();
    if (job.retriesAlone) break;
  }
  return shares;
}

/** A job with more texts goes to the back of the queue, so that others need not wait for its end. */
async function runBatch({ batcher, waiting }: Lane, shares: Share[]): Promise<void> {
  const [{ job: first }] = shares;
  const report = (done: number) => shares.length === 1 && first.call.report(first.doneTokens + done, first.totalTokens);
  const wanted = {
    get aborted() {
      return shares.every(({ job }) => job.call.aborted);
    },
  };
  let results: Float32Array;
  try {
    results = await drive<Float32Array>(wanted, batcher.run(report));
  } catch (error) {
    if (shares.length === 1 || !isEngineError(error)) return shares.forEach(({ job }) => job.reject(error));
    return shares.forEach(({ job }) => waiting.push(Object.assign(job, { retriesAlone: true })));
  }
  for (const { job, texts } of shares) {
    const size = sizeOfResults(job.reduction, texts);
    job.results.set(results.subarray(0, size), job.doneNumbers);
    results = results.subarray(size);
    job.doneNumbers += size;
    job.doneTexts += texts.length;
    job.doneTokens += tokenCount(texts);
    if (shares.length > 1) job.call.report(job.doneTokens, job.totalTokens);
    if (job.doneTexts === job.texts.length) job.resolve(job.results);
    else waiting.push(job);
  }
}

async function run(lane: Lane): Promise<void> {
  lane.isRunning = true;
  while (lane.waiting.length > 0) {
    // Waiting one turn lets calls that were made together share a batch.
    await nextTurn();
    const shares = takeBatch(lane);
    if (shares.length > 0) await runBatch(lane, shares);
  }
  lane.batcher.rest();
  lane.isRunning = false;
}

export const embeddingMethods = {
  /** Resolves to the embedding or the scores of one text after the other. */
  async embed(call: Call, lists: TokenLists, options: EmbedOptions) {
    requireHeap("the input", 0);
    const [texts, reduction] = [listsIn(lists), new Reduction(model, options)];
    const results = await new Promise<Float32Array<ArrayBuffer>>((resolve, reject) => {
      const results = allocateFloats(sizeOfResults(reduction, texts));
      if (texts.length === 0) return resolve(results);
      const progress = {
        doneNumbers: 0,
        doneTexts: 0,
        doneTokens: 0,
        totalTokens: tokenCount(texts),
        retriesAlone: false,
      };
      const lane = lanes.for(progress.totalTokens);
      lane.waiting.push({ call, texts, reduction, results, ...progress, resolve, reject });
      if (!lane.isRunning) void run(lane);
    }).finally(() => reduction.free());
    call.transfer.push(results.buffer);
    return results;
  },

  async tokenEmbeddings(call: Call, tokens: Uint32Array, size: number) {
    requireHeap("the tokens", tokens.byteLength);
    const out = allocateFloats(tokens.length * size);
    await drive(call, model.tokenEmbeddings(tokens, out));
    call.transfer.push(out.buffer);
    return out;
  },
};
