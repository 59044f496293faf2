// The work that is timed. The same code drives Weft in a page and llama.cpp in Node.

/** A prompt, then one token at a time. */
export const STANDARD = { prefill: 256, generate: 32 };

/** Long enough for a browser to replace its baseline code with optimised code. */
export const WARM_UP = { prefill: 128, generate: 16 };

/** Speed does not depend on the words, so these are ids that every vocabulary has. */
export const promptOf = (length) => Array.from({ length }, (_, index) => 10 + ((index * 89) % 241));

export async function secondsOf(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/**
 * Tokens per second of prefill and of generation, after the first `depth` tokens that the sequence holds.
 * `sequence.decode(tokens)` appends tokens and gives the likeliest next one; `sequence.truncate(length)` drops the rest.
 */
export async function takeTurn(sequence, { depth = 0, prefill, generate }) {
  await sequence.truncate(depth);
  const prompt = promptOf(prefill);
  let token;
  const prefillSeconds = await secondsOf(async () => (token = await sequence.decode(prompt)));
  const generationSeconds = await secondsOf(async () => {
    for (let step = 0; step < generate; step++) token = await sequence.decode([token]);
  });
  return { prefill: prefill / prefillSeconds, generation: generate / generationSeconds };
}

/** Times `tokenize()`, and sums its ids up so that contestants can be compared. */
export async function timeTokens(tokenize) {
  let tokens;
  const seconds = await secondsOf(async () => (tokens = await tokenize()));
  return {
    seconds,
    count: tokens.length,
    checksum: tokens.reduce((sum, token) => (Math.imul(sum, 31) + token) | 0, 0),
  };
}
