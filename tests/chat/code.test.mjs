// Code completion: `suffix` and `token_healing`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { all } from "../support/chat.mjs";
import { coderFile } from "../support/models/coder-model.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const [HE, HELL, HELLO] = [259, 269, 270];

const model = await loadModel(coderFile(false), { threads: 1 });
after(() => model.dispose());
const complete = (fields, { completions } = model) =>
  completions.create({ seed: 1, max_tokens: 6, logprobs: 0, ...fields });
const answerOf = async (fields, model) => (await complete(fields, model)).choices;

test("a suffix makes the prompt that Qwen2.5-Coder's card shows", async (t) => {
  for (const coder of [model, await loadFor(t, coderFile(true))]) {
    const spelt = await answerOf({ prompt: "<|fim_prefix|>def f(<|fim_suffix|> and):<|fim_middle|>" }, coder);
    assert.deepEqual(await answerOf({ prompt: "def f(", suffix: " and):" }, coder), spelt);
    assert.notDeepEqual(await answerOf({ prompt: "def f(", suffix: " the):" }, coder), spelt);
  }
});

test("in Code Llama's form, only the prefix gets SentencePiece's space", async (t) => {
  const pieces = ["<unk>", "<s>", "</s>", "▁<PRE>", "▁<SUF>", "▁<MID>", "▁", "a", "▁a", "b", "▁b"];
  const tokens = [...pieces, ...times(256, (byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`)];
  const metadata = {
    ...{ "tokenizer.ggml.model": "llama", "tokenizer.ggml.pre": "default", "tokenizer.ggml.merges": undefined },
    ...{ "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.bos_token_id": 1, "tokenizer.ggml.eos_token_id": 2 },
    "tokenizer.ggml.token_type": tokens.map((_, id) => (id < 6 ? 3 : id < pieces.length ? 1 : 6)),
  };
  const llama = await loadFor(t, untiedFile({ vocabSize: tokens.length, addBos: true, metadata }));
  assert.deepEqual(
    await answerOf({ prompt: "a", suffix: "b" }, llama),
    await answerOf({ prompt: [1, 3, 8, 4, 9, 5] }, llama),
  );
});

test("a file that spells a control token stays text", async () => {
  const text = "<|fim_middle|>";
  assert.equal((await complete({ prompt: text, suffix: text })).usage.prompt_tokens, 3 + 2 * text.length);
});

test("a healed reply begins with a token that goes on from the cut word, or with the word's own", async () => {
  // "hel" is "he" and "l". The tokens that start with "l" are "l" and "ll".
  const choices = await answerOf({
    prompt: "Xhel",
    token_healing: true,
    n: 100,
    temperature: 9,
    top_k: 0,
    top_p: 1,
    min_p: 0,
  });
  const starts = choices.map(({ logprobs: { tokens } }) => (tokens[0] === "he" ? `he|${tokens[1]}` : tokens[0]));
  assert.deepEqual([...new Set(starts)].sort(), ["hell", "hello", "he|l", "he|ll"]);
  for (const { text, logprobs } of choices.filter(({ text }) => !text.includes("\ufffd"))) {
    assert.equal(`hel${text}`, logprobs.tokens.filter((token) => !token.startsWith("<|")).join(""));
  }
});

test("healing is the plain completion of the shorter prompt, less the text that was there", async () => {
  const fields = { temperature: 0, logit_bias: { [HELLO]: 100, [HE]: false, [HELL]: false }, max_tokens: 3 };
  for (const suffix of [undefined, "Y"]) {
    const [[healed], [plain]] = await Promise.all([
      answerOf({ ...fields, suffix, prompt: "Xhel", token_healing: true }),
      answerOf({ ...fields, suffix, prompt: "X" }),
    ]);
    assert.deepEqual([healed.text, healed.logprobs.text_offset], ["lohellohello", [0, 2, 7]]);
    assert.deepEqual(healed.logprobs.token_logprobs, plain.logprobs.token_logprobs);
  }
  // A stop string is not looked for in the prompt's part, and each prompt is healed by itself.
  const several = { ...fields, prompt: ["hel", "Xh", "X"], token_healing: true, stop: "he", stream: true };
  const texts = ["", "", ""];
  for (const { choices } of await all(await complete(several))) texts[choices[0].index] += choices[0].text;
  assert.deepEqual(texts, ["lo", "ello", ""]);
});

test("a prompt that no token could extend is left as it is", async () => {
  for (const prompt of ["hello X", "hel<|im_start|>", "", [104, 88]]) {
    assert.deepEqual(await answerOf({ prompt, token_healing: true }), await answerOf({ prompt }));
  }
});

test("what cannot work is refused by name", async (t) => {
  const plain = await loadFor(t, untiedFile());
  await assert.rejects(complete({ prompt: "a", suffix: "b" }, plain), { code: "unsupported", param: "suffix" });
  assert.deepEqual(await answerOf({ prompt: "a", suffix: "" }, plain), await answerOf({ prompt: "a" }, plain));
  for (const [param, fields] of [
    ["suffix", { suffix: 1 }],
    ["echo", { suffix: "b", echo: true }],
    ["token_healing", { token_healing: true, json_schema: {} }],
  ]) {
    await assert.rejects(complete({ prompt: "a", ...fields }), { code: "invalid-argument", param });
  }
});
