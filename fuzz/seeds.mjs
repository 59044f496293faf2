// Writes valid inputs for each target into FOLDER/TARGET, and words for the fuzzer to try into FOLDER/TARGET.dict.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as checkpoints from "../tests/support/models/checkpoints/index.mjs";
import { float, writeGguf } from "../tests/support/models/gguf.mjs";
import { MODELS } from "../tests/support/models/tiny-families.mjs";
import { SCHEMAS } from "../tests/support/schemas/examples.mjs";
import * as texts from "./texts.mjs";

const folder = process.argv[2];
const json = JSON.stringify;
const mapValues = (object, change) => Object.entries(object).map(([name, value]) => [name, change(value, name)]);

const TOKENS = "<unk> <s> </s> <0x0A> [CLS] [SEP] [UNK] <|end|> ▁ Ġ a b c é ab bc ▁a ▁ab ##b \n".split(" ");
const MERGES = ["a b", "▁ a", "▁a b", "b c"];

const vocabulary = (model, pre) => ({
  "tokenizer.ggml.model": model,
  "tokenizer.ggml.pre": pre,
  "tokenizer.ggml.tokens": TOKENS,
  "tokenizer.ggml.token_type": TOKENS.map((_, id) => [2, 3, 3, 6, 3, 3, 3, 4][id] ?? 1),
  "tokenizer.ggml.scores": TOKENS.map((_, id) => float(-id)),
  "tokenizer.ggml.merges": MERGES,
});

function header({ metadata, tensors }) {
  const file = writeGguf({ metadata, tensors });
  const weights = tensors.reduce((bytes, { data }) => bytes + Math.ceil(data.byteLength / 32) * 32, 0);
  return file.subarray(0, file.length - weights);
}

function gguf() {
  const models = { ...MODELS };
  // This model's weights are too large for the target to run it.
  delete models["gemma3-deep"];
  const options = { width: 32, vocabSize: TOKENS.length, metadata: vocabulary("llama") };
  const vocabularies = ["gemma4", "bert", "gpt2 llama-bpe", "gpt2 falcon", "gpt2 qwen35", "gpt2 default"].map(
    (name) => {
      const metadata = { "general.architecture": "llama", "general.name": "phi3", ...vocabulary(...name.split(" ")) };
      return [`vocabulary ${name}`, header({ metadata, tensors: [] })];
    },
  );
  const split = { ...options.metadata, "general.alignment": 32, "split.count": 1, "split.no": 0 };
  return [
    // Phi-3 rotates only a part of each head, so its heads cannot be as small.
    ...mapValues(models, (build, name) => header(build({ ...options, width: name.startsWith("phi3") ? 64 : 32 }))),
    ["quantised", header(MODELS.llama({ ...options, type: "Q4_0", metadata: split }))],
    ...vocabularies,
  ];
}

function checkpoint(model) {
  const files = checkpoints.filesOf({ ...model, shards: 1, type: "F16" });
  const weights = files["model.safetensors"];
  const table = weights.subarray(8, 8 + weights.readUInt32LE());
  const generation = json({ eos_token_id: [1, 2] });
  return [files["config.json"], table, generation, files["modules.json"], files["1_Pooling/config.json"]].join("\0");
}

function tokenizer({ model, ...steps }) {
  const flags = { special: false, normalized: true, lstrip: true, rstrip: true, single_word: false };
  const file = {
    added_tokens: [1, 4, 7].map((id) => ({ id, content: TOKENS[id], ...(id === 7 ? flags : { special: true }) })),
    model: { vocab: Object.fromEntries(TOKENS.map((token, id) => [token, id])), merges: MERGES, ...model },
    ...steps,
  };
  const config = { bos_token: { content: "<s>" }, eos_token: "</s>", chat_template: [{ name: "a", template: "b" }] };
  return [json(file), json(config), "<s> ab's É 日本 123 <|end|>\r\n\n e\u0301[CLS]"].join("\0");
}

/** The short string literals in the Rust files under these folders of the project. */
function wordsOf(...folders) {
  const files = folders.flatMap((folder) => {
    const path = join(import.meta.dirname, "..", folder);
    return readdirSync(path, { recursive: true }).flatMap((name) => (name.endsWith(".rs") ? join(path, name) : []));
  });
  return files.flatMap((file) => readFileSync(file, "utf8").match(/(?<=")[\w$.<|>/▁-]{2,50}(?=")/g) ?? []);
}

const { DECODERS, EMBEDDERS, RERANKERS } = checkpoints;
const numbered = (inputs) => Object.entries(inputs);
const TARGETS = {
  gguf: [gguf(), wordsOf("crates/formats/src", "crates/tokenizer/src", "src/models")],
  checkpoint: [
    mapValues({ ...DECODERS, ...EMBEDDERS, ...RERANKERS }, checkpoint),
    wordsOf("crates/formats/src/checkpoint", "src/models"),
  ],
  tokenizer: [mapValues(texts.PIPELINES, tokenizer), wordsOf("crates/formats/src/checkpoint/tokenizer_json")],
  state: [numbered([0, 1, 2, 3].map((model) => Uint8Array.of(model, 1, 0, 0, 7, 0, 1, 0, 0, 0))), ["\xff\xff\xff\x7f"]],
  template: [
    mapValues(texts.TEMPLATES, (template) => `${template}{{ messages }}{{ tools }}\0${json(texts.REQUEST)}`),
    texts.JINJA_WORDS,
  ],
  reply: [numbered(texts.REPLIES), [...wordsOf("crates/chat/src/reply"), ...texts.REPLY_WORDS]],
  gbnf: [numbered(texts.GRAMMARS), texts.GRAMMAR_WORDS],
  regex: [numbered(texts.REGEXES), texts.GRAMMAR_WORDS],
  schema: [mapValues(Object.values(SCHEMAS), json), [...wordsOf("crates/grammar/src/schema"), ...texts.GRAMMAR_WORDS]],
};

for (const [target, [seeds, words]] of Object.entries(TARGETS)) {
  mkdirSync(join(folder, target), { recursive: true });
  for (const [name, seed] of seeds) writeFileSync(join(folder, target, name), seed);
  const escaped = [...new Set(words)].map((word) => Buffer.from(word).toString("hex").replace(/../g, "\\x$&"));
  writeFileSync(join(folder, `${target}.dict`), escaped.map((word) => `"${word}"\n`).join(""));
}
