// Searches for a prompt's likeliest continuations, and prints each with its log-probability.
//   node examples/beam-search.mjs [model] [prompt]

import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", prompt = "The best thing about the sea is"] =
  process.argv.slice(2);
const WIDTH = 4;
const STEPS = 12;

const model = await loadModel(source);
const context = await model.createContext({ sequences: 2 * WIDTH });
const hasEnded = ({ tokens }) => model.info.endTokens.includes(tokens.at(-1));

const promptTokens = await model.tokenize(prompt);
const batch = Batch.from(promptTokens.slice(0, -1), { logits: "none" });
// A beam's sequence holds all of it but its last token.
let beams = [{ seq: 0, tokens: promptTokens, logprob: 0 }];

for (let step = 1; step <= STEPS && !beams.every(hasEnded); step++) {
  const growing = beams.filter((beam) => !hasEnded(beam));
  const indices = growing.map(({ seq, tokens }) => batch.add(tokens.at(-1), { seq, top: WIDTH }));
  const outputs = await context.decode(batch);
  batch.clear();

  const extended = growing.flatMap(({ seq, tokens, logprob }, n) => {
    const top = outputs.getTopIth(indices[n]);
    return Array.from(top.tokens, (token, rank) => ({
      seq,
      tokens: [...tokens, token],
      logprob: logprob + top.logprobs[rank],
    }));
  });
  beams = [...beams.filter(hasEnded), ...extended].sort((a, b) => b.logprob - a.logprob).slice(0, WIDTH);

  // Steps take turns with two sets of sequences, so that no beam overwrites another's parent. Copies share memory.
  for (const [rank, beam] of beams.entries()) {
    const seq = (step % 2) * WIDTH + rank;
    await context.memory.copy(beam.seq, seq);
    beam.seq = seq;
  }
}

for (const { tokens, logprob } of beams) {
  console.log(logprob.toFixed(3), JSON.stringify(await model.detokenize(tokens)));
}

await model.dispose();
