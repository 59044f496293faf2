import type { Channel } from "./channel.js";
import type { ContextOptions, ModelInfo } from "./types.js";
import type { Vocabulary } from "./vocabulary.js";

/** What a model lends to its requests. */
export interface Host {
  channel: Channel;
  info: ModelInfo;
  vocabulary: Vocabulary;
  context: ContextOptions;
  /** The file's defaults: each `general.sampling.NAME` under its NAME, and the tokens to ban under "suppress_tokens". */
  sampling: Readonly<Record<string, unknown>>;
}
