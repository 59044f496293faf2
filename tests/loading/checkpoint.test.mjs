// A safetensors checkpoint loads as the same model as its GGUF form.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { startServer } from "../../scripts/server.mjs";
import { rawRows } from "../support/decoding.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf, quantized } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";

const CHAT = [{ role: "user", content: "hello 42 thing" }];

async function assertSameModel(t, gguf, checkpoint, options) {
  const expected = await loadFor(t, new Blob([writeGguf(gguf)]));
  const actual = await loadFor(t, asFiles(checkpoint), options);
  assert.deepEqual({ ...actual.info, name: "tiny", metadata: {} }, { ...expected.info, metadata: {} });
  const tokens = await expected.tokenizeChat(CHAT);
  assert.deepEqual(await actual.tokenizeChat(CHAT), tokens);

  const [want, got] = [await rawRows(expected, tokens), await rawRows(actual, tokens)];
  const gaps = want.map((row, i) => Math.max(...row.map((logit, j) => Math.abs(logit - got[i][j]))));
  // The two layouts sum a head's products in different orders, which in a few rows rounds an activation to another byte.
  // Quantising to Q8_0 moves the logits of all rows by about 0.2.
  const allowed = options.quantize === "none" ? 0 : gaps.length / 4;
  assert.ok(gaps.filter((gap) => !(gap < 5e-3)).length <= allowed, `logits differ by ${gaps}`);
}

for (const type of ["F32", "F16", "BF16"]) {
  for (const [shards, tied] of [
    [1, true],
    [3, false],
  ]) {
    test(`a ${type} checkpoint in ${shards} file(s), ${tied ? "tied" : "untied"}, equals its GGUF form`, (t) => {
      const model = tinyModel({ type, tied });
      return assertSameModel(t, model, checkpointOf(model, { shards }), { quantize: "none" });
    });
  }
}

for (const [quantize, type] of [
  [undefined, "Q8_0"],
  ["q8_0", "Q8_0"],
  ["q4_0", "Q4_0"],
]) {
  test(`quantize: ${quantize} stores the layers as ${type} and the vocabulary as Q8_0`, (t) => {
    const model = tinyModel({ tied: false });
    const tensors = model.tensors.map((tensor) =>
      tensor.shape.length === 1 ? tensor : quantized(tensor, tensor.name.startsWith("blk.") ? type : "Q8_0"),
    );
    return assertSameModel(t, { ...model, tensors }, checkpointOf(model), { quantize });
  });
}

test("a checkpoint's JSON files may start with a byte-order mark", (t) => {
  const model = tinyModel();
  const files = checkpointOf(model, { shards: 2 });
  for (const name in files) if (name.endsWith(".json")) files[name] = `\ufeff${files[name]}`;
  return assertSameModel(t, model, files, { quantize: "none" });
});

test("a checkpoint's file in UTF-16 or Latin-1 is refused by name", async (t) => {
  for (const content of [Buffer.from("\ufeff{{ messages }}", "utf16le"), Buffer.from("é{{ messages }}", "latin1")]) {
    const files = asFiles({ ...checkpointOf(tinyModel()), "chat_template.jinja": content });
    await assert.rejects(loadFor(t, files), { code: "invalid-model", message: /chat_template\.jinja .* UTF-8/ });
  }
});

test("generation_config.json adds end tokens, and chat_template.jinja replaces the template", async (t) => {
  const files = {
    ...checkpointOf(tinyModel()),
    "generation_config.json": '{ "eos_token_id": [10, 257] }',
    "chat_template.jinja": "[{{ messages[0].content }}]",
  };
  const model = await loadFor(t, asFiles(files));
  assert.deepEqual(model.info.endTokens, [10, 257]);
  assert.equal(await model.detokenize(await model.tokenizeChat(CHAT)), "[hello 42 thing]");
});

test("SmolLM2 from the hub answers a question", async (t) => {
  const server = await startServer();
  t.after(() => server.close());
  const model = await loadFor(t, "hf:HuggingFaceTB/SmolLM2-135M-Instruct", { hubUrl: `${server.url}/hub` });
  const context = await model.createContext({ contextSize: 128, samplers: { 0: [{ type: "greedy" }] } });
  const answer = [];
  let input = await model.tokenizeChat([{ role: "user", content: "What is the capital of France?" }]);
  while (answer.length < 12 && !model.info.endTokens.includes(answer.at(-1))) {
    input = [(await context.decode(Batch.from(input))).getSampledTokenIth(-1)];
    answer.push(...input);
  }
  assert.match(await model.detokenize(answer), /Paris/);
});
