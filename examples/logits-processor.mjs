// Edits each row of logits before the draw, so that the model answers without the letter e.
//   node examples/logits-processor.mjs [model] [question]

import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", question = "Describe a cat."] = process.argv.slice(2);
const MAX_TOKENS = 48;
const CHAIN = [
  { type: "penalties", repeat: 1.2 },
  { type: "min-p", p: 0.2 },
  { type: "dist", seed: 1 },
];

const model = await loadModel(source);
// Without a sampler of its own, a sequence gives raw rows.
const context = await model.createContext();
const utf8 = new TextDecoder();

const vocabulary = Array.from({ length: model.info.vocabSize }, (_, token) => token);
const banned = vocabulary.filter((token) => /e/i.test(utf8.decode(model.tokenBytes(token))));

/** Any function of the row and the reply so far would do. This one also grows keener to stop. */
function edit(logits, reply) {
  for (const token of banned) logits[token] = -Infinity;
  for (const token of model.info.endTokens) logits[token] += 0.1 * reply.length;
  return logits;
}

const reply = [];
let input = await model.tokenizeChat([{ role: "user", content: question }]);
while (reply.length < MAX_TOKENS) {
  const outputs = await context.decode(Batch.from(input));
  const token = await context.sample(edit(outputs.getLogitsIth(-1), reply), CHAIN);
  if (model.info.endTokens.includes(token)) break;
  process.stdout.write(utf8.decode(model.tokenBytes(token), { stream: true }));
  reply.push(token);
  input = [token];
}
console.log(utf8.decode());

await model.dispose();
