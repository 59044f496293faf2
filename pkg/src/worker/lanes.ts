// Short calls have a queue and a context of their own, so that a query does not wait for a long document.

import { requireHeap } from "./instance.js";

const MAX_SHORT_TOKENS = 128;

export class Lanes<Lane> {
  readonly #lanes: { short?: Lane; long?: Lane } = {};

  constructor(readonly open: () => Lane) {}

  for(tokens: number): Lane {
    requireHeap("the input", 0);
    return (this.#lanes[tokens <= MAX_SHORT_TOKENS ? "short" : "long"] ??= this.open());
  }
}
