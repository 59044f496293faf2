// The public `Outputs`: a getter for each kind of output, which finds its words and gives them their shape.

import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { AUDIO_KEYS, type Decoded, type EncodedOutput } from "../shared/protocol.js";
import type { Entry } from "./batch.js";
import { list, whyNoOutput, whyNotThisKind } from "./missing-output.js";
import { type Getter, GETTERS } from "./output-kinds.js";

/** Tokens with their logits and probabilities, likeliest first. */
interface Candidates {
  tokens: Int32Array<ArrayBuffer>;
  logits: Float32Array<ArrayBuffer>;
  probs: Float32Array<ArrayBuffer>;
}

function floats(words: Uint32Array<ArrayBuffer>): Float32Array<ArrayBuffer> {
  return new Float32Array(words.slice().buffer);
}

function byHead(words: Uint32Array<ArrayBuffer>, keys: number): Float32Array<ArrayBuffer>[] {
  return Array.from({ length: words.length / keys }, (_, head) =>
    floats(words.subarray(head * keys, (head + 1) * keys)),
  );
}

/** The engine lists candidates as triples of a token, a logit and a probability. */
function candidates(triples: Uint32Array): Candidates {
  const column = (first: number) =>
    new Uint32Array(triples.length / 3).map((_, row) => triples[3 * row + first]).buffer;
  return { tokens: new Int32Array(column(0)), logits: new Float32Array(column(1)), probs: new Float32Array(column(2)) };
}

function noOutput(message: string): never {
  throw new WeftError("no-output", message);
}

/**
 * What one decode produced. It owns its data, so later decodes never change it, and each getter returns a copy.
 * `i` is an index into that batch, never a position; negative `i` counts outputs from the end.
 * Asking for what was not produced throws "no-output" with the cause and the call that would work.
 */
export class Outputs {
  readonly [Symbol.toStringTag] = "Outputs";
  /** Batch indices of the outputs, ascending. */
  readonly indices: readonly number[];
  /** Those of them that have a raw row. */
  readonly logitsIndices: readonly number[];
  readonly #entries: readonly Entry[];
  readonly #decoded: Decoded;
  /** Batch indices by position, made on first use. */
  #byPosition?: Map<number, number[]>;

  /** @internal */
  constructor(entries: readonly Entry[], decoded: Decoded) {
    this.#entries = entries;
    this.#decoded = decoded;
    entries.forEach(({ requests }, index) => {
      // The engine has nothing to do for an empty list, such as one of targets, but the caller still gets one back.
      for (const { code: kind } of requests.filter(({ args }) => args.length === 0)) {
        decoded.outputs.set(index, [...(decoded.outputs.get(index) ?? []), { kind, key: 0, words: new Uint32Array() }]);
      }
    });
    this.indices = Object.freeze([...decoded.outputs.keys()].sort((a, b) => a - b));
    this.logitsIndices = Object.freeze(this.indices.filter((index) => this.#find("getLogitsIth", index)));
  }

  /** The batch index of the entry at this position of sequence `seq` (default 0). */
  indexOf(pos: number, seq = 0): number {
    check.integer("seq", seq);
    const inSequence = (index: number) => this.#entries[index].seq.includes(seq);
    const index = this.#entriesAt(check.integer("pos", pos)).find(inSequence);
    if (index !== undefined) return index;
    const held = this.#decoded.positions.filter((_, index) => inSequence(index));
    return noOutput(
      held.length === 0
        ? `the batch has no entry in sequence ${seq}; indexOf takes the sequence as its second argument`
        : `the batch has positions ${held[0]} to ${held.at(-1)} of sequence ${seq}, and not ${pos}`,
    );
  }

  /** The raw rows in batch order, without holes. */
  getLogits(): Float32Array<ArrayBuffer> {
    if (this.logitsIndices.length > 0) return this.#decoded.logits.slice();
    return this.getLogitsIth(-1);
  }

  /** The raw row: a logit for each token of the vocabulary. */
  getLogitsIth(i: number): Float32Array<ArrayBuffer> {
    return floats(this.#get("getLogitsIth", i));
  }

  /** The log-probabilities of the entry's `targets`, in their order. */
  getLogprobsIth(i: number): Float32Array<ArrayBuffer> {
    return floats(this.#get("getLogprobsIth", i));
  }

  /** The entry's `top` tokens, likeliest first. */
  getTopIth(i: number): { tokens: Int32Array<ArrayBuffer>; logprobs: Float32Array<ArrayBuffer> } {
    const { tokens, logits } = candidates(this.#get("getTopIth", i));
    return { tokens, logprobs: logits };
  }

  /** The hidden state after the final norm. */
  getEmbeddingIth(i: number): Float32Array<ArrayBuffer> {
    return floats(this.#get("getEmbeddingIth", i));
  }

  /** The residual stream after a layer, with any steering of that layer. Even after the last, no norm has been applied. */
  getHiddenStateIth(i: number, layer: number): Float32Array<ArrayBuffer> {
    return floats(this.#inLayer("getHiddenStateIth", i, layer));
  }

  /** For each head of a layer, a weight for each entry that the sequence holds, in order and up to this one. */
  getAttentionIth(i: number, layer: number): Float32Array<ArrayBuffer>[] {
    const words = this.#inLayer("getAttentionIth", i, layer);
    return byHead(words, this.#decoded.keys[this.#indexFor("getAttentionIth", i)]);
  }

  /** For each head of a transcriber's layer, a weight for each 20 ms of the context's audio. */
  getCrossAttentionIth(i: number, layer: number): Float32Array<ArrayBuffer>[] {
    return byHead(this.#inLayer("getCrossAttentionIth", i, layer), AUDIO_KEYS);
  }

  /** The token that a chain chose. Each sequence of the entry draws for itself; `seq` defaults to its first. */
  getSampledTokenIth(i: number, seq?: number): number {
    return this.#sampled("getSampledTokenIth", i, seq)[0];
  }

  /** What a chain that only filters has left. `seq` defaults to the entry's first sequence. */
  getCandidatesIth(i: number, seq?: number): Candidates {
    return candidates(this.#sampled("getCandidatesIth", i, seq));
  }

  #inLayer(getter: Getter, i: number, layer: number): Uint32Array<ArrayBuffer> {
    const index = this.#indexFor(getter, i);
    const asked = Array.from(
      this.#entries[index].requests.find(({ code }) => code === GETTERS[getter].code)?.args ?? [],
    );
    if (!asked.includes(check.integer("layer", layer)) && asked.length > 0) {
      noOutput(`entry ${index} asked for layer ${list(asked)}, and not ${layer}`);
    }
    return this.#get(getter, i, layer);
  }

  #sampled(getter: Getter, i: number, seq: number | undefined): Uint32Array {
    const index = this.#indexFor(getter, i);
    const { seq: sequences, requests } = this.#entries[index];
    const sequence = check.integer("seq", seq ?? sequences[0]);
    if (!sequences.includes(sequence))
      noOutput(`entry ${index} is in sequence ${list([...sequences])}, not ${sequence}`);
    const found = this.#find(getter, index, sequence);
    if (found || !requests.some(({ code }) => code === GETTERS.getLogitsIth.code))
      return this.#get(getter, i, sequence);
    if (this.#find("getCandidatesIth", index, sequence)) {
      noOutput(`the sampler chain only filters: call getCandidatesIth(${i}), or end it with "greedy" or "dist"`);
    }
    if (this.#find("getSampledTokenIth", index, sequence)) {
      noOutput(`the sampler chain chose a token: call getSampledTokenIth(${i}), or end the chain in a filter`);
    }
    return noOutput(
      `sequence ${sequence} has no sampler, so entry ${index} has a raw row: call getLogitsIth(${i}), ` +
        `or attach a chain with setSampler(${sequence}, chain) before the decode`,
    );
  }

  #get(getter: Getter, i: number, key = 0): Uint32Array<ArrayBuffer> {
    const index = this.#indexFor(getter, i);
    return this.#find(getter, index, key)?.words ?? noOutput(whyNotThisKind(getter, i, index, this.#decoded));
  }

  /** The batch index that `i` stands for, which must be that of an output. */
  #indexFor(getter: Getter, i: number): number {
    check.integer("the index", i, -check.MAX_INTEGER);
    const index = i < 0 ? this.indices.at(i) : i;
    if (index !== undefined && this.#decoded.outputs.has(index)) return index;
    return noOutput(whyNoOutput(getter, i, this.#entries, this.#decoded));
  }

  #find(getter: Getter, index: number, key = 0): EncodedOutput | undefined {
    return this.#decoded.outputs
      .get(index)
      ?.find((output) => output.kind === GETTERS[getter].code && output.key === key);
  }

  #entriesAt(pos: number): number[] {
    if (!this.#byPosition) {
      const byPosition = (this.#byPosition = new Map<number, number[]>());
      this.#decoded.positions.forEach((position, index) => {
        if (!byPosition.get(position)?.push(index)) byPosition.set(position, [index]);
      });
    }
    return this.#byPosition.get(pos) ?? [];
  }
}
