// The worker's end of the messages: its methods, and the loop that answers calls. `engine/channel.ts` is the other end.

import type { WorkerReply, WorkerRequest } from "../shared/protocol.js";
import { adapterMethods } from "./adapters.js";
import { ABORTED, type Call, isEngineError, setScheduler } from "./call.js";
import { contextMethods } from "./contexts.js";
import { embeddingMethods } from "./embedding.js";
import { evaluationMethods } from "./evaluation.js";
import { generationMethods } from "./generation.js";
import { gpuMethods } from "./gpu.js";
import { causeOfTrap, instanceMethods } from "./instance.js";
import { modelMethods } from "./model.js";
import { imageEncoderMethods } from "./image-encoder.js";
import { pictureCuttingMethods } from "./picture-cutting.js";
import { preprocessingMethods } from "./preprocessing.js";
import { scoringMethods } from "./scoring.js";

/** All that the caller's thread can ask of a worker. */
const methods = {
  ...instanceMethods,
  ...gpuMethods,
  ...modelMethods,
  ...adapterMethods,
  ...preprocessingMethods,
  ...contextMethods,
  ...embeddingMethods,
  ...evaluationMethods,
  ...scoringMethods,
  ...generationMethods,
  ...imageEncoderMethods,
  ...pictureCuttingMethods,
};

export type Methods = typeof methods;

type CallRequest = Extract<WorkerRequest, { kind: "call" }>;
type Method = (call: Call, ...args: unknown[]) => unknown;

/** Returns the worker's message handler. `defer` runs a function after the messages that are waiting. */
export function serve(
  post: (reply: WorkerReply, transfer: ArrayBuffer[]) => void,
  defer: (resume: () => void) => void,
): (request: WorkerRequest) => void {
  setScheduler(defer);
  const verdicts = new Map<number, (aborted: boolean) => void>();
  /** The last call on each context, for which the next call on that context waits. */
  const queues = new Map<number, Promise<void>>();

  async function answer({ id, method, args, abortable }: CallRequest, turn: Promise<void> | undefined): Promise<void> {
    const call = {
      aborted: false,
      report: (done: number, total: number) => abortable && post({ kind: "progress", id, done, total }, []),
      emit: (event: unknown) => post({ kind: "event", id, event }, []),
      answer: (value?: unknown) => post({ kind: "result", id, value }, call.transfer),
      transfer: [] as ArrayBuffer[],
      undo: undefined as Call["undo"],
      onAbort: undefined as Call["onAbort"],
    };
    const verdict = new Promise<boolean>((resolve) => verdicts.set(id, (aborted) => resolve((call.aborted = aborted))));
    void verdict.then((aborted) => aborted && call.onAbort?.());
    try {
      await turn;
      if (call.aborted) return;
      call.answer(await (methods[method as keyof typeof methods] as Method)(call, ...args));
      if (abortable && (await verdict)) call.undo?.();
    } catch (error) {
      if (isEngineError(error)) post({ kind: "error", id, ...error }, []);
      else if (error !== ABORTED) post({ kind: "fatal", message: causeOfTrap(error) }, []);
    } finally {
      verdicts.delete(id);
    }
  }

  return (request) => {
    if (request.kind === "verdict") return verdicts.get(request.id)?.(request.aborted);
    const { context } = request;
    if (context === undefined) return void answer(request, undefined);
    const last: Promise<void> = answer(request, queues.get(context)).then(() => {
      if (queues.get(context) === last) queues.delete(context);
    });
    queues.set(context, last);
  };
}
