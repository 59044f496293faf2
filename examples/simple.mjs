// Asks a chat model a question, and streams its answer.
//   node examples/simple.mjs [model] [question]

import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", question = "What is the capital of France?"] =
  process.argv.slice(2);
const MAX_TOKENS = 200;

const model = await loadModel(source);
const context = await model.createContext({ samplers: { 0: [{ type: "greedy" }] } });
// A token may end in the middle of a character.
const utf8 = new TextDecoder();

let input = await model.tokenizeChat([{ role: "user", content: question }]);
for (let count = 0; count < MAX_TOKENS; count++) {
  const outputs = await context.decode(Batch.from(input));
  const token = outputs.getSampledTokenIth(-1);
  if (model.info.endTokens.includes(token)) break;
  process.stdout.write(utf8.decode(model.tokenBytes(token), { stream: true }));
  input = [token];
}
console.log(utf8.decode());

await model.dispose();
