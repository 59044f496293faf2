// Asks about a picture twice. It is encoded only for the first question.
//   node examples/pictures.mjs PICTURE [model]

import { openAsBlob } from "node:fs";
import { loadModel } from "weft-llm";

const [path, source = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"] = process.argv.slice(2);
if (!path) throw new Error("name a picture's file");

const model = await loadModel(source, { images: true });
const messages = [];

async function ask(content) {
  messages.push({ role: "user", content });
  const { choices, usage } = await model.chat.completions.create({ messages, max_tokens: 100, temperature: 0 });
  messages.push(choices[0].message);
  console.log(choices[0].message.content.trim());
  console.log(`[${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} tokens reused]`);
}

await ask([
  { type: "image", image: await openAsBlob(path) },
  { type: "text", text: "What is in this picture?" },
]);
await ask("What is its main colour?");

await model.dispose();
