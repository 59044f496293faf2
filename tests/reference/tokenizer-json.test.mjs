// tokenizer.json against the `tokenizers` library: files as published, and changed to take each other path.

import { test } from "node:test";
import { assertAgrees, fromHub, fromNpm } from "./tokenizer-json.mjs";

const [GPT2, CASED] = ["openai-community/gpt2", "google-bert/bert-base-cased"];

for (const [repo, vocabSize, published] of [
  [GPT2, 50257, "gpt-2"],
  ["HuggingFaceTB/SmolLM2-135M-Instruct", 49152],
  ["sentence-transformers/all-MiniLM-L6-v2", 30522, "bert-bge"],
  ["cross-encoder/ms-marco-MiniLM-L6-v2", 30522, "bert-bge"],
  [CASED, 28996],
]) {
  test(repo, async (t) => assertAgrees(t, await fromHub(repo), vocabSize, { published }));
}

/** Each entry is a spelling and the flags that are set. */
function addTokens(json, entries) {
  const unset = { special: false, normalized: false, lstrip: false, rstrip: false, single_word: false };
  let next = Object.keys(json.model.vocab).length;
  for (const [content, ...flags] of entries) {
    const id = json.model.vocab[content] ?? next++;
    json.added_tokens.push({ id, content, ...unset, ...Object.fromEntries(flags.map((flag) => [flag, true])) });
  }
}

const ADDED = [
  ["<think>", "lstrip"],
  ["<table>", "rstrip"],
  ["s><"],
  ["Ångström", "normalized"],
  ["e\u0301", "normalized"],
];

test("GPT-2 with Qwen's steps and added tokens", async (t) => {
  const Regex = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
  function edit(json) {
    const split = { type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false };
    json.pre_tokenizer = { type: "Sequence", pretokenizers: [split, { ...json.pre_tokenizer, use_regex: false }] };
    json.normalizer = { type: "NFC" };
    json.added_tokens[0].normalized = false;
    addTokens(json, ADDED);
  }
  await assertAgrees(t, await fromHub(GPT2), 50300, { edit });
});

test("BERT with other settings and added tokens", async (t) => {
  function edit(json) {
    Object.assign(json.normalizer, { lowercase: true, strip_accents: false, handle_chinese_chars: false });
    json.model.max_input_chars_per_word = 9;
    json.post_processor = { type: "BertProcessing", cls: ["[CLS]", 101], sep: ["[SEP]", 102] };
    addTokens(json, ADDED);
  }
  await assertAgrees(t, await fromHub(CASED), 29010, { edit });
});

const metaspace = (scheme) => (json) => {
  json.normalizer = null;
  json.pre_tokenizer = { type: "Metaspace", replacement: "▁", prepend_scheme: scheme, split: false };
};

for (const [name, edit] of Object.entries({
  "Llama 2's steps and added tokens": (json) => addTokens(json, ADDED),
  "a space before the first text": metaspace("first"),
  "a space before each text": metaspace("always"),
})) {
  test(`SentencePiece with ${name}`, async (t) => assertAgrees(t, await fromNpm("llama2"), 32010, { edit }));
}
