// Token ids against the `tokenizers` library: tokenizer.json as published, changed to take each other path, and
// converted to GGUF.

import { readFileSync } from "node:fs";
import { test } from "node:test";
import { readGguf, writeGguf } from "../support/models/gguf.mjs";
import { modelPath } from "./support/llama-cpp.mjs";
import { vocabularyPath } from "./support/texts.mjs";
import { assertAgrees, assertGgufAgrees, fromHub, fromNpm } from "./support/tokenizer-json.mjs";

const [GPT2, CASED] = ["openai-community/gpt2", "google-bert/bert-base-cased"];

const MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

for (const [repo, vocabSize, published] of [
  [GPT2, 50257, "gpt-2"],
  ["HuggingFaceTB/SmolLM2-135M-Instruct", 49152],
  ["sentence-transformers/all-MiniLM-L6-v2", 30522, "bert-bge"],
  ["cross-encoder/ms-marco-MiniLM-L6-v2", 30522, "bert-bge"],
  [CASED, 28996],
  ["sentence-transformers/all-mpnet-base-v2", 30527],
  ["FacebookAI/roberta-base", 50265],
  [MULTILINGUAL, 250037],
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

function takeQwensSteps(json) {
  const Regex = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
  const split = { type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false };
  json.pre_tokenizer = { type: "Sequence", pretokenizers: [split, { ...json.pre_tokenizer, use_regex: false }] };
  json.normalizer = { type: "NFC" };
  json.added_tokens[0].normalized = false;
}

test("GPT-2 with Qwen's steps and added tokens", async (t) => {
  function edit(json) {
    takeQwensSteps(json);
    addTokens(json, ADDED);
  }
  await assertAgrees(t, await fromHub(GPT2), 50300, { edit });
});

test("GPT-2 with a space before each text", async (t) =>
  assertAgrees(t, await fromHub(GPT2), 50257, { edit: (json) => (json.pre_tokenizer.add_prefix_space = true) }));

const CASED_WORD = String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+#|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*#`;
const CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;

/** The publishers' patterns, by the names that GGUF has for them. */
const RULES = {
  "gpt-4o": [
    String.raw`${CASED_WORD.replaceAll("#", `${CONTRACTION}?`)}|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${SPACES}`,
  ],
  tekken: [String.raw`${CASED_WORD.replaceAll("#", "")}|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${SPACES}`],
  minicpm5: [
    String.raw`\p{N}{1,3}`,
    String.raw`${CONTRACTION}|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+| ?[^\s\p{L}\p{N}]+[\r\n]*|${SPACES}`,
  ],
  "seed-coder": [String.raw`${CONTRACTION}|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+|${SPACES}`],
  bailingmoe: [
    String.raw`'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+`,
  ],
  "deepseek-coder": [
    "[\r\n]",
    String.raw`\s?\p{L}+`,
    String.raw`\s?\p{P}+`,
    "[一-龥\u0800-一가-\ud7ff]+",
    String.raw`\p{N}`,
  ],
  "deepseek-v3": [
    String.raw`\p{N}{1,3}`,
    "[一-龥\u3040-ゟ゠-ヿ]+",
    String.raw`[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_${"`"}{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|${SPACES}`,
  ],
  viking: [" ?[^(\\s|.,!?…。，、।۔،)]+", String.raw`\p{N}`],
};
RULES.tiny_aya = [String.raw`\d{1,3}(?=(?:\d{3})*\b)`, ...RULES["gpt-4o"]];

const takeRule = (name) => (json) => {
  const splits = RULES[name].map((Regex) => ({
    type: "Split",
    pattern: { Regex },
    behavior: "Isolated",
    invert: false,
  }));
  json.pre_tokenizer = { type: "Sequence", pretokenizers: [...splits, { ...json.pre_tokenizer, use_regex: false }] };
  json.model.ignore_merges = ["tekken", "minicpm5"].includes(name);
};

for (const name of Object.keys(RULES)) {
  test(`GPT-2 with the rule ${name}`, async (t) =>
    assertAgrees(t, await fromHub(GPT2), 50257, { edit: takeRule(name) }));
}

test("BERT with other settings and added tokens", async (t) => {
  function edit(json) {
    Object.assign(json.normalizer, { lowercase: true, strip_accents: false, handle_chinese_chars: false });
    json.model.max_input_chars_per_word = 9;
    json.post_processor = { type: "BertProcessing", cls: ["[CLS]", 101], sep: ["[SEP]", 102] };
    addTokens(json, ADDED);
  }
  await assertAgrees(t, await fromHub(CASED), 29010, { edit });
});

test("Unigram with the steps that newer files of XLM-RoBERTa have", async (t) => {
  function edit(json) {
    const spaces = { type: "Replace", pattern: { Regex: " {2,}" }, content: " " };
    json.normalizer = { type: "Sequence", normalizers: [json.normalizer, spaces] };
    json.pre_tokenizer = { type: "Metaspace", replacement: "▁", prepend_scheme: "always", split: true };
  }
  await assertAgrees(t, await fromHub(MULTILINGUAL), 250037, { edit });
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

function relabelled(name, changes) {
  const { metadata } = readGguf(readFileSync(vocabularyPath(name)));
  const vocabulary = Object.entries(metadata).filter(([key]) => /^(tokenizer\.|general\.architecture)/.test(key));
  return new Blob([writeGguf({ metadata: { ...Object.fromEntries(vocabulary), ...changes }, tensors: [] })]);
}

const PRE = "tokenizer.ggml.pre";

for (const [name, source, publisher, edit] of [
  ["BERT", vocabularyPath("bert-bge"), () => fromHub("sentence-transformers/all-MiniLM-L6-v2")],
  ["GPT-2", vocabularyPath("gpt-2"), () => fromHub(GPT2)],
  ["GPT-2 without a rule", relabelled("gpt-2", { [PRE]: undefined }), () => fromHub(GPT2)],
  ["GPT-2 with Qwen's rule", relabelled("gpt-2", { [PRE]: "qwen2" }), () => fromHub(GPT2), takeQwensSteps],
  ...["gpt-4o", "minicpm5"].map((rule) => [
    `GPT-2 with the rule ${rule}`,
    relabelled("gpt-2", { [PRE]: rule }),
    () => fromHub(GPT2),
    takeRule(rule),
  ]),
  ["SmolLM2", modelPath("q4_0"), () => fromHub("HuggingFaceTB/SmolLM2-135M-Instruct")],
]) {
  test(`${name} from a GGUF file`, async (t) => assertGgufAgrees(t, source, await publisher(), { edit }));
}
