// Every kind of source gives the same model: paths, URLs, Blobs, Files and names on the hub.

import assert from "node:assert/strict";
import { openAsBlob } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { rawRows } from "../support/decoding.mjs";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { asFiles, inFolder } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { readGguf, writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const gguf = writeGguf(tinyModel());
const checkpoint = checkpointOf(tinyModel(), { shards: 2 });

async function assertAllGiveOneModel(t, reference, sources, hubUrl) {
  const rowsOf = async (t, source) => rawRows(await loadFor(t, source, { hubUrl }), [104, 105, 33]);
  const expected = await rowsOf(t, reference);
  for (const [kind, source] of Object.entries(sources)) {
    await t.test(kind, async (t) => assert.deepEqual(await rowsOf(t, source), expected));
  }
}

test("a GGUF file loads from", async (t) => {
  const folder = await folderFor(t, { "my model.gguf": gguf, "README.md": "" });
  const path = join(folder, "my model.gguf");
  const hubUrl = await mockHub(t, { "deep/my model.gguf": gguf });
  const url = `${hubUrl}/owner/repo/resolve/main/deep/my model.gguf`;
  const sources = {
    "a path": path,
    "its folder": folder,
    "a file URL": pathToFileURL(path),
    "a file URL as a string": pathToFileURL(path).href,
    "a Blob on disk": await openAsBlob(path),
    "a list of one File": asFiles({ "a.gguf": gguf }),
    "a list with other Files": asFiles({ "README.md": "", "a.gguf": gguf }),
    "a URL": new URL(url),
    "a URL as a string, with a query": `${url}?download=true`,
    "a blob URL": URL.createObjectURL(new Blob([gguf])),
    "hf:owner/repo": "hf:owner/repo",
    "hf:owner/repo/path": "hf:owner/repo/deep/my model.gguf",
  };
  await assertAllGiveOneModel(t, new Blob([gguf]), sources, hubUrl);
});

test("a checkpoint loads from", async (t) => {
  const folder = await folderFor(t, checkpoint);
  const files = { "other.gguf": gguf, ...checkpoint, ...inFolder("whole", checkpointOf(tinyModel())) };
  const hubUrl = await mockHub(t, files);
  const url = `${hubUrl}/owner/repo/resolve/main/`;
  const sources = {
    "its folder": folder,
    "its folder's file URL": pathToFileURL(folder),
    "the path of its config.json": join(folder, "config.json"),
    "a FileList": { ...asFiles(checkpoint), length: Object.keys(checkpoint).length },
    "its folder's URL": url,
    "the URL of its model.safetensors": `${url}whole/model.safetensors`,
    "hf:owner/repo, listed in pages": "hf:owner/repo",
    "hf:owner/repo/folder/": "hf:owner/repo/whole/",
  };
  await assertAllGiveOneModel(t, asFiles(checkpoint), sources, hubUrl);
});

test("info and runtime describe what was loaded", async (t) => {
  const { info, runtime } = await loadFor(t, new Blob([gguf]), { simd: "simd128", threads: 2 });
  const { metadata, tensors } = readGguf(gguf);
  assert.deepEqual(info, {
    inputs: ["text"],
    layerCount: 2,
    attentionLayers: [0, 1],
    headCount: 4,
    parameterCount: tensors.reduce((count, { data }) => count + data.length, 0),
    chatTemplate: metadata["tokenizer.chat_template"],
    specialTokens: { bos: 256, eos: 257 },
    metadata: Object.fromEntries(Object.entries(metadata).filter(([, value]) => !Array.isArray(value))),
    name: "tiny",
    architecture: "llama",
    vocabSize: 301,
    embeddingSize: 64,
    trainedContextSize: 1024,
    bosToken: 256,
    endTokens: [257],
    canRewind: true,
    kind: "decoder",
    labels: [],
    promptNames: [],
    quantization: "F32",
  });
  const notes = ["Running on the CPU: there is no WebGPU here without npm's webgpu."];
  assert.deepEqual(runtime, { backend: "cpu", simd: "simd128", threads: 2, contextSize: 1024, notes });
});
