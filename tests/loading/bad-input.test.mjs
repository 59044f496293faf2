// Each kind of bad source is refused with its error code, and a message that names the cause.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Batch, WeftError } from "weft-llm";
import { rawRows } from "../support/decoding.mjs";
import { mockHub, serveFor } from "../support/downloads/mock-hub.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyFile, tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const tiny = tinyModel();
const gguf = writeGguf(tiny);
const sharded = checkpointOf(tiny, { shards: 2 });
const POINTER = "version https://git-lfs.github.com/spec/v1\n";
const SHARD = "model-2-of-2.safetensors";

const file = (content) => new File([content], "bad.gguf");
const withKeys = (metadata) => tinyFile({ metadata });
const withTensors = (edit) => file(writeGguf({ ...tiny, tensors: edit(tiny.tensors) }));
const withEmbedding = (change) => withTensors(([first, ...rest]) => [{ ...first, ...change }, ...rest]);
const withConfig = (config) => asFiles(checkpointOf(tiny, { config }));
const withFile = (name, content) => asFiles({ ...sharded, [name]: content });
const without = (name) => asFiles(sharded).filter((file) => file.name !== name);

/** For each code, the cases as [source, pattern of the message, options]. */
const refusals = ({ folder, hubUrl, webPage }) => ({
  "invalid-model": {
    "an empty file": [file(""), /bad\.gguf is empty/],
    "a file cut in its header": [file(gguf.subarray(0, 1000)), /truncated.* 1000 bytes, inside its header/],
    "a file that lacks its last byte": [file(gguf.subarray(0, -1)), RegExp(`truncated.*should have ${gguf.length}`)],
    "a picture": [file("GIF89a, and so on"), /not a GGUF file.*GIF89a/],
    "a web page": [`${webPage}/model.gguf`, /HTML page/],
    "a web page that starts with a comment": [file("<!-- a\nb -->\n<HEAD>"), /bad\.gguf is an HTML page/],
    "a Git LFS pointer": [file(POINTER), /git lfs pull/],
    "a safetensors file alone": [file(sharded[SHARD]), /whole folder/],
    "a missing key": [withKeys({ "llama.block_count": undefined }), /llama\.block_count/],
    "a missing tensor": [withTensors((tensors) => tensors.slice(0, -1)), /output_norm\.weight is missing/],
    "a tensor of the wrong shape": [withEmbedding({ shape: [32, 602] }), /token_embd\.weight has shape/],
    "an empty folder": [folder, /no GGUF file, model\.safetensors/],
    "a checkpoint without its tokenizer": [without("tokenizer.json"), /no tokenizer\.json/],
    "a missing shard": [without(SHARD), /no model-2-of-2\.safetensors/],
    "a cut shard": [withFile(SHARD, sharded[SHARD].subarray(0, -1)), /model-2-of-2\.safetensors is truncated/],
    "a tokenizer that is a Git LFS pointer": [withFile("tokenizer.json", POINTER), /tokenizer\.json .* LFS pointer/],
    "a shard that is a Git LFS pointer": [withFile(SHARD, POINTER), /2-of-2\.safetensors.* LFS pointer/],
    "a web page that only redirects": [file("<script>location = '/login'</script>"), /bad\.gguf is an HTML page/],
    "a web page for a checkpoint": [`${webPage}/model/`, /\.json in model is an HTML page/],
    "a damaged config": [withFile("config.json", "{"), /cannot read config\.json/],
    "a damaged index": [withFile("model.safetensors.index.json", "{}"), /cannot read model\.safetensors\.index/],
    "an untied checkpoint without its output": [withConfig({ tie_word_embeddings: false }), /lacks lm_head/],
  },
  unsupported: {
    "an unknown architecture": [withKeys({ "general.architecture": "mamba" }), /architecture "mamba"/],
    "a checkpoint's unknown architecture": [withConfig({ model_type: "mamba" }), /architecture "mamba"/],
    "a tensor type without kernels": [withEmbedding({ type: 15 }), /token_embd\.weight.*Q8_K/],
    "an unknown tensor type": [withEmbedding({ type: 999 }), /type number 999/],
    "an unknown tokenizer": [withKeys({ "tokenizer.ggml.model": "rwkv" }), /tokenizer model "rwkv"/],
    "an unknown pre-tokenizer": [withKeys({ "tokenizer.ggml.pre": "other" }), /pre-tokenizer "other"/],
    "RoPE scaling": [withConfig({ rope_scaling: { rope_type: "dynamic" } }), /"dynamic"/],
  },
  "download-failed": {
    "a repo that does not exist": ["hf:owner/other", /owner\/other.*404/, { hubUrl }],
    "a file that does not exist": ["hf:owner/repo/none.gguf", /none\.gguf.*404/, { hubUrl }],
    "a hub that is not one": ["hf:owner/repo", /list of files/, { hubUrl: webPage }],
  },
  "invalid-argument": {
    "a path that does not exist": [join(folder, "none.gguf"), /cannot read .*none\.gguf/],
    "a malformed name": ["hf:repo", /hf:owner\/repo/, { hubUrl }],
    "a malformed URL": ["http://", /not a valid URL/],
    "no source": [undefined, /the source/],
    "an empty list": [[], /the source/],
    "bytes outside a Blob": [gguf, /the source/],
    "no threads": [file(gguf), /threads/, { threads: 0 }],
    "assets that are not on disk": [file(gguf), /assetsUrl.*file URL/, { assetsUrl: new URL(hubUrl) }],
    "an unknown quantisation": [file(gguf), /quantize.*q8_0/, { quantize: "q3" }],
  },
});

test("a load is refused, and a loaded model still works, for", async (t) => {
  const loaded = await loadFor(t, tinyFile());
  const rows = await rawRows(loaded, [1, 2, 3]);
  const places = {
    folder: await folderFor(t),
    hubUrl: await mockHub(t, {}),
    webPage: await serveFor(t, (_, response) => response.end("<!doctype html>")),
  };
  for (const [code, cases] of Object.entries(refusals(places))) {
    for (const [name, [source, message, options]] of Object.entries(cases)) {
      await t.test(name, async (t) => {
        const loading = loadFor(t, source, options);
        await assert.rejects(loading, WeftError);
        await assert.rejects(loading, { code, message });
        assert.deepEqual(await rawRows(loaded, [1, 2, 3]), rows);
      });
    }
  }
});

test("a context goes on after a token out of range and a position that does not follow on", async (t) => {
  const model = await loadFor(t, tinyFile());
  const context = await model.createContext();
  await context.decode(Batch.from([1, 2]));
  await assert.rejects(context.decode(Batch.from([3, 301])), { code: "invalid-batch", message: /token 301/ });
  await assert.rejects(context.decode(Batch.from([3], { pos: 7 })), { code: "invalid-batch", message: /position 7/ });
  const outputs = await context.decode(Batch.from([3]));
  assert.deepEqual(outputs.getLogitsIth(-1), (await rawRows(model, [1, 2, 3]))[2]);
});
