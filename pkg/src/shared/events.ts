// The events of a running generation, as the worker sends them. `Event` in the Rust engine has the same shapes.

import type { Unenforced } from "./types.js";

export type Scored = [token: number, logprob: number];

/** A token, and the likeliest ones for its place. */
export interface Logprobs {
  drawn: Scored;
  top: Scored[];
}

/** The prompt's first token, and the log-probabilities of the others. It comes before the choice's first delta. */
export interface PromptEvent {
  type: "prompt";
  choice: number;
  first: number;
  logprobs: Logprobs[];
}

/** What one token adds to a choice. */
export interface DeltaEvent {
  type: "delta";
  choice: number;
  delta: { reasoning: string; content: string; calls: { index: number; name: string | null; arguments: string }[] };
  logprobs: Logprobs | null;
  /** The token, and the work up to it, if the request wants to hear of each. */
  step: [token: number, stats: ChoiceStats] | null;
}

export interface FinishedEvent {
  type: "finished";
  choice: number;
  reason: "stop" | "length" | "tool_calls";
  /** The stop string that ended the choice, if one did. */
  stop: string | null;
  stats: ChoiceStats;
}

/** The first `done` tokens of the prompt are in the KV cache, of which `reused` were there before. */
export interface ProgressEvent {
  type: "progress";
  choice: number;
  done: number;
  reused: number;
}

/** The work that went into one choice. */
export interface ChoiceStats {
  /** Prompt tokens that were already in the KV cache. */
  reused: number;
  /** Prompt tokens that had to be decoded. */
  evaluated: number;
  /** Tokens that were generated, of which `reasoned` belong to the reasoning or its markers. */
  generated: number;
  reasoned: number;
  /** Tokens that speculation guessed ahead, of which `accepted` were right. */
  drafted: number;
  accepted: number;
  /** The most choices that shared a batch with this one, itself included. */
  parallel: number;
  /** In milliseconds: when the choice first had a slot, then its first token, and its last. */
  startedAt: number;
  firstAt: number;
  lastAt: number;
}

export type ChoiceEvent = ProgressEvent | PromptEvent | DeltaEvent | FinishedEvent;

/** The first event of every request. */
export interface AcceptedEvent {
  type: "accepted";
  unenforced: Unenforced[];
}

export type GenerationEvent = AcceptedEvent | ChoiceEvent;
