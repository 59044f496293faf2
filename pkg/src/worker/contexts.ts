import { Context } from "../../bindings/weft.js";
import type { ContextSizes, EncodedChain, EncodedSteering } from "../shared/protocol.js";
import type { ContextStats } from "../shared/types.js";
import { type Call, drive, GRAMMAR_SLICE_MS, Handles } from "./call.js";
import { Collector } from "./collector.js";
import { heapBytes, heapForText, requireHeap } from "./instance.js";
import { model } from "./model.js";

const contexts = new Handles<Context>();

/** A method of the engine's context that the caller's thread can use as it is. Those that free memory need none. */
function direct<K extends "remove" | "keep" | "clear" | "copy" | "range">(name: K, { frees = false } = {}) {
  return (_: Call, id: number, ...args: Parameters<Context[K]>) => {
    if (!frees) requireHeap(`memory.${name}`, 0);
    return Reflect.apply(Context.prototype[name], contexts.get(id), args) as ReturnType<Context[K]>;
  };
}

function setSampler(call: Call, context: Context, seq: number, chain: EncodedChain | null): Promise<null> {
  requireHeap("the sampler chain", heapForText(chain ?? ""));
  return drive(call, context.setSampler(seq, chain), GRAMMAR_SLICE_MS);
}

export const contextMethods = {
  async createContext(call: Call, options: ContextSizes, chains: (readonly [number, EncodedChain])[]) {
    requireHeap("the context", 0);
    const context = new Context(model, options);
    try {
      for (const [seq, chain] of chains) await setSampler(call, context, seq, chain);
      await drive(call, context.open());
    } catch (error) {
      context.free();
      throw error;
    }
    return { id: contexts.add(context), size: context.size() };
  },

  async decode(call: Call, id: number, entries: number, words: Uint32Array, vectors: Float32Array) {
    const context = contexts.get(id);
    requireHeap("the batch", words.byteLength);
    const collector = new Collector(call);
    await drive(call, context.decode(entries, words, vectors, collector));
    call.undo = () => context.retract();
    return collector.decoded;
  },

  async logitLens(call: Call, id: number, words: Uint32Array, vectors: Float32Array) {
    requireHeap("the hidden states", words.byteLength);
    const collector = new Collector(call);
    await drive(call, contexts.get(id).logitLens(words, vectors, collector));
    return collector.decoded;
  },

  setAudio(call: Call, id: number, spectrogram: Float32Array) {
    requireHeap("the audio", spectrogram.byteLength);
    return drive<null>(call, contexts.get(id).setAudio(spectrogram));
  },

  setSteering(_: Call, id: number, seq: number, steering: EncodedSteering) {
    requireHeap("the steering", 0);
    contexts.get(id).setSteering(seq, ...steering);
  },

  setAdapters(_: Call, id: number, seq: number, uses: Float64Array) {
    requireHeap("the adapters", 0);
    contexts.get(id).setAdapters(model, seq, uses);
  },

  async save(call: Call, id: number, seq: number) {
    requireHeap("memory.save", 0);
    const state = await drive<Uint8Array<ArrayBuffer>>(call, contexts.get(id).save(seq));
    call.transfer.push(state.buffer);
    return state;
  },

  stats(_: Call, id: number): ContextStats {
    requireHeap("stats", 0);
    return { ...(contexts.get(id).stats() as ContextStats), heapBytes: heapBytes() };
  },
  disposeContext: (_: Call, id: number) => contexts.free(id),

  setSampler: (call: Call, id: number, seq: number, chain: EncodedChain | null) =>
    setSampler(call, contexts.get(id), seq, chain),

  sample(call: Call, id: number, row: Float32Array, chain: EncodedChain, seq: number) {
    requireHeap("the logits", row.byteLength + heapForText(chain));
    return drive<number>(call, contexts.get(id).sample(row, chain, seq), GRAMMAR_SLICE_MS);
  },

  remove: direct("remove", { frees: true }),
  copy: direct("copy"),
  keep: direct("keep", { frees: true }),
  range: direct("range"),
  clear: direct("clear", { frees: true }),

  // These wait for a GPU's memory. Only disposing of the context aborts them, so they need no undoing.
  async shift(call: Call, id: number, ...args: Parameters<Context["shift"]>) {
    requireHeap("memory.shift", 0);
    await drive(call, contexts.get(id).shift(...args));
  },
  async restore(call: Call, id: number, seq: number, state: Uint8Array) {
    requireHeap("memory.restore", 0);
    await drive(call, contexts.get(id).restore(seq, state));
  },
};
