// What ten times the input costs, on a tiny model, so that the work around the model is what counts.

import { Batch, loadModel } from "../pkg/dist/node.js";
import { all, user } from "../tests/support/chat.mjs";
import { DECODER_CALLS } from "../tests/support/every-call.mjs";
import { toolModelFile } from "../tests/support/models/tool-model.mjs";
import { someTokens, times } from "../tests/support/numbers.mjs";
import { seededText } from "../tests/support/scripts.mjs";
import { figure, printTable, ratio } from "./report.mjs";
import { alternate, median } from "./rounds.mjs";
import { readText } from "./text.mjs";

const ROUNDS = 5;
const [only = ""] = process.argv.slice(2);

const model = await loadModel(toolModelFile({ layers: 1, width: 32 }), { threads: 1, context: { sequences: 32 } });
const prose = (length) => "".padEnd(length, readText());
const atOnce = (call) => (count) => () => Promise.all(times(count, call));
const [kinds, passage] = [Object.values(DECODER_CALLS), prose(760)];

const inTenScripts = times(10, (script) => seededText(script, 1, 500)).join("");

function splitting(textOf) {
  return (length, text = textOf(length)) =>
    () =>
      model.splitText(text, { maxTokens: 256, overlap: 32 });
}

/** Each has the smaller size, and a function that prepares the work for a size. Only that work is timed. */
const WORKS = {
  "calls of all kinds at once": [500, atOnce((index) => kinds[index % kinds.length](model, index % 4, 1))],
  "embeddings at once": [3000, atOnce((index) => model.embeddings.create({ input: `text ${index}` }))],
  "scores at once": [1000, atOnce((index) => model.score(`text ${index}`, [" a", " b c"]))],
  "chats at once": [
    500,
    atOnce((seed) => model.chat.completions.create({ messages: [user("A")], seed, max_tokens: 4 })),
  ],
  "texts of 760 characters in one embedding call": [
    300,
    (count) => () => model.embeddings.create({ input: times(count, () => passage) }),
  ],
  "continuations in one score": [
    5000,
    (count) => () =>
      model.score(
        [1],
        times(count, (seed) => someTokens(4, seed)),
      ),
  ],
  "characters to tokenize": [
    1e6,
    (length, text = prose(length)) =>
      () =>
        model.tokenize(text),
  ],
  "characters to split": [1e6, splitting(prose)],
  "characters to split, in ten scripts": [1e6, splitting((length) => "".padEnd(length, inTenScripts))],
  "characters to split, in one word": [1e6, splitting((length) => "织".repeat(length))],
  "messages in a chat template": [2000, (count) => () => model.tokenizeChat(times(count, () => user("Yes.")))],
  "tokens for perplexity": [20_000, (count) => () => model.perplexity(someTokens(count), { window: 128 })],
  "decodes queued on a context": [
    1000,
    (count) => async () => {
      const context = await model.createContext();
      await Promise.all(times(count, () => Promise.all([context.decode(Batch.from([1])), context.memory.clear()])));
      await context.dispose();
    },
  ],
  "chunks of a stream that is read after its end": [
    30_000,
    async (count) => {
      const request = { prompt: "A", n: 128, max_tokens: Math.round(count / 128), ignore_eos: true, seed: 1 };
      const stream = await model.completions.create({ ...request, stream: true });
      // Requests start in order, so this one ends after the stream has.
      await model.completions.create(request);
      return () => all(stream);
    },
  ],
};

const rows = [];
for (const [name, [size, prepare]] of Object.entries(WORKS)) {
  if (!new RegExp(only).test(name)) continue;
  const turn = (size) => async () => {
    const [work, start] = [await prepare(size), performance.now()];
    await work();
    return { ms: performance.now() - start };
  };
  await turn(size)();
  const series = await alternate(ROUNDS, { small: turn(size), large: turn(10 * size) });
  const [large, small] = ["large", "small"].map((name) => series(name, "ms"));
  rows.push({
    Input: `${10 * size} ${name}`,
    "Over a tenth of it": ratio(large, small),
    ms: [large, small].map((times) => figure(median(times))).join(" / "),
  });
}
await model.dispose();
printTable("Ten times the input", "A tiny model on one thread. The bar is 12 ×.", rows);
