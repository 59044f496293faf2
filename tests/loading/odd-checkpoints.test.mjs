// Checkpoints as people really save them load as in `transformers`: as the same model as their clean form.

import assert from "node:assert/strict";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { weftError } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { freshRow } from "../support/decoding.mjs";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { DECODERS, EMBEDDERS, filesOf } from "../support/models/checkpoints/index.mjs";
import { head, WIDTH } from "../support/models/checkpoints/layouts.mjs";
import { bias, matrix, norm, omit } from "../support/models/families/parts.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const TEXT = "Hello the THING, 42 é<|im_end|>[MASK]";
const clean = checkpointOf(tinyModel());
const edited = (name, from, to) => ({ ...clean, [name]: clean[name].replace(from, to) });
const without = (files, name) => Object.fromEntries(Object.entries(files).filter(([other]) => other !== name));

async function answersOf(model) {
  const [tokens, { data }] = [
    await model.tokenize(TEXT, { parseSpecial: true }),
    await model.embeddings.create({ input: TEXT }),
  ];
  const { endTokens, chatTemplate, kind } = model.info;
  return [tokens, data, endTokens, chatTemplate, kind === "decoder" && (await freshRow(model, tokens))];
}

/** From chosen files, from a folder, from the hub, and then from the cache. */
async function assertSame(t, files, expectedFiles = clean) {
  const expected = await answersOf(await loadFor(t, asFiles(expectedFiles)));
  const fromHub = ["hf:owner/repo", { hubUrl: await mockHub(t, files) }];
  for (const source of [[asFiles(files)], [await folderFor(t, files)], fromHub, fromHub]) {
    assert.deepEqual(await answersOf(await loadFor(t, ...source)), expected);
  }
}

function withSpaceBeforeHeader(file) {
  const length = Buffer.from(file.subarray(0, 8));
  length.writeUInt32LE(length.readUInt32LE() + 1);
  return Buffer.concat([length, Buffer.from(" "), file.subarray(8)]);
}

const NOT_JSON = '{"limit": [-Infinity, Infinity], "best": NaN, "note": "\\"NaN",';
const sharded = checkpointOf(tinyModel(), { shards: 2 });

for (const [name, files] of Object.entries({
  "Infinity and NaN in each config": {
    ...sharded,
    ...Object.fromEntries(
      ["config.json", "tokenizer_config.json", "model.safetensors.index.json"].map((name) => [
        name,
        sharded[name].replace("{", NOT_JSON),
      ]),
    ),
    "generation_config.json": `${NOT_JSON} "max_time": Infinity}`,
  },
  "floats for counts": edited("config.json", /(_size|_layers|_embeddings)":(\d+)/g, '$1":$2.0'),
  "floats for end tokens": {
    ...edited("config.json", ":257", ":257.0"),
    "generation_config.json": '{"eos_token_id": [257.0]}',
  },
  "an empty chat_template.jinja": { ...clean, "chat_template.jinja": "\n" },
  "weights named in capitals": {
    ...without(clean, "model.safetensors"),
    "model.SAFETENSORS": clean["model.safetensors"],
  },
  "a header that starts with a space": {
    ...clean,
    "model.safetensors": withSpaceBeforeHeader(clean["model.safetensors"]),
  },
  "an index of shards that are gone": {
    ...clean,
    "model.safetensors.index.json": sharded["model.safetensors.index.json"],
  },
})) {
  test(`a checkpoint with ${name} loads`, (t) => assertSame(t, files));
}

test("an empty 1_Pooling folder changes nothing", async (t) => {
  const folder = await folderFor(t, clean);
  await mkdir(join(folder, "1_Pooling"));
  assert.deepEqual(await answersOf(await loadFor(t, folder)), await answersOf(await loadFor(t, asFiles(clean))));
});

test("NaN where a number is needed, and a merge of unknown tokens, are refused", async (t) => {
  for (const [files, message] of [
    [edited("config.json", '"rope_theta":10000', '"rope_theta":NaN'), /rope_theta/],
    [edited("tokenizer.json", '"h e"', '"h ee"'), /merge "h ee"/],
    [edited("tokenizer.json", '"h e"', '"e h"'), /merge "e h"/],
    [{ ...without(clean, "tokenizer.json"), "tokenizer.model": "" }, /no tokenizer\.json/],
  ]) {
    await assert.rejects(loadFor(t, asFiles(files)), weftError("invalid-model", message));
  }
});

test("a token that only tokenizer_config.json adds is found, and a template gets each token that it names", async (t) => {
  const config = {
    added_tokens_decoder: { 290: { content: "<think>" }, 291: { content: "<img>", special: true } },
    ...{ eos_token: "<|im_end|>", pad_token: { content: "<|im_start|>" }, bos_token: null },
    extra_special_tokens: { start_image_token: "<img>" },
  };
  const model = await loadFor(t, asFiles({ ...clean, "tokenizer_config.json": JSON.stringify(config) }));
  assert.deepEqual(await model.tokenize("<think>"), [290]);
  assert.deepEqual(model.info.specialTokens, { eos: 257, pad: 256, startImage: 291 });
  const template = "{{ bos_token }}{{ pad_token }}{{ start_image_token }}{{ unk_token }}{{ messages[0].content }}";
  assert.deepEqual(await model.tokenizeChat([user("A")], { template }), [256, 291, 65]);
});

const set = (checkpoint, settings) => ({ ...checkpoint, config: { ...checkpoint.config, ...settings } });
const adding = (checkpoint, ...tensors) => ({ ...checkpoint, tensors: [...checkpoint.tensors, ...tensors] });
const removing = (checkpoint, pattern) => ({ ...checkpoint, tensors: omit(checkpoint.tensors, pattern) });
const { "llama-linear": llama, "llama-biases": biased, qwen3 } = DECODERS;
const [unbiased, shallow] = [set(biased, { mlp_bias: false }), set(llama, { num_hidden_layers: 1 })];
const bert = EMBEDDERS["bert-pretrained"];

for (const [name, odd, plain] of [
  [
    "a tied output matrix that differs is used",
    adding(qwen3, head),
    set(adding(qwen3, head), { tie_word_embeddings: false }),
  ],
  ["biases that the config rules out are ignored", unbiased, removing(unbiased, /mlp.*bias/)],
  ["layers beyond the config's count are ignored", shallow, removing(shallow, /layers\.1\./)],
  [
    "another family's tensors are ignored",
    adding(llama, norm("model.layers.0.self_attn.q_norm", 16), bias("model.norm", WIDTH)),
    llama,
  ],
  ["a reward head is ignored", adding(qwen3, matrix("v_head.summary", WIDTH, 1)), qwen3],
  ["a token classifier's head is ignored", adding(bert, matrix("classifier", WIDTH, 9)), bert],
]) {
  test(name, (t) => assertSame(t, filesOf(odd), filesOf(plain)));
}

test("vocab.txt, or vocab.json with merges.txt, stands in for tokenizer.json", async (t) => {
  const [wordPieces, gpt2] = [filesOf(bert), filesOf(DECODERS.gpt2)];
  const lines = Object.entries(JSON.parse(wordPieces["tokenizer.json"]).model.vocab).sort(([, a], [, b]) => a - b);
  const list = lines.map(([token]) => `${token}\r\n`).join("");
  await assertSame(t, { ...without(wordPieces, "tokenizer.json"), "vocab.txt": list }, wordPieces);

  const { vocab, merges } = JSON.parse(gpt2["tokenizer.json"]).model;
  const named = { "tokenizer_config.json": '{"eos_token": "<|im_end|>"}' };
  const older = { "vocab.json": JSON.stringify(vocab), "merges.txt": `#version: 0.2\n${merges.join(" \n")}\n` };
  const files = { ...without(gpt2, "tokenizer.json"), ...older, ...named };
  await assertSame(t, files, { ...gpt2, ...named });
  for (const text of ["", older["merges.txt"].replaceAll("\n", "\r")]) {
    await assert.rejects(loadFor(t, asFiles({ ...files, "merges.txt": text })), /merges.txt has no merges/);
  }
});
