// A page's long work: tasks that run one at a time, with their progress and what came of the last.

import { batch, computed, signal } from "@preact/signals";
import type { JobOptions, Progress } from "weft-llm";
import { stopwatch } from "./format.js";
import { type Notice, noticeOf } from "./notice.js";

/** What a task passes on to the package's long calls. */
export type JobControls = Required<JobOptions>;

/** A task may return a notice to show. If it throws, the notice says what the failure means. */
export type Task = (job: JobControls) => Promise<Notice | void>;

export interface TimedProgress extends Progress {
  /** It is not a finite number until the pace is known. */
  secondsLeft: number;
}

/** The pace is taken from this many recent seconds, since a resumed download starts with a rush from the disk. */
const PACE_SECONDS = 10;

function estimator(): (progress: Progress) => TimedProgress {
  const elapsed = stopwatch();
  const recent: { done: number; at: number }[] = [];
  return (progress) => {
    const { done, total } = progress;
    const now = elapsed();
    recent.push({ done, at: now });
    while (recent.length > 2 && now - recent[1].at > PACE_SECONDS) recent.shift();
    return { ...progress, secondsLeft: ((now - recent[0].at) * (total - done)) / (done - recent[0].done) };
  };
}

export class Activity {
  /** The labels of the running task and of those that wait for it. */
  readonly #labels = signal<string[]>([]);
  readonly label = computed(() => this.#labels.value.at(0));
  readonly busy = computed(() => this.#labels.value.length > 0);
  readonly progress = signal<TimedProgress>();
  readonly notice = signal<Notice>();
  #controller = new AbortController();
  #finished = Promise.resolve();

  /** Starts a task once the earlier ones have ended. Never rejects. */
  enqueue(label: string, task: Task): Promise<void> {
    const { signal } = this.#controller;
    this.#labels.value = [...this.#labels.peek(), label];
    return (this.#finished = this.#finished.then(async () => {
      const notice = await this.#attempt(task, signal);
      batch(() => {
        this.#labels.value = this.#labels.value.slice(1);
        this.progress.value = undefined;
        this.notice.value = notice ?? undefined;
      });
    }));
  }

  /** Starts a task in place of the earlier ones. */
  run(label: string, task: Task): Promise<void> {
    this.cancel();
    return this.enqueue(label, task);
  }

  /** Cancels the running task and all that wait. */
  cancel(): void {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  async #attempt(task: Task, signal: AbortSignal): Promise<Notice | void> {
    const estimate = estimator();
    try {
      signal.throwIfAborted();
      return await task({ signal, onProgress: (progress) => void (this.progress.value = estimate(progress)) });
    } catch (error) {
      return signal.aborted ? undefined : noticeOf(error);
    }
  }
}
