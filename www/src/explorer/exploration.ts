// What one model has made of a text and its branches. A line is replaced whole once the model has answered, so a view
// never meets one that is half changed.

import { signal } from "@preact/signals";
import type { ContextStats, JobOptions, Model } from "weft-llm";
import type { ScoredToken } from "../shared/tokens.js";
import { type Guess, guessesAt, Inspection } from "./inspection.js";
import { ASIDE, commonPrefixLength, Sequences, type Trace } from "./sequences.js";

const ALTERNATIVES = 8;
/** How many tokens the model adds to a branch at a time. */
export const CONTINUATION = 12;
/** The text's number among the lines. Branches count from 1. */
export const TEXT = 0;

export interface LineToken extends ScoredToken {
  token: number;
  /** The likeliest tokens at its place. A line's first token has none, since nothing predicts it. */
  alternatives: Guess[];
}

export interface Line {
  number: number;
  tokens: readonly LineToken[];
  /** How many tokens it took over from the line that it branched from. */
  shared: number;
}

/** The line of a text, which need not be the text that is in the field now. */
export type ScoredText = Line & { text: string };

/** What the latest finished action asked of the engine for a line, and the context's counts after it. */
export type Report = Trace & { line: number; stats: ContextStats };

export class TextTooLong extends Error {
  constructor(
    readonly tokens: number[],
    readonly room: number,
  ) {
    super(`the text has ${tokens.length} tokens, and ${room} fit`);
  }
}

export const idsOf = (tokens: readonly LineToken[]): number[] => tokens.map(({ token }) => token);

const newTrace = (): Trace => ({ calls: [], batches: [], reused: 0 });

/** The token after which the model was surest of something else than what came. */
function mostTelling(tokens: readonly LineToken[]): number {
  const doubts = tokens.slice(1).map(({ logprob, alternatives }) => -logprob! * Math.exp(alternatives[0].logprob));
  return Math.max(0, doubts.indexOf(Math.max(...doubts)));
}

/** Its asynchronous methods must be called one at a time. */
export class Exploration {
  readonly scored = signal<ScoredText>();
  /** From old to new. A branch stays until the visitor removes it, whatever becomes of the text. */
  readonly branches = signal<readonly Line[]>([]);
  readonly report = signal<Report>();
  readonly inspection = signal<Inspection<LineToken>>();
  #sequences?: Sequences;
  #lastNumber = TEXT;
  /** The start of the text, up to the token that the visitor has chosen to look into. */
  #chosen: number[] = [];

  constructor(readonly model: Model) {}

  bytesOf(token: number): Uint8Array {
    return this.model.tokenBytes(token, { special: true });
  }

  /** Scores what has changed since the last text. */
  async score(text: string, job: JobOptions): Promise<void> {
    const ids = Array.from(await this.model.tokenize(text));
    await this.#traced(TEXT, async (sequences, trace) => {
      const { contextSize } = sequences.context;
      if (ids.length > contextSize) throw new TextTooLong(ids, contextSize);

      const known = this.scored.value?.tokens ?? [];
      const tokens = known.slice(0, commonPrefixLength(ids, idsOf(known)));
      if (ids.length > 0) tokens[0] ??= this.#token({ token: ids[0] }, []);
      if (tokens.length < ids.length) {
        // The last known token is decoded again, because the token that it predicts has changed.
        const outputsAt = (pos: number) => (pos + 1 < ids.length ? { top: ALTERNATIVES, targets: [ids[pos + 1]] } : {});
        const request = { line: TEXT, tokens: ids, from: tokens.length - 1, outputsAt };
        const outputs = await sequences.decode(request, trace, job);
        for (const index of outputs.indices) {
          const [logprob] = outputs.getLogprobsIth(index);
          tokens.push(this.#token({ token: ids[tokens.length], logprob }, guessesAt(outputs, index)));
        }
      }
      this.scored.value = { number: TEXT, tokens, shared: 0, text };
    });
  }

  /** Looks into the model at a token. Without `pos`, the last choice holds until the text changes before it. */
  async inspect(tokens: readonly LineToken[], pos: number | undefined, job: JobOptions): Promise<void> {
    const ids = idsOf(tokens);
    if (pos !== undefined) this.#chosen = ids.slice(0, pos + 1);
    if (commonPrefixLength(this.#chosen, ids) < this.#chosen.length) this.#chosen = [];
    if (ids.length === 0) return void (this.inspection.value = undefined);
    const [sequences, from] = [
      this.#sequences!,
      this.#chosen.length > 0 ? this.#chosen.length - 1 : mostTelling(tokens),
    ];
    this.inspection.value = await Inspection.of(
      { tokens, pos: from, info: this.model.info, context: sequences.context },
      (options) =>
        sequences.decode(
          { line: ASIDE, tokens: ids.slice(0, from + 1), from, outputsAt: () => options },
          newTrace(),
          job,
        ),
      job,
    );
  }

  /** Adds a line with the tokens of `source` before `pos`, and then `alternative` if one is given. Gives its number. */
  branch(source: Line, pos: number, alternative?: Guess): number {
    const tokens = source.tokens.slice(0, pos);
    if (alternative) tokens.push(this.#token(alternative, source.tokens[pos].alternatives));
    this.branches.value = [...this.branches.value, { number: ++this.#lastNumber, tokens, shared: pos }];
    return this.#lastNumber;
  }

  remove(number: number): void {
    this.branches.value = this.branches.value.filter((branch) => branch.number !== number);
  }

  hasEnded({ tokens }: Line): boolean {
    return this.model.info.endTokens.includes(tokens.at(-1)!.token);
  }

  /** Adds the likeliest tokens to a branch, one at a time. An end token stops that, as does the branch's removal. */
  continue(line: number, { signal }: JobOptions): Promise<void> {
    return this.#traced(line, async (sequences, trace) => {
      for (let step = 0; step < CONTINUATION; step++) {
        const branch = this.branches.value.find(({ number }) => number === line);
        if (!branch || this.hasEnded(branch)) return;
        const ids = idsOf(branch.tokens);
        const request = { line, tokens: ids, from: ids.length - 1, outputsAt: () => ({ top: ALTERNATIVES }) };
        const alternatives = guessesAt(await sequences.decode(request, trace, { signal }), -1);
        const longer = { ...branch, tokens: [...branch.tokens, this.#token(alternatives[0], alternatives)] };
        this.branches.value = this.branches.value.map((other) => (other === branch ? longer : other));
      }
    });
  }

  #token(chosen: { token: number; logprob?: number }, alternatives: Guess[]): LineToken {
    return { ...chosen, bytes: this.bytesOf(chosen.token), alternatives };
  }

  async #traced(line: number, work: (sequences: Sequences, trace: Trace) => Promise<void>): Promise<void> {
    const sequences = (this.#sequences ??= await Sequences.create(this.model));
    const trace = newTrace();
    await work(sequences, trace);
    this.report.value = { ...trace, line, stats: await sequences.context.stats() };
  }
}
