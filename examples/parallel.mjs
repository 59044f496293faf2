// Continues one prompt in four ways at once. The prompt is evaluated and stored only once.
//   node examples/parallel.mjs [model] [prompt]

import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", prompt = "Once upon a time"] = process.argv.slice(2);
const SEQUENCES = [0, 1, 2, 3];
const MAX_TOKENS = 24;

const model = await loadModel(source);
const context = await model.createContext({ sequences: SEQUENCES.length });
for (const seq of SEQUENCES) {
  await context.setSampler(seq, [
    { type: "top-k", k: 40 },
    { type: "dist", seed: seq },
  ]);
}

// All sequences share the prompt's entries, and each draws a token of its own from the last one.
const batch = new Batch();
const promptEnd = batch.addAll(await model.tokenize(prompt), { seq: SEQUENCES });
const continuations = SEQUENCES.map((seq) => ({ seq, index: promptEnd, tokens: [], done: false }));

while (batch.length > 0) {
  const outputs = await context.decode(batch);
  batch.clear();
  for (const continuation of continuations.filter(({ done }) => !done)) {
    const { seq, index, tokens } = continuation;
    const token = outputs.getSampledTokenIth(index, seq);
    tokens.push(token);
    continuation.done = tokens.length === MAX_TOKENS || model.info.endTokens.includes(token);
    if (!continuation.done) continuation.index = batch.add(token, { seq, logits: true });
  }
}

for (const { tokens } of continuations) console.log(JSON.stringify(prompt + (await model.detokenize(tokens))));

await model.dispose();
