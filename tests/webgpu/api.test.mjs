// The same calls on a model on the GPU and on the CPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAlike } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { floats, weigh } from "../support/models/families/parts.mjs";
import { readGguf } from "../support/models/gguf.mjs";
import { OVERFLOWS } from "../support/models/overflows.mjs";
import { FAMILIES, MODELS } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { someTokens } from "../support/numbers.mjs";

const site = await openSite();
const page = await site.page();
/** The GPU rounds keys and values to F16, and the CPU keeps more of them. */
const TOLERANCE = 1e-2;
const tokens = someTokens(100);

async function loadBoth(model) {
  const source = await site.publish(model);
  return { gpu: await page.load(source, "webgpu"), cpu: await page.load(source, "cpu") };
}

async function assertSameOnBoth({ gpu, cpu }, work) {
  const [actual, expected] = [
    await page.run(work, { model: gpu, tokens }),
    await page.run(work, { model: cpu, tokens }),
  ];
  assertAlike(actual, expected, TOLERANCE);
  return actual;
}

const llama = await loadBoth(tinyModel({ tied: false }));

test("every kind of output, mixed in one batch of several passes", () =>
  assertSameOnBoth(llama, async ({ Batch, model, tokens }) => {
    const samplers = {
      1: [{ type: "dist", seed: 1 }],
      2: [{ type: "top-k", k: 3 }],
      3: [{ type: "typical", p: 0.5 }, { type: "greedy" }],
      4: [{ type: "dist", seed: 2 }],
    };
    const context = await model.createContext({ sequences: 5, microBatchSize: 7, samplers });
    const kinds = [
      [{ seq: [1, 4, 2], logits: true }, (o, i) => [o.getSampledTokenIth(i, 4), o.getCandidatesIth(i, 2)]],
      [{ seq: [0, 3], logits: true }, (o, i) => [o.getLogitsIth(i), o.getSampledTokenIth(i, 3)]],
      [{ seq: [1, 4, 2], top: 3, embedding: true }, (o, i) => [o.getTopIth(i), o.getEmbeddingIth(i)]],
      [{ seq: [0, 3], targets: [300, 0] }, (o, i) => o.getLogprobsIth(i)],
      [{ seq: [0, 3], top: 2000 }, (o, i) => o.getTopIth(i).logprobs],
      [{ seq: [1, 4, 2] }, () => null],
    ];
    const [batch, some] = [new Batch(), tokens.slice(0, 24)];
    some.forEach((token, index) => batch.add(token, kinds[index % kinds.length][0]));
    const outputs = await context.decode(batch);
    const { outputRows, logitsBytesCopied } = await context.stats();
    return [outputRows, logitsBytesCopied, ...some.map((_, index) => kinds[index % kinds.length][1](outputs, index))];
  }));

test("interleaved sequences give rows in batch order, each as its sequence gives it alone", async () => {
  const [together, alone] = await page.run(
    async ({ Batch, model }) => {
      const sequences = [1, 0, 1, 0];
      const context = await model.createContext({ sequences: 2, microBatchSize: 2 });
      async function rowsOf(wanted) {
        const batch = new Batch();
        sequences.forEach((seq, index) => wanted.includes(seq) && batch.add(10 + index, { seq, logits: true }));
        const outputs = await context.decode(batch);
        await context.memory.clear();
        return outputs.indices.map((index) => outputs.getLogitsIth(index));
      }
      const [zero, one] = [await rowsOf([0]), await rowsOf([1])];
      return [await rowsOf([0, 1]), [one[0], zero[0], one[1], zero[1]]];
    },
    { model: llama.gpu },
  );
  assertAlike(together, alone, TOLERANCE);
});

test("more targets than one round trip takes", () =>
  assertSameOnBoth(llama, async ({ Batch, model, times }) => {
    const batch = new Batch();
    const lengths = [40_000, 40_000, 40_000, 70_000, 140_000, 1];
    lengths.forEach((length, token) => batch.add(token, { targets: times(length, (index) => index % 301) }));
    const outputs = await (await model.createContext()).decode(batch);
    return outputs.indices.map((index) => outputs.getLogprobsIth(index).slice(-300));
  }));

test("contexts that decode at the same time do not disturb each other", () =>
  assertSameOnBoth(llama, ({ Batch, model, tokens, times }) =>
    Promise.all(
      times(3, async (nth) => {
        const context = await model.createContext({ microBatchSize: 4 });
        return (await context.decode(Batch.from(tokens.slice(nth, 20)))).getLogitsIth(-1);
      }),
    ),
  ));

test("remove, copy, shift, keep and clear", () =>
  assertSameOnBoth(llama, async ({ Batch, model, tokens }) => {
    const context = await model.createContext({ sequences: 3 });
    const { memory } = context;
    const next = async (seq) => (await context.decode(Batch.from([7], { seq }))).getLogitsIth(0);
    await context.decode(Batch.from(tokens));
    const rows = [];
    for (const edit of [
      () => memory.copy(0, 1, 0, 70),
      () => memory.remove(1, 10, 30),
      () => memory.shift(1, 30, Infinity, -20),
      () => memory.shift(1, 0, Infinity, 500),
      () => memory.keep(1),
      () => memory.clear(),
    ]) {
      await edit();
      rows.push(await next(0), await next(1));
    }
    return rows;
  }));

for (const family of ["llama", "qwen35"]) {
  test(`a saved ${family} sequence is restored on either back end`, async () => {
    const rows = await page.run(
      async ({ Batch, gpu, cpu, tokens }) => {
        const rows = [];
        for (const [from, to] of [
          [cpu, cpu],
          [gpu, gpu],
          [gpu, cpu],
          [cpu, gpu],
        ]) {
          const [source, target] = [await from.createContext(), await to.createContext({ sequences: 2 })];
          await source.decode(Batch.from(tokens.slice(0, 30)));
          await target.decode(Batch.from([1, 2, 3]));
          await target.memory.restore(1, await source.memory.save(0));
          rows.push((await target.decode(Batch.from([7], { seq: 1 }))).getLogitsIth(0));
        }
        return rows;
      },
      { ...(family === "llama" ? llama : await loadBoth(FAMILIES[family]())), tokens },
    );
    for (const row of rows.slice(1)) assertAlike(row, rows[0], TOLERANCE);
  });
}

test("score and perplexity", () =>
  assertSameOnBoth(llama, async ({ model, tokens }) => [
    await model.score(tokens.slice(0, 20), [tokens.slice(20, 25), [1], tokens.slice(40, 60)]),
    await model.perplexity(tokens, { window: 32 }),
    await model.perplexity(tokens, { window: 64, stride: 20 }),
  ]));

test("divergence from a baseline on the other back end", async () => {
  const { divergence } = await page.run(
    ({ gpu, cpu, tokens }) => gpu.perplexity(tokens, { window: 48, baseline: cpu }),
    { ...llama, tokens },
  );
  assert.ok(divergence.mean < 1e-4 && divergence.sameTopToken === 1, JSON.stringify(divergence));
});

test("the importance matrix", async () => {
  const imatrix = async ({ model, tokens }) =>
    new Uint8Array(await (await model.imatrix(tokens, { window: 48 })).arrayBuffer());
  const on = async (model) => readGguf(await page.run(imatrix, { model, tokens }));
  assertAlike(await on(llama.gpu), await on(llama.cpu), TOLERANCE);
});

test("chat streams in parallel, with log-probabilities", () =>
  assertSameOnBoth(llama, async ({ model, times }) => {
    async function reply(seed) {
      const request = { messages: [{ role: "user", content: `hello ${seed}` }], seed, max_tokens: 8, temperature: 1.5 };
      const stream = await model.chat.completions.create({ ...request, stream: true, logprobs: true, top_logprobs: 1 });
      const logprobs = [];
      for await (const chunk of stream) logprobs.push(...(chunk.choices[0]?.logprobs?.content ?? []));
      return logprobs;
    }
    return Promise.all(times(3, reply));
  }));

test("chat with a schema", async () => {
  const text = await assertSameOnBoth(llama, async ({ model }) => {
    const properties = { warp: { enum: ["wool", "silk"] }, taut: { type: "boolean" } };
    const schema = { type: "object", properties, required: ["warp", "taut"], additionalProperties: false };
    const { choices } = await model.chat.completions.create({
      messages: [{ role: "user", content: "hello" }],
      response_format: { type: "json_schema", json_schema: { name: "cloth", schema } },
      seed: 1,
    });
    return choices[0].message.content;
  });
  assert.deepEqual(Object.keys(JSON.parse(text)), ["warp", "taut"]);
});

test("a grammar starts at its first sampled entry, also if only that row is fetched whole", () =>
  assertSameOnBoth(llama, async ({ Batch, model }) => {
    const chain = [{ type: "grammar", regex: "ABC" }, { type: "greedy" }];
    const [context, batch] = [await model.createContext({ samplers: { 0: chain } }), new Batch()];
    batch.add(1, { logits: true, top: 2000 });
    batch.add(65, { logits: true });
    const outputs = await context.decode(batch);
    return [outputs.getSampledTokenIth(0), outputs.getSampledTokenIth(1)];
  }));

const embed = async ({ model }) => (await model.embeddings.create({ input: ["hello", "the weft and the warp"] })).data;

test("embeddings of a decoder and of an encoder", async () => {
  await assertSameOnBoth(llama, embed);
  await assertSameOnBoth(await loadBoth(MODELS["bert-mean"]()), embed);
});

for (const name of ["mpnet", "modern-bert", "gemma-embedding"]) {
  test(`embeddings of ${name}`, async () => assertSameOnBoth(await loadBoth(MODELS[name]()), embed));
}

test("embeddings of nomic-bert-moe, with the bias that only its checkpoint has", async () => {
  const model = MODELS["nomic-bert-moe"]();
  model.tensors.push(weigh(floats("blk.1.ffn_sum_bias.weight", [64], (random) => random.normal())));
  await assertSameOnBoth(await loadBoth(model), embed);
});

test("labels of texts and of tokens", async () => {
  await assertSameOnBoth(await loadBoth(MODELS["distilbert-labels"]()), ({ model }) =>
    model.classify(["a", ["b", "c"]]),
  );
  await assertSameOnBoth(await loadBoth(MODELS["bert-tags"]()), ({ model }) => model.classifyTokens("a b c"));
});

test("reranking", async () =>
  assertSameOnBoth(await loadBoth(MODELS["bert-rank"]()), ({ model }) => model.rerank("hello", ["the", "and hello"])));

for (const [place, build] of Object.entries(OVERFLOWS)) {
  test(`an overflow in ${place} is refused, however the row is reduced`, async () => {
    const errors = await page.run(
      async ({ Batch, model, codeOf }) => {
        const chain = [{ type: "top-p", p: 0.5 }, { type: "dist" }];
        const context = await model.createContext({ sequences: 2, samplers: { 1: chain } });
        const decode = ({ seq, ...wanted }) => {
          const batch = new Batch();
          batch.add(7, { seq });
          batch.add(8, { seq, ...wanted });
          return codeOf(context.decode(batch));
        };
        const errors = await Promise.all([{ logits: true }, { targets: [1] }, { logits: true, seq: 1 }].map(decode));
        await model.dispose();
        return errors;
      },
      { model: await page.load(await site.publish(build()), "webgpu") },
    );
    for (const error of errors) assert.match(error, /^invalid-model: .*not numbers/);
  });
}
