// The kinds of output that an entry can ask for. `src/batch/outputs.rs` has the same codes.

import * as check from "../shared/check.js";

/** What an entry asks for. Any of these makes it an output. Only `logits` can copy a whole row out of the engine. */
export interface OutputRequests {
  /** The raw row or, where the entry's sequence has a sampler, that sampler's result in its place. */
  logits?: boolean;
  /** These tokens' log-probabilities, before any sampler. */
  targets?: ArrayLike<number>;
  /** This many likeliest tokens, before any sampler. */
  top?: number;
  /** The hidden state after the final norm. Alone, it skips the vocabulary projection. */
  embedding?: boolean;
  /** The residual stream after each of these layers, which count from 0. */
  hiddenStates?: ArrayLike<number>;
  /** Each head's attention weights over the sequence so far, in each of these layers. */
  attention?: ArrayLike<number>;
  /** In a transcriber, each head's weights over the audio, in each of these layers. */
  crossAttention?: ArrayLike<number>;
}

/** @internal For each getter of `Outputs`: the code of its kind, and the option that gives it something to return. */
export const GETTERS = {
  getLogitsIth: { code: 0, option: "logits: true" },
  getEmbeddingIth: { code: 1, option: "embedding: true" },
  getTopIth: { code: 2, option: "top: n" },
  getLogprobsIth: { code: 3, option: "targets: [...]" },
  getSampledTokenIth: { code: 4, option: "logits: true" },
  getCandidatesIth: { code: 5, option: "logits: true" },
  getHiddenStateIth: { code: 6, option: "hiddenStates: [...]", takesLayer: true },
  getAttentionIth: { code: 7, option: "attention: [...]", takesLayer: true },
  getCrossAttentionIth: { code: 8, option: "crossAttention: [...]", takesLayer: true },
};

/** @internal */
export type Getter = keyof typeof GETTERS;

/** @internal One option of an entry. The engine gets a request with this code for each of the arguments. */
export interface Request {
  readonly code: number;
  readonly args: ArrayLike<number>;
}

const CODE = "invalid-batch";

function flag(name: string, value: unknown): number[] | undefined {
  return check.flag(name, value, false, CODE) ? [0] : undefined;
}

function count(name: string, value: unknown): number[] | undefined {
  return check.integer(name, value, 0, CODE) > 0 ? [value as number] : undefined;
}

function list(name: string, value: unknown): ArrayLike<number> {
  return check.integers(name, value, CODE);
}

/** Each layer counts once, and none stands for no request. */
function layers(name: string, value: unknown): number[] | undefined {
  const distinct = [...new Set(check.integers(name, value, CODE))];
  return distinct.length > 0 ? distinct : undefined;
}

/** Each option's getter, and the function that checks its value and returns its arguments, unless it is off. */
const OPTIONS = {
  logits: ["getLogitsIth", flag],
  targets: ["getLogprobsIth", list],
  top: ["getTopIth", count],
  embedding: ["getEmbeddingIth", flag],
  hiddenStates: ["getHiddenStateIth", layers],
  attention: ["getAttentionIth", layers],
  crossAttention: ["getCrossAttentionIth", layers],
} as const satisfies Record<keyof OutputRequests, readonly [Getter, unknown]>;

/** @internal */
export const REQUEST_OPTIONS = Object.keys(OPTIONS) as (keyof OutputRequests)[];

/** @internal */
export function readRequests(options: OutputRequests): Request[] {
  return REQUEST_OPTIONS.flatMap((name) => {
    const [getter, read] = OPTIONS[name];
    const args = options[name] === undefined ? undefined : read(name, options[name]);
    return args ? [{ code: GETTERS[getter].code, args }] : [];
  });
}
