// A chat that never runs out of room: when the context is full, it forgets the older half of the conversation and
// shifts the rest down, without evaluating it again. Each line of input is a message.
//   node examples/endless-chat.mjs [model] [context size]

import { createInterface } from "node:readline";
import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", size = "512"] = process.argv.slice(2);
const SYSTEM = { role: "system", content: "Answer briefly." };
const MAX_REPLY_TOKENS = 100;

const model = await loadModel(source);
const context = await model.createContext({ contextSize: Number(size), samplers: { 0: [{ type: "greedy" }] } });

// The opening always stays: models lean on their first tokens, and ramble without them.
const opening = await model.tokenizeChat([SYSTEM], { ending: "none" });
await context.decode(Batch.from(opening, { logits: "none" }));
const half = Math.ceil((context.contextSize - opening.length) / 2);

async function makeRoom(needed) {
  const end = (await context.memory.range(0)).max + 1;
  if (end + needed <= context.contextSize) return;
  const cut = Math.min(opening.length + half, end);
  await context.memory.remove(0, opening.length, cut);
  await context.memory.shift(0, cut, end, opening.length - cut);
  console.error(`[forgot ${cut - opening.length} tokens]`);
}

/** Takes any number of tokens, and returns the one that the model would say next. */
async function feed(tokens) {
  const piece = tokens.slice(0, half);
  await makeRoom(piece.length);
  const outputs = await context.decode(Batch.from(piece));
  return tokens.length > half ? feed(tokens.slice(half)) : outputs.getSampledTokenIth(-1);
}

async function answer(content) {
  const messages = [SYSTEM, { role: "user", content }];
  const asked = await model.tokenizeChat(messages);
  const utf8 = new TextDecoder();
  let token = await feed(asked.slice(opening.length));
  for (let count = 0; count < MAX_REPLY_TOKENS && !model.info.endTokens.includes(token); count++) {
    process.stdout.write(utf8.decode(model.tokenBytes(token), { stream: true }));
    token = await feed([token]);
  }
  console.log(utf8.decode());

  // An empty reply shows how the template closes a turn.
  const closed = await model.tokenizeChat([...messages, { role: "assistant", content: "" }], { ending: "none" });
  await feed(closed.slice(asked.length));
}

console.error("Type a message, or Ctrl-D to leave.");
for await (const line of createInterface({ input: process.stdin })) await answer(line);

await model.dispose();
