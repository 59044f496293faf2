// What goes on inside the model at one token: each layer's guess at the next, and where each head looks.

import type { Context, EntryOptions, JobOptions, ModelInfo, Outputs } from "weft-llm";
import type { ScoredToken } from "../shared/tokens.js";

const GUESSES = 3;
const NOTABLE_HEADS = 4;

export interface Guess {
  token: number;
  logprob: number;
}

export interface Head {
  layer: number;
  /** Absent for the mean of the layer's heads. */
  head?: number;
}

/** A head, the position that it attends to most, and its weight there. */
export type Gaze = Head & { pos: number; weight: number };

export function guessesAt(outputs: Outputs, index: number): Guess[] {
  const { tokens, logprobs } = outputs.getTopIth(index);
  return Array.from(tokens, (token, rank) => ({ token, logprob: logprobs[rank] }));
}

export class Inspection<Token extends ScoredToken = ScoredToken> {
  private constructor(
    /** The whole text, of which the model has read up to `pos`. */
    readonly tokens: readonly Token[],
    readonly pos: number,
    /** For each layer, the likeliest tokens under the logit lens. */
    readonly guesses: Guess[][],
    /** For each layer that attends, the weights of each head. */
    readonly attention: Map<number, Float32Array[]>,
  ) {}

  /** `decode` reads the text up to `pos`, whose entry gets the options that it is given. */
  static async of<Token extends ScoredToken>(
    { tokens, pos, info, context }: { tokens: readonly Token[]; pos: number; info: ModelInfo; context: Context },
    decode: (options: EntryOptions) => Promise<Outputs>,
    { signal }: JobOptions,
  ): Promise<Inspection<Token>> {
    const layers = [...Array(info.layerCount).keys()];
    const outputs = await decode({ hiddenStates: layers, attention: info.attentionLayers });
    const states = new Float32Array(layers.length * info.embeddingSize);
    for (const layer of layers) states.set(outputs.getHiddenStateIth(-1, layer), layer * info.embeddingSize);
    const lens = await context.logitLens(states, { top: GUESSES, signal });
    const attention = new Map(info.attentionLayers.map((layer) => [layer, outputs.getAttentionIth(-1, layer)]));
    return new Inspection(
      tokens,
      pos,
      layers.map((layer) => guessesAt(lens, layer)),
      attention,
    );
  }

  get answer(): Guess {
    return this.guesses.at(-1)![0];
  }

  /** From this layer on, the answer is the best guess. */
  get settledAt(): number {
    return this.guesses.findLastIndex(([best]) => best.token !== this.answer.token) + 1;
  }

  weightsOf({ layer, head }: Head): Float32Array {
    const heads = this.attention.get(layer)!;
    if (head !== undefined && head < heads.length) return heads[head];
    return heads[0].map((_, pos) => heads.reduce((sum, weights) => sum + weights[pos], 0) / heads.length);
  }

  /**
   * The heads that look hardest at an earlier word, each at another. Most heads rest on the first token or look at the
   * latest two, so those tell little.
   */
  notableHeads(): Gaze[] {
    const strongest = new Map<number, Gaze>();
    for (const [layer, heads] of this.attention) {
      heads.forEach((weights, head) => {
        for (let pos = 1; pos < this.pos - 1; pos++) {
          const weight = weights[pos];
          if (weight > (strongest.get(pos)?.weight ?? 0)) strongest.set(pos, { layer, head, pos, weight });
        }
      });
    }
    return [...strongest.values()].sort((a, b) => b.weight - a.weight).slice(0, NOTABLE_HEADS);
  }
}
