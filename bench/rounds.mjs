// A machine's speed drifts, so contestants take turns and are compared only within a round.

/** Thread pools spin for a moment before they sleep. */
const SETTLE_MS = 50;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * Runs each of `turns` once a round, in reverse order every other round. A turn gives an object of figures.
 * Returns `(name, figure)` → that figure in each round.
 */
export async function alternate(rounds, turns) {
  const order = Object.keys(turns);
  const results = Object.fromEntries(order.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++, order.reverse()) {
    for (const name of order) {
      await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
      results[name].push(await turns[name]());
    }
  }
  return (name, figure) => results[name].map((figures) => figures[figure]);
}

export const ratios = (ours, theirs) => ours.map((value, round) => value / theirs[round]);
