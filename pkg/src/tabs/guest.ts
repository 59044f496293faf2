// A tab that uses a shared model: it finds the holder, or becomes the holder itself.

import type { EnginePlatform, WorkerEvents } from "../engine/platform.js";
import { Workers } from "../engine/workers.js";
import type { LoadedFacts } from "../loading/load-engine.js";
import type { Recipe } from "../loading/recipe.js";
import { randomHex } from "../shared/bytes.js";
import { WeftError } from "../shared/errors.js";
import { notify, onAbort } from "../shared/job.js";
import type { JobOptions } from "../shared/types.js";
import { hold } from "./holder.js";
import {
  type InLobby,
  type Names,
  openChannel,
  type ToGuest,
  type ToHolder,
  whenAborted,
  whenGone,
} from "./messages.js";

const KNOCK_MS = 1000;
/** A browser may freeze a tab and leave it its locks. Knocks are counted, and not time, since this tab may have slept too. */
const MOST_UNANSWERED_KNOCKS = 10;

/** The holder has closed or fallen silent. Nothing is wrong with the model, so a call can be made again. */
export class HolderGone extends WeftError {
  constructor(readonly isSilent = false) {
    super("device-lost", `the tab that held the model ${isSilent ? "does not answer" : "has let go of it"}`);
  }
}

export class GpuFailure extends WeftError {}

export interface Visit {
  workers: Workers;
  facts: LoadedFacts;
}

/** One attempt at reaching the model, which lasts until its holder is lost or the model is disposed of. */
function visit(names: Names, recipe: Recipe, { signal, onProgress }: JobOptions, steals: boolean): Promise<Visit> {
  return new Promise((resolve, reject) => {
    const [guest, leaving, queueing] = [randomHex(8), new AbortController(), new AbortController()];
    const left = leaving.signal;
    let [unanswered, isWaiting] = [0, true];
    let holder: string | undefined;
    let workers: Workers | undefined;
    let events: WorkerEvents;
    /** Settles once this tab has let go of the weights, if it held them. */
    let holding: Promise<unknown> | undefined;

    function fail(error: unknown): void {
      if (left.aborted) return;
      // The workers for texts and pictures finish what they have, and then end by themselves.
      workers?.channel.close((workers.loss = error as WeftError));
      leaving.abort();
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- An abort's reason may be anything.
      reject(error);
    }

    const link: Pick<EnginePlatform, "startWorker"> = {
      startWorker(given) {
        events = given;
        const post = openChannel<never, ToHolder>(names.requests(holder!), left);
        return {
          post: (request) => post({ guest, request }),
          keepAlive: (alive) => void (isWaiting = alive),
          terminate: async () => void (leaving.abort(), await holding),
        };
      },
    };

    function enter(from: string, facts: LoadedFacts): void {
      ignoreAbort();
      holder = from;
      queueing.abort();
      whenGone(names, from, left, () => fail(new HolderGone()));
      workers = new Workers(recipe.platform, recipe.engineOptions, link);
      resolve({ workers, facts });
    }

    function receive({ holder: from, progress, facts, reply, failure }: ToGuest): void {
      if (from !== (holder ?? from)) return;
      unanswered = 0;
      if (progress) notify(onProgress, progress, fail);
      if (facts) enter(from, facts);
      if (reply) events.reply(reply);
      if (failure) fail(new (failure.isGpus ? GpuFailure : WeftError)(failure.code, failure.message));
    }

    function start(): Promise<void> {
      if (left.aborted) return Promise.resolve();
      openChannel(names.inbox(guest), left, receive);
      const knock = () => post({ guest });
      const post = openChannel<InLobby, InLobby>(names.lobby, left, ({ holder: announced }) => {
        if (!announced || announced === holder) return;
        // A frozen holder keeps its own lock, so only this tells that another tab has taken over.
        if (holder) fail(new HolderGone());
        else knock();
      });
      const timer = setInterval(() => {
        if (!isWaiting) return;
        if (unanswered++ < MOST_UNANSWERED_KNOCKS) knock();
        else fail(new HolderGone(true));
      }, KNOCK_MS);
      knock();
      // A lock that is stolen rejects, and so does a request that was called off.
      const queue = steals ? { steal: true } : { signal: AbortSignal.any([left, queueing.signal]) };
      navigator.locks
        .request(
          names.model,
          queue,
          () => (holding = left.aborted || holder ? undefined : hold(names, guest, recipe, left).catch(fail)),
        )
        .catch(() => holding && fail(new HolderGone()));
      return whenAborted(left).then(() => clearInterval(timer));
    }

    signal?.throwIfAborted();
    const ignoreAbort = onAbort(signal, () => fail(signal?.reason));
    left.addEventListener("abort", ignoreAbort);
    navigator.locks.request(names.alive(guest), start).catch(fail);
  });
}

/** Resolves once some tab has the model. `loss` is how the last one was lost. */
export async function join(names: Names, recipe: Recipe, job: JobOptions, loss?: unknown): Promise<Visit> {
  for (;;) {
    try {
      return await visit(names, recipe, job, loss instanceof HolderGone && loss.isSilent);
    } catch (error) {
      if (!(error instanceof HolderGone)) throw error;
      loss = error;
    }
  }
}
