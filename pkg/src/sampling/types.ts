// The two public ways to describe sampling: a chain of samplers, and the flat fields of a request.

/**
 * Applied in the order given; "greedy" and "dist" choose a token and come last.
 * A chain has no history of its own. Penalties and DRY read the tokens that the sequence holds, prompt included; a
 * grammar reads those from position `start` on (default: the first position that the chain samples).
 * A draw depends only on the seed (default random), the position and the distribution.
 */
export type Sampler =
  | { type: "logit-bias"; bias: Record<number, number> }
  | { type: "penalties"; lastN?: number; repeat?: number; frequency?: number; presence?: number }
  | {
      type: "dry";
      multiplier: number;
      base?: number;
      allowedLength?: number;
      lastN?: number;
      breakers?: readonly string[];
    }
  | { type: "grammar"; jsonSchema?: object; regex?: string; gbnf?: string; start?: number }
  | { type: "top-k"; k: number }
  | { type: "top-p" | "min-p" | "typical"; p: number; minKeep?: number }
  | { type: "top-n-sigma"; n: number }
  | { type: "xtc"; probability: number; threshold?: number; minKeep?: number; seed?: number }
  | { type: "temperature"; value: number; range?: number; exponent?: number }
  | { type: "greedy" }
  | { type: "dist"; seed?: number };

export type SamplerName =
  "penalties" | "dry" | "top_n_sigma" | "top_k" | "typ_p" | "top_p" | "min_p" | "xtc" | "temperature";

/** The names, the defaults and the order are those of llama.cpp's server. A model's file may bring other defaults. */
export interface SamplingFields {
  /** Default 0.8. With 0, the likeliest token is taken. */
  temperature?: number | null;
  /** Lets the temperature move this far either way: up where the model is unsure, down where it is sure. */
  dynatemp_range?: number | null;
  dynatemp_exponent?: number | null;
  /** Default 40; 0 is off. */
  top_k?: number | null;
  /** Default 0.95; 1 is off. */
  top_p?: number | null;
  /** Default 0.05; 0 is off. */
  min_p?: number | null;
  typical_p?: number | null;
  top_n_sigma?: number | null;
  repeat_penalty?: number | null;
  frequency_penalty?: number | null;
  presence_penalty?: number | null;
  /** How many tokens the three penalties look back, into the prompt too. Default 64; -1 for all. */
  repeat_last_n?: number | null;
  dry_multiplier?: number | null;
  dry_base?: number | null;
  dry_allowed_length?: number | null;
  dry_penalty_last_n?: number | null;
  dry_sequence_breakers?: readonly string[] | null;
  xtc_probability?: number | null;
  xtc_threshold?: number | null;
  /** The fewest tokens that `typical_p`, `top_p`, `min_p` and XTC each leave. */
  min_keep?: number | null;
  /** Which samplers run, in order: their names, or a string of llama.cpp's letters for them. */
  samplers?: readonly SamplerName[] | string | null;
  /** By token id, or by a text, which stands for each of its tokens. `false` bans them. */
  logit_bias?: Record<number | string, number | false> | readonly (readonly [number | string, number | false])[] | null;
  /** Bans the end tokens. */
  ignore_eos?: boolean | null;
  /** Choice `i` draws with `seed + i`. Absent, -1 or llama.cpp's 4294967295: random. */
  seed?: number | null;
}
