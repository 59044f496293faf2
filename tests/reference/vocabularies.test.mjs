// Token ids against native llama.cpp's, for every BPE model and every name of a splitting rule. The texts are those on
// which it agrees with the publishers; tokenizer-json.test.mjs has the others, WordPiece, Unigram, and DeepSeek's
// rules, which llama.cpp splits otherwise.

import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { REF } from "../../../shared/tools/oracle.mjs";
import { float, readGguf, writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { tinyVocabulary } from "../support/models/vocabulary.mjs";
import { seeded } from "../support/random.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { modelPath, replay, wikitext } from "./support/llama-cpp.mjs";
import { assertSameIds, publishedCases, randomTexts, requestsFor, vocabularyPath } from "./support/texts.mjs";

const RULES = {
  "gpt-2":
    "phi-2 mpt olmo jais exaone4 granite-docling trillion gigachat a.x-4.0 mellum roberta-bpe jina-es jina-de " +
    "jina-v1-en jina-v2-es jina-v2-de jina-v2-code modern-bert",
  smollm: "starcoder refact command-r codeshell exaone minerva-7b",
  "llama-bpe": "llama3 llama-v3 falcon3 falcon-h1 lfm2 pixtral midm-2.0 jina-v5-nano",
  "smaug-bpe": "dbrx glm4 chatglm-bpe",
  qwen2: "deepseek-r1-qwen stablelm2 megrez hunyuan kormo f2llmv2 solar-open grok-2",
  bailingmoe: "bailingmoe2 llada-moe",
  "seed-coder": "",
  bloom: "poro-chat gpt3-finnish",
  viking: "",
  qwen35: "",
  falcon: "",
  default: "",
};

const key = (name) => `tokenizer.ggml.${name}`;
const CASES = [...new Set(["gpt-2", "qwen35", "gemma-4"].flatMap((name) => publishedCases(name).texts))];

/** The Unicode blocks that have no letter that is newer than llama.cpp's tables. */
const SETTLED = /[\0-\u07ff\u0904-\u1aaf\u1d00-\u9fff\uac00-\uffff\u{1f000}-\u{10ffff}]/u;
/**
 * llama.cpp lets a special token swallow only ASCII whitespace, does not find Gemma's ▁▁ where ▁ is typed, and takes
 * `</s>` for a control token in every vocabulary.
 */
const DEPARTS = /[[\x85\p{Z}]--[ ]]\s*<|>\s*[[\x85\p{Z}]--[ ]]|▁[▁ ]| ▁|<\/s>/v;

/** The texts are in NFC already, because llama.cpp does not normalise. */
const textsWith = (spellings, count) =>
  [...CASES, ...randomTexts(count, { spellings, allows: (character) => SETTLED.test(character) })]
    .map((text) => text.normalize())
    .filter((text) => !DEPARTS.test(text));

async function assertAgreesOn(t, path, requests) {
  await assertSameIds(await loadFor(t, path), requests, replay(path, requests));
}

/** The oracle needs weights, so the vocabulary goes into the smallest of models. */
async function assertAgrees(t, vocabulary, texts) {
  const model = tinyModel({ width: 8, heads: 1, keyHeads: 1, layers: 1, vocabSize: vocabulary[key("tokens")].length });
  const shape = Object.entries(model.metadata).filter(([name]) => !name.startsWith("tokenizer."));
  const path = join(await folderFor(t), "model.gguf");
  await writeFile(path, writeGguf({ ...model, metadata: { ...Object.fromEntries(shape), ...vocabulary } }));
  await assertAgreesOn(t, path, requestsFor(texts));
}

function sharedVocabulary(name) {
  const entries = Object.entries(readGguf(readFileSync(vocabularyPath(name))).metadata);
  const vocabulary = Object.fromEntries(entries.filter(([name]) => /^(tokenizer\.|general\.name)/.test(name)));
  return { ...vocabulary, [key("scores")]: vocabulary[key("scores")]?.map(float) };
}

/**
 * A trained vocabulary has no merge across its own rule's cuts, and so hides a cut that is missed. In this one any
 * two neighbouring bytes of the texts merge. Some words of three bytes are tokens that no merge reaches.
 */
function pairsOf(texts) {
  const bytes = tinyVocabulary(256)[key("tokens")];
  const spelt = texts.map((text) => Array.from(Buffer.from(text), (byte) => bytes[byte]));
  const random = seeded(2);
  const pairs = new Set(spelt.flatMap((letters) => letters.slice(1).map((right, at) => `${letters[at]} ${right}`)));
  const merges = Array.from(pairs, (pair) => [random.float(), pair])
    .sort(([a], [b]) => a - b)
    .map(([, pair]) => pair);
  const tokens = ["<s>", "<mask>", "<x>", ...bytes, ...merges.map((pair) => pair.replace(" ", "")), "the", "456"];
  return {
    [key("model")]: "gpt2",
    [key("tokens")]: tokens,
    [key("token_type")]: tokens.map((_, token) => [3, 3, 4][token] ?? 1),
    [key("merges")]: merges,
    [key("bos_token_id")]: 0,
    [key("eos_token_id")]: 0,
  };
}

/** Gemma 4's form of a SentencePiece vocabulary: every way of making each token, in the order of the tokens. */
function asGemma4(vocabulary) {
  const tokens = [...vocabulary[key("tokens")], "\n", "\n\n", "\n\n\n\n", ".\n", ">▁", ">▁</"];
  const known = new Set(tokens);
  const merges = tokens.flatMap((token) => {
    const letters = [...token];
    const halves = letters.map((_, at) => [letters.slice(0, at).join(""), letters.slice(at).join("")]);
    return halves.filter((pair) => pair.every((half) => known.has(half))).map((pair) => pair.join(" "));
  });
  return {
    ...vocabulary,
    [key("model")]: "gemma4",
    [key("tokens")]: tokens,
    [key("token_type")]: tokens.map((_, token) => vocabulary[key("token_type")][token] ?? 1),
    [key("scores")]: undefined,
    [key("merges")]: merges.filter((merge) => merge !== "\n\n \n\n"),
    [key("add_bos_token")]: false,
  };
}

test("each splitting rule, under each of its names", async (t) => {
  const texts = textsWith(["<s>", "<mask>", "<x>"], 2000);
  const few = texts.slice(0, 250);
  const [many, some] = [pairsOf(texts), pairsOf(few)];
  for (const [rule, aliases] of Object.entries(RULES)) {
    await t.test(rule, (t) => assertAgrees(t, { ...many, [key("pre")]: rule }, texts));
    for (const alias of aliases.split(" ").filter(Boolean)) {
      await t.test(`${rule} as ${alias}`, (t) => assertAgrees(t, { ...some, [key("pre")]: alias }, few));
    }
  }
});

test("real vocabularies, relabelled or not", async (t) => {
  const [gpt2, llama] = ["gpt-2", "llama-spm"].map(sharedVocabulary);
  const vocabularies = {
    ...Object.fromEntries(
      ["llama-bpe", "qwen2", "qwen35"].map((pre) => [`gpt-2 as ${pre}`, { ...gpt2, [key("pre")]: pre }]),
    ),
    "gpt-neox as olmo": { ...sharedVocabulary("gpt-neox"), [key("pre")]: "olmo" },
    "llama-spm as gemma4": asGemma4(llama),
    ...Object.fromEntries(["baichuan", "phi-3"].map((name) => [name, sharedVocabulary(name)])),
  };
  const spellings = ["<s>", "<unk>", "<|endoftext|>", "<|end|>"];
  const texts = textsWith(spellings, 1000);
  for (const [name, vocabulary] of Object.entries(vocabularies))
    await t.test(name, (t) => assertAgrees(t, vocabulary, texts));
});

test("Gemma 3 and SmolLM2 from their files, WikiText included", async (t) => {
  const spellings = ["<bos>", "<start_of_turn>", "<table>", "<unused7>", "<|im_start|>", "<reponame>"];
  const requests = requestsFor([wikitext.slice(0, 200_000), ...textsWith(spellings, 400)]);
  await t.test("Gemma 3", (t) => assertAgreesOn(t, join(REF, "models/gemma3-270m-q4_k_m.gguf"), requests));
  await t.test("SmolLM2", (t) => assertAgreesOn(t, modelPath("q4_0"), requests));
});
