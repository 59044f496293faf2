// The work that is timed. The same code drives Weft in a page and llama.cpp in Node.

/** A prompt, then one token at a time. */
export const STANDARD = { prefill: 256, generate: 32 };

/** The same after a long text. */
export const AT_DEPTH = { depth: 2048, prefill: 128, generate: 16 };

/** Several sequences that generate in shared batches. */
export const TOGETHER = { sequences: 8, prefill: 8, generate: 16 };

/** Long enough for a browser to replace its baseline code with optimised code. */
export const WARM_UP = { prefill: 128, generate: 16 };

/** Speed does not depend on the words, so these are ids that every vocabulary has. */
export const promptOf = (length) => Array.from({ length }, (_, index) => 10 + ((index * 89) % 241));

export const PASSAGE =
  "A loom holds the warp under tension, so that the weft can pass. Heddles lift every other thread and open a gap, " +
  "which weavers call the shed. The shuttle crosses it, the reed beats the new row into place, and the threads change " +
  "sides. Plain weave needs only two shafts, while twill needs at least three and satin five. In 1804 punched cards " +
  "began to choose the threads one by one, and a single worker could then weave any picture that had been drawn.";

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

/** Sequence 0 of one of Weft's contexts, for `takeTurn`. The sequence must have a greedy sampler. */
export const weftSequence = (Batch, context) => ({
  truncate: (length) => context.memory.remove(0, length),
  decode: async (tokens) => (await context.decode(Batch.from(tokens))).getSampledTokenIth(-1),
});

/** Weft's tokens per second on several sequences. Each has a prompt of its own, so that they share no KV cache cells. */
export async function generateTogether(Batch, context, { sequences, prefill, generate }) {
  await context.memory.clear();
  const batch = new Batch();
  for (let seq = 0; seq < sequences; seq++) batch.addAll(promptOf(prefill + seq).slice(seq), { seq });
  let outputs = await context.decode(batch);
  const seconds = await secondsOf(async () => {
    for (let step = 0; step < generate; step++) {
      batch.clear();
      outputs.indices.forEach((index, seq) => batch.add(outputs.getSampledTokenIth(index), { seq, logits: true }));
      outputs = await context.decode(batch);
    }
  });
  await context.memory.clear();
  return { generation: (sequences * generate) / seconds };
}

/** Times `tokenize()`, and gives a checksum of its ids so that contestants can be compared. */
export async function timeTokens(tokenize) {
  let tokens;
  const seconds = await secondsOf(async () => (tokens = await tokenize()));
  return {
    seconds,
    count: tokens.length,
    checksum: tokens.reduce((sum, token) => (Math.imul(sum, 31) + token) | 0, 0),
  };
}

/** Turns this short let two builds that differ by a few percent be told apart: a machine's noise comes in bursts. */
export const BRIEF = { alone: { ...STANDARD, prefill: 64, generate: 8 }, together: { ...TOGETHER, generate: 3 } };
