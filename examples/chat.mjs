// A chat in the terminal. Each turn evaluates only what is new.
//   node examples/chat.mjs [model]

import { createInterface } from "node:readline";
import { loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"] = process.argv.slice(2);

const model = await loadModel(source);
const messages = [];

for await (const question of createInterface({ input: process.stdin })) {
  messages.push({ role: "user", content: question });
  const stream = await model.chat.completions.create({ messages, temperature: 0, max_tokens: 200, stream: true });
  const answer = { role: "assistant", content: "" };
  for await (const { choices, timings } of stream) {
    const { content = "" } = choices[0].delta;
    answer.content += content;
    process.stdout.write(content);
    if (timings) console.log(`\n[${timings.cache_n} tokens reused, ${timings.prompt_n} evaluated]`);
  }
  messages.push(answer);
}

await model.dispose();
