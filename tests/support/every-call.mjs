// Every kind of call on a loaded model. Each takes the model, a seed and a `size`, from 1 for a small input to 100 for a
// large one, and resolves to data that depends on nothing else.

import { Batch, WeftError } from "weft-llm";
import { all, capitals, defaultChain, user } from "./chat.mjs";
import { asFile, controlVectorGguf, loraGguf, normals, seededPair, seededSteering } from "./models/adapters.mjs";
import { someTokens, times } from "./numbers.mjs";
import { asks, painted, picturePart, png, replyTo, rowAfter } from "./pictures.mjs";
import { asAudio, babble } from "./sound.mjs";

const bounded = (index) => [`n${index}`, { type: "integer", minimum: index, maximum: 1000 * index + 999 }];
export const boundedIntegers = (count) => ({ type: "object", properties: Object.fromEntries(times(count, bounded)) });
const schemaOf = (size) => boundedIntegers(3 * size);
const chainOf = (seed, size) => [{ type: "grammar", jsonSchema: schemaOf(size) }, ...defaultChain(seed)];
const textOf = (length, seed) => "".padEnd(length, `the ${capitals(9, seed)} and `);

const chat = (fieldsOf) => async (model, seed, size) => {
  const request = { messages: [user(textOf(3 * size, seed))], seed, max_tokens: 4, ...fieldsOf(size) };
  const reply = await model.chat.completions.create(request);
  // Calls of tools get random ids.
  const withoutIds = (choices) => JSON.stringify(choices).replaceAll(/"id":"[^"]*"/g, "");
  if (!request.stream) return withoutIds(reply.choices);
  const choices = (await all(reply)).flatMap(({ choices }) => choices);
  const partsOf = (index) => choices.filter((choice) => choice.index === index).map(({ delta }) => delta.content ?? "");
  return times(request.n, (index) => partsOf(index).join(""));
};

const nextRow = async (context, seq) => (await context.decode(Batch.from([7], { seq }))).getLogits();

/** These also take a context of four sequences, of which the first has some tokens. */
export const CONTEXT_CALLS = {
  async "decode, with every output"(model, seed, size, context) {
    const batch = new Batch();
    for (const token of someTokens(3 * size, seed)) batch.add(token, { seq: 1, logits: true, embedding: true });
    return (await context.decode(batch)).getLogits();
  },
  async "decode, on vectors"(model, seed, size, context) {
    const batch = new Batch();
    batch.addVectors(await model.tokenEmbeddings(someTokens(3 * size, seed)), { logits: "all" });
    return (await context.decode(batch)).getLogits();
  },
  async "decode, with hidden states and attention"(model, seed, size, context) {
    const batch = new Batch();
    for (const token of someTokens(3 * size, seed))
      batch.add(token, { seq: 1, hiddenStates: [0, 1], attention: model.info.attentionLayers });
    return (await context.decode(batch)).getHiddenStateIth(-1, 1);
  },
  logitLens: async (model, seed, size, context) =>
    (await context.logitLens(normals(3 * size * model.info.embeddingSize, 1, seed))).getLogits(),
  async "steering and an adapter"(model, seed, size, context) {
    const { architecture, embeddingSize, attentionLayers } = model.info;
    const pair = seededPair(`blk.${attentionLayers[0]}.attn_output`, [embeddingSize, embeddingSize], {
      rank: 4 * size,
    });
    const adapter = await model.loadAdapter(asFile(loraGguf(architecture, [pair])));
    try {
      await context.setSteering(
        3,
        await model.loadControlVector(asFile(controlVectorGguf(seededSteering([0, 1], embeddingSize), ""))),
      );
      await context.setAdapters(3, [adapter]);
      return await nextRow(context, 3);
    } finally {
      await Promise.allSettled([context.setAdapters(3, null), context.setSteering(3, null), adapter.dispose()]);
    }
  },
  async setSampler(model, seed, size, context) {
    await context.setSampler(0, chainOf(seed, size));
    return (await context.decode(Batch.from([7]))).getSampledTokenIth(-1);
  },
  sample: (model, seed, size, context) => context.sample(new Float32Array(model.info.vocabSize), chainOf(seed, size)),
  "remove and keep": (model, seed, size, { memory }) =>
    Promise.all([memory.remove(0, 9), memory.keep(0), memory.range(0), memory.clear()]),
  copy: (model, seed, size, context) => context.memory.copy(0, 1).then(() => nextRow(context, 1)),
  shift: (model, seed, size, context) => context.memory.shift(0, 1, 1000, 5).then(() => nextRow(context, 0)),
  stats: async (model, seed, size, context) => (await context.stats()).tokens,
  async "save and restore"(model, seed, size, context) {
    await context.memory.restore(2, await context.memory.save(0));
    return nextRow(context, 2);
  },
  async createContext(model, seed, size) {
    const context = await model.createContext({ sequences: 64, samplers: { 0: chainOf(seed, size) } });
    const outputs = await context.decode(Batch.from([7])).finally(() => context.dispose());
    return outputs.getSampledTokenIth(-1);
  },
};

export const DECODER_CALLS = {
  tokenize: (model, seed, size) => model.tokenize(textOf(600 * size, seed)),
  "tokenize, on one word": (model, seed, size) => model.tokenize(capitals(600 * size, seed)),
  tokenizeWithOffsets: (model, seed, size) => model.tokenizeWithOffsets(textOf(100 * size, seed)),
  splitText: (model, seed, size) => model.splitText(textOf(80 * size, seed), { maxTokens: 20 * size, overlap: 4 }),
  detokenize: (model, seed, size) => model.detokenize(someTokens(600 * size, seed)),
  tokenizeChat: (model, seed, size) => model.tokenizeChat(times(size, () => user(textOf(50, seed)))),
  tokenEmbeddings: (model, seed, size) => model.tokenEmbeddings(someTokens(30 * size, seed)),

  chat: chat(() => ({ logprobs: true, top_logprobs: 20, dry_multiplier: 1, stop: ["AB", "CD"] })),
  "chat, with many streamed replies": chat((size) => ({ stream: true, n: Math.min(32, 2 * size) })),
  "chat, under a schema of bounded integers": chat((size) => ({ json_schema: schemaOf(size) })),
  "chat, under a grammar": chat((size) => ({
    grammar: `root ::= (${times(10 * size, (index) => `"w${index}" root?`).join("|")})+`,
  })),
  "chat, under an expression": chat((size) => ({ response_format: { type: "regex", regex: "\\pL\\w".repeat(size) } })),
  "chat, which goes on under a schema": chat((size) => ({
    messages: [user("A"), { role: "assistant", content: `{"a": "${capitals(3 * size)}` }],
    continue_final_message: true,
    response_format: { type: "json_object" },
  })),
  "chat, cut to fit": chat((size) => ({
    messages: times(1 + 2 * size, (index) => ({ role: index % 2 ? "assistant" : "user", content: textOf(50, index) })),
    truncation: "auto",
  })),
  "chat, with tools": chat((size) => ({
    tools: times(Math.ceil(size / 20), (index) => ({
      type: "function",
      function: { name: `f${index}`, parameters: schemaOf(1) },
    })),
    tool_choice: "required",
  })),
  "a completion, with its prompt's log-probabilities": async (model, seed, size) =>
    (await model.completions.create({ prompt: textOf(5 * size, seed), seed, max_tokens: 2, echo: true, logprobs: 5 }))
      .choices,
  "a completion, with token healing": async (model, seed, size) =>
    (
      await model.completions.create({
        prompt: `${textOf(3 * size, seed)} th`,
        seed,
        max_tokens: 3,
        token_healing: true,
      })
    ).choices,
  fetch: async (model, seed, size) => {
    const body = JSON.stringify({ prompt: textOf(3 * size, seed), seed, n_predict: 3 });
    const { content, error } = await (await model.fetch("/completion", { method: "POST", body })).json();
    if (error) throw new WeftError(error.code, error.message);
    return content;
  },

  embeddings: async (model, seed, size) =>
    (await model.embeddings.create({ input: times(size, (index) => textOf(20, seed + index)) })).data,
  score: (model, seed, size) =>
    model.score(
      textOf(3 * size, seed),
      times(1 + size, (index) => capitals(5, index)),
    ),
  perplexity: (model, seed, size) => model.perplexity(someTokens(16 * size, seed), { window: 4 + 4 * size }),
  "perplexity, with a baseline": (model, seed, size) =>
    model.perplexity(someTokens(16 * size, seed), { window: 4 + 4 * size, baseline: model }),
  imatrix: async (model, seed, size) =>
    (await model.imatrix(someTokens(16 * size, seed), { window: 4 + 4 * size })).arrayBuffer(),
};

let pictures = 0;
/** What follows a file's end makes it a new picture, which is encoded again. */
const newFile = (seed, size) => new Blob([png(painted(9 * size, 6 * size, seed)), String(pictures++)]);

export const PICTURE_CALLS = {
  encodeImage: (model, seed, size) => rowAfter(model, newFile(seed, size), "high"),
  "chat, about a picture": async (model, seed, size) =>
    (await replyTo(model, [asks(picturePart(newFile(seed, size), "high"))])).tokens,
};

export const rerank = (model, seed, size) =>
  model.rerank(
    "hello",
    times(size, (index) => textOf(20, seed + index)),
  );

export const classify = (model, seed, size) =>
  model.classify(times(size, (index) => ["hello", textOf(20, seed + index)]));
export const classifyTokens = (model, seed, size) => model.classifyTokens(textOf(20 * size, seed));

export async function transcribe(model, seed, size) {
  const request = { file: asAudio(babble(size / 50)), response_format: "verbose_json", prompt: textOf(size, seed) };
  return model.audio.transcriptions.create({ ...request, timestamp_granularities: ["word"] });
}
