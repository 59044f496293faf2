// Scores. Calls wait in a queue for a context, so that they reuse each other's prompts and short ones share batches.

import { Scorer } from "../../bindings/weft.js";
import type { ContextSizes } from "../shared/protocol.js";
import { Queue } from "../shared/queue.js";
import { entriesOf, joinWords, listsIn, tokenCount, type TokenLists } from "../shared/token-lists.js";
import { ABORTED, type Call, drive, isEngineError, nextTurn } from "./call.js";
import { requireHeap } from "./instance.js";
import { Lanes } from "./lanes.js";
import { model } from "./model.js";

interface Job {
  call: Call;
  /** The prompt, and then its continuations. */
  lists: TokenLists;
  scoredTokens: number;
  entries: number;
  resolve: (scores: Float32Array) => void;
  reject: (reason: unknown) => void;
}

/** The engine is shown this much of the queue, and takes as many calls from its front as are worth running together. */
const OFFERED = { jobs: 16, words: 1 << 16 };

const wordsOf = (jobs: Job[]) => jobs.reduce((words, { lists }) => words + lists.length, 0);

class ScoringLane {
  readonly #scorer = new Scorer(model);
  readonly #waiting = new Queue<Job>();
  /** The front of the queue. */
  #offered: Job[] = [];
  #isRunning = false;

  add(job: Job, sizes: ContextSizes): void {
    this.#waiting.push(job);
    if (!this.#isRunning) void this.#run(sizes);
  }

  async #run(sizes: ContextSizes): Promise<void> {
    this.#isRunning = true;
    while (this.#offered.length + this.#waiting.length > 0) {
      // Waiting one turn lets calls that were made together share a batch.
      await nextTurn();
      this.#fillOffer();
      if (this.#offered.length > 0) await this.#runFront(this.#offered, sizes);
    }
    this.#isRunning = false;
  }

  #fillOffer(): void {
    const offered = (this.#offered = this.#offered.filter((job) => !job.call.aborted || job.reject(ABORTED)));
    for (let job; (job = this.#waiting.peek()) && offered.length < OFFERED.jobs; offered.push(this.#waiting.shift()!)) {
      if (offered.length > 0 && wordsOf([...offered, job]) > OFFERED.words) return;
    }
  }

  /** Runs the first of these jobs, and perhaps more, and takes them off the queue. */
  async #runFront(jobs: Job[], sizes: ContextSizes): Promise<void> {
    const [{ call }] = jobs;
    let scores: Float32Array;
    try {
      if (call.aborted) throw ABORTED;
      const words = joinWords(jobs.map(({ lists }) => lists));
      requireHeap("the texts", words.byteLength);
      scores = await drive<Float32Array>(call, this.#scorer.score(words, sizes, call.report));
    } catch (error) {
      // Running the first alone shows whether it was the cause.
      if (jobs.length > 1 && isEngineError(error)) return this.#runFront(jobs.slice(0, 1), sizes);
      return this.#offered.shift()!.reject(error);
    }
    const wasShared = scores.length > 2 * jobs[0].scoredTokens;
    for (let start = 0; start < scores.length;) {
      const { call, scoredTokens, entries, resolve } = this.#offered.shift()!;
      if (wasShared) call.report(entries, entries);
      resolve(scores.slice(start, (start += 2 * scoredTokens)));
    }
  }
}

const lanes = new Lanes(() => new ScoringLane());

export const scoringMethods = {
  /** Resolves to two numbers for each token of the continuations: its log-probability, and 1 if it is the likeliest. */
  score(call: Call, prompt: Uint32Array, continuations: TokenLists, sizes: ContextSizes) {
    const all = listsIn(continuations);
    const scoredTokens = tokenCount(all);
    if (scoredTokens === 0) return new Float32Array();
    const lists = joinWords([[prompt.length, all.length], prompt, continuations]);
    const entries = prompt.length + entriesOf(all);
    return new Promise<Float32Array>((resolve, reject) => {
      lanes.for(entries).add({ call, lists, scoredTokens, entries, resolve, reject }, sizes);
    });
  },
};
