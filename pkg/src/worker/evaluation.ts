// The methods that run the model over whole texts: scores, perplexity, importance matrices, embeddings and reranking.

import { Perplexity } from "../../bindings/weft.js";
import type { CheckedText, ContextSizes, WindowOptions } from "../shared/protocol.js";
import type { Divergence, PerplexityEstimate, Score } from "../shared/types.js";
import { type Call, drive, Handles } from "./call.js";
import { requireHeap, totalLength } from "./instance.js";
import { model } from "./model.js";

export interface EmbedOptions {
  pooling?: string;
  dimensions?: number;
  promptName?: string;
  normalize?: boolean;
  truncates: boolean;
}

const runs = new Handles<Perplexity>();

export const evaluationMethods = {
  score(call: Call, prompt: CheckedText, continuations: CheckedText[], options: ContextSizes) {
    requireHeap("the texts", prompt.length + totalLength(continuations));
    return drive<Score["tokens"][]>(call, model.score(prompt, continuations, options, call.report));
  },

  imatrix(call: Call, text: CheckedText, options: WindowOptions) {
    requireHeap("the text", text.length);
    return drive<Uint8Array<ArrayBuffer>>(call, model.imatrix(text, options, call.report));
  },

  openPerplexity(call: Call, text: CheckedText, options: WindowOptions) {
    requireHeap("the text", text.length);
    const id = runs.add(new Perplexity(model, text, options));
    call.undo = () => runs.free(id);
    return id;
  },

  /**
   * Decodes the next batch. One array goes back and forth: a baseline fills it with logits, and the other model reads
   * it.
   */
  async advancePerplexity(call: Call, id: number, rows: Float32Array<ArrayBuffer> | undefined, isBaseline: boolean) {
    const run = runs.get(id);
    if (isBaseline) rows ??= new Float32Array(run.baselineBufferSize());
    const estimate = await drive<PerplexityEstimate & { outputRows: number }>(
      call,
      run.advance(rows, isBaseline, call.report),
    );
    if (rows) call.transfer.push(rows.buffer);
    return { estimate, rows };
  },

  divergence: (_: Call, id: number) => runs.get(id).divergence() as Omit<Divergence, `baseline${string}`>,
  closePerplexity: (_: Call, id: number) => runs.free(id),

  async embed(call: Call, inputs: CheckedText[], options: EmbedOptions, context: ContextSizes) {
    requireHeap("the input", totalLength(inputs));
    const task = model.embed(inputs, options, context, call.report);
    const [vectors, tokens] = await drive<[Float32Array<ArrayBuffer>, number]>(call, task);
    call.transfer.push(vectors.buffer);
    return { vectors, tokens };
  },

  async tokenEmbeddings(call: Call, tokens: Uint32Array, out: Float32Array<ArrayBuffer>) {
    requireHeap("the tokens", tokens.length, tokens.BYTES_PER_ELEMENT);
    await drive(call, model.tokenEmbeddings(tokens, out));
    call.transfer.push(out.buffer);
    return out;
  },

  rerank(call: Call, query: string, documents: string[], context: ContextSizes) {
    requireHeap("the documents", totalLength(documents) + documents.length * query.length);
    return drive<[scores: Float32Array, tokens: number]>(call, model.rerank(query, documents, context, call.report));
  },
};
