// Asks a model one question, plain and with each of some LoRA adapters. The replies are generated in one batch.
//   node examples/adapters.mjs model question adapter...

import { loadModel } from "weft-llm";

const [source, content, ...names] = process.argv.slice(2);
if (names.length === 0) throw new Error("name a model, a question, and adapters that were trained on that model");

const model = await loadModel(source, { context: { sequences: 1 + names.length } });
const adapters = await Promise.all(names.map((name) => model.loadAdapter(name)));
const request = { messages: [{ role: "user", content }], max_tokens: 60, temperature: 0 };
const choices = [[], ...adapters.map((adapter) => [adapter])];
const replies = await Promise.all(choices.map((lora) => model.chat.completions.create({ ...request, lora })));
for (const [index, name] of ["plain", ...names].entries())
  console.log(name, JSON.stringify(replies[index].choices[0].message.content));

await model.dispose();
