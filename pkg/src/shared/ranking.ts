// The order of a reranker's results, for `model.rerank` and for its routes.

import type { Ranked } from "./types.js";

/** The best comes first. Documents of equal scores keep their order. */
export function ranked(scores: readonly Float32Array[]): Ranked[] {
  return scores.map(([score], index) => ({ index, score })).sort((a, b) => b.score - a.score);
}
