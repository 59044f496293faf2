// A cheap draft model guesses a few tokens, and the model checks them all in one batch.
// The text is exactly what the model would have written alone: greedily or, given a seed, at random.
//   node examples/speculative.mjs [model] [draft] [prompt] [seed]
// The two must have the same vocabulary. By default the draft is the model's own checkpoint at four bits.

import { Batch, loadModel } from "weft-llm";

const [
  source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
  draftSource = source,
  prompt = "The planets of the solar system are",
  seed,
] = process.argv.slice(2);
const GUESSES = 4;
const MAX_TOKENS = 48;

const [model, draft] = await Promise.all([loadModel(source), loadModel(draftSource, { quantize: "q4_0" })]);
// A draw depends only on the seed, the position and the distribution, so both models tend to draw alike.
const samplers = { 0: [seed === undefined ? { type: "greedy" } : { type: "dist", seed: Number(seed) }] };
const [checker, guesser] = await Promise.all([model.createContext({ samplers }), draft.createContext({ samplers })]);
const tally = { guessed: 0, accepted: 0 };

async function unseenBy(context, tokens) {
  const held = await context.memory.range(0);
  return held ? tokens.slice(held.max + 1) : tokens;
}

async function guessAfter(tokens) {
  const guesses = [];
  for (let input = await unseenBy(guesser, tokens); guesses.length < GUESSES; input = guesses.slice(-1)) {
    const outputs = await guesser.decode(Batch.from(input));
    guesses.push(outputs.getSampledTokenIth(-1));
  }
  return guesses;
}

async function* generate(tokens) {
  for (;;) {
    const guesses = await guessAfter(tokens);
    const batch = Batch.from(await unseenBy(checker, tokens));
    batch.addAll(guesses, { logits: "all" });
    const outputs = await checker.decode(batch);
    tally.guessed += guesses.length;

    // The model's choices are valid up to and including the first that differs from its guess.
    for (const [n, index] of outputs.indices.entries()) {
      const token = outputs.getSampledTokenIth(index);
      tokens.push(token);
      yield token;
      if (token !== guesses[n]) break;
      tally.accepted++;
    }
    await Promise.all([checker, guesser].map(({ memory }) => memory.remove(0, tokens.length - 1)));
  }
}

const utf8 = new TextDecoder();
let count = 0;
process.stdout.write(prompt);
for await (const token of generate(await model.tokenize(prompt))) {
  process.stdout.write(utf8.decode(model.tokenBytes(token), { stream: true }));
  if (++count === MAX_TOKENS || model.info.endTokens.includes(token)) break;
}
console.log(utf8.decode());
console.error(`accepted ${tally.accepted} of ${tally.guessed} guesses`);

await Promise.all([model.dispose(), draft.dispose()]);
