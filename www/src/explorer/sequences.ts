// Decodes the explorer's lines in one context. Its sequences are only a cache: a line that has lost its sequence is
// read again, so there can be any number of lines.

import { Batch, type Context, type EntryOptions, type JobOptions, type Model, type Outputs } from "weft-llm";
import { codeOf } from "../shared/notice.js";

const SEQUENCES = 8;
/** The number of a line that has a sequence of its own beside those, and so takes none from the visitor's lines. */
export const ASIDE = -1;

export type BatchEntry = EntryOptions & { token: number; pos: number; seq: number };

/** What an action has asked of the engine. */
export interface Trace {
  calls: string[];
  batches: { entries: BatchEntry[]; outputs: Outputs }[];
  reused: number;
}

export interface DecodeRequest {
  /** The number of the line that the tokens are. */
  line: number;
  tokens: number[];
  /** The first position whose outputs are wanted. The tokens before it are decoded only if no sequence holds them. */
  from: number;
  outputsAt: (pos: number) => EntryOptions;
}

interface Sequence {
  seq: number;
  line: number;
  /** What the context holds of it. */
  tokens: number[];
}

export function commonPrefixLength(a: readonly number[], b: readonly number[]): number {
  const mismatch = a.findIndex((token, index) => token !== b[index]);
  return mismatch < 0 ? a.length : mismatch;
}

export class Sequences {
  /** The one that has gone unused for longest is first. */
  #sequences: Sequence[] = [];
  readonly #aside: Sequence = { seq: SEQUENCES, line: ASIDE, tokens: [] };

  private constructor(
    readonly context: Context,
    private readonly canRewind: boolean,
  ) {}

  static async create(model: Model): Promise<Sequences> {
    return new Sequences(await model.createContext({ sequences: SEQUENCES + 1 }), model.info.canRewind);
  }

  /** The outputs' `indices` are those of the positions that asked for any, in order. */
  async decode({ line, tokens, from, outputsAt }: DecodeRequest, trace: Trace, job: JobOptions): Promise<Outputs> {
    const own = line === ASIDE ? this.#aside : this.#sequenceOf(line);
    const { seq } = own;
    await this.#reuse(own, tokens.slice(0, from), trace);
    const reused = own.tokens.length;
    if (trace.batches.length === 0) trace.reused = reused;

    const entries = tokens.slice(reused).map((token, index): BatchEntry => {
      const pos = reused + index;
      return { ...(pos >= from && outputsAt(pos)), token, pos, seq };
    });
    const batch = new Batch();
    for (const { token, ...options } of entries) batch.add(token, options);
    // A decode is all or nothing, so `own.tokens` stays true if this fails or is cancelled.
    const outputs = await this.context.decode(batch, job).catch(async (error: unknown) => {
      if (codeOf(error) !== "context-full") throw error;
      await this.#dropAllBut(own, trace);
      return this.context.decode(batch, job);
    });
    own.tokens = tokens;
    trace.batches.push({ entries, outputs });
    return outputs;
  }

  /** Gives the line's own sequence, or a free one, or else the one that has gone unused for longest. */
  #sequenceOf(line: number): Sequence {
    const fresh = this.#sequences.length < SEQUENCES ? { seq: this.#sequences.length, line, tokens: [] } : undefined;
    const own = this.#sequences.find((sequence) => sequence.line === line) ?? fresh ?? this.#sequences[0];
    own.line = line;
    this.#sequences = [...this.#sequences.filter((sequence) => sequence !== own), own];
    return own;
  }

  /** Makes `own` hold the longest start of `wanted` that any sequence has. */
  async #reuse(own: Sequence, wanted: number[], { calls }: Trace): Promise<void> {
    const usable = ({ tokens }: Sequence) => {
      const common = commonPrefixLength(tokens, wanted);
      // A model with recurrent layers can go on from the end of a sequence, but from nowhere within it.
      return this.canRewind || common === tokens.length ? common : 0;
    };
    const source = this.#sequences.reduce((best, other) => (usable(other) > usable(best) ? other : best), own);
    const length = usable(source);
    if (source !== own) {
      calls.push(`memory.copy(${source.seq}, ${own.seq}, 0, ${length})`);
      await this.context.memory.copy(source.seq, own.seq, 0, length);
    } else if (length < own.tokens.length) {
      calls.push(`memory.remove(${own.seq}, ${length})`);
      await this.context.memory.remove(own.seq, length);
    }
    own.tokens = wanted.slice(0, length);
  }

  async #dropAllBut(own: Sequence, { calls }: Trace): Promise<void> {
    calls.push(`memory.keep(${own.seq})`);
    await this.context.memory.keep(own.seq);
    for (const sequence of [...this.#sequences, this.#aside]) if (sequence !== own) sequence.tokens = [];
  }
}
