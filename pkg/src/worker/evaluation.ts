// The methods that measure the model on texts: perplexity and importance matrices.

import { Perplexity } from "../../bindings/weft.js";
import type { WindowOptions } from "../shared/protocol.js";
import { Semaphore } from "../shared/queue.js";
import type { Divergence, PerplexityEstimate } from "../shared/types.js";
import { ABORTED, allocateFloats, type Call, drive, Handles } from "./call.js";
import { requireHeap } from "./instance.js";
import { model } from "./model.js";

/** Each run over a text has a context of its own. With two at once, a short one need not wait for a long one. */
const turns = new Semaphore(2);
const runs = new Handles<Perplexity>();
/** The runs that hold a turn. A baseline's takes none, or two models that are each other's baseline could wait for ever. */
const runsWithTurn = new Set<number>();

function closePerplexity(id: number): void {
  runs.free(id);
  if (runsWithTurn.delete(id)) turns.release();
}

export const evaluationMethods = {
  imatrix: (call: Call, tokens: Uint32Array, options: WindowOptions) =>
    turns.run(() => {
      if (call.aborted) throw ABORTED;
      requireHeap("the text", tokens.byteLength);
      return drive<Uint8Array<ArrayBuffer>>(call, model.imatrix(tokens, options, call.report));
    }),

  async openPerplexity(call: Call, tokens: Uint32Array, options: WindowOptions, isBaseline: boolean) {
    if (!isBaseline) await turns.acquire();
    try {
      if (call.aborted) throw ABORTED;
      requireHeap("the text", tokens.byteLength);
      const id = runs.add(new Perplexity(model, tokens, options));
      if (!isBaseline) runsWithTurn.add(id);
      call.undo = () => closePerplexity(id);
      return id;
    } catch (error) {
      if (!isBaseline) turns.release();
      throw error;
    }
  },

  /**
   * Decodes the next batch. One array goes back and forth: a baseline fills it with logits, and the other model reads
   * it.
   */
  async advancePerplexity(call: Call, id: number, rows: Float32Array<ArrayBuffer> | undefined, isBaseline: boolean) {
    requireHeap("the batch", 0);
    const run = runs.get(id);
    if (isBaseline) rows ??= allocateFloats(run.baselineBufferSize());
    const estimate = await drive<PerplexityEstimate & { outputRows: number }>(
      call,
      run.advance(rows, isBaseline, call.report),
    );
    if (rows) call.transfer.push(rows.buffer);
    return { estimate, rows };
  },

  divergence: (_: Call, id: number) => runs.get(id).divergence() as Omit<Divergence, `baseline${string}`>,
  closePerplexity: (_: Call, id: number) => closePerplexity(id),
};
