// What a snippet gets for "weft-llm" and "weft-llm/prompt-api": the package, pointed at a mock hub that has a tiny model under every name.

import { after } from "node:test";
import * as weft from "weft-llm";
import * as promptApi from "weft-llm/prompt-api";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { asFile, controlVectorGguf, loraFor, seededSteering } from "../support/models/adapters.mjs";
import { coderFile } from "../support/models/coder-model.mjs";
import { familyFile } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { toolModelFile } from "../support/models/tool-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { scriptedWhisper } from "../support/models/whisper.mjs";
import { loadFor } from "../support/scoped.mjs";

export * from "weft-llm";

const cleanUps = [];
const untilTheEnd = { after: (cleanUp) => cleanUps.push(cleanUp) };
after(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

/** A repo whose address matches one of `others` is on that hub instead. */
function hubWith(files, others = []) {
  function intercept(request, response) {
    const [, other] = others.find(([names]) => names.test(request.url)) ?? [];
    if (other) return response.writeHead(307, { location: other + request.url }).end();
    request.url = request.url.replace(/^(\/api\/models)?\/[^/]+\/[^/]+/, "$1/owner/repo");
  }
  return mockHub(untilTheEnd, files, { intercept });
}

const hubOf = async (file, others) => hubWith({ "tiny.gguf": Buffer.from(await file.arrayBuffer()) }, others);

const ADAPTERS = [
  [/-lora\//, await hubOf(asFile(loraFor(tinyModel())))],
  [/-vectors\//, await hubOf(asFile(controlVectorGguf(seededSteering([1], 64))))],
];

const HUBS = [
  [/^hf:cross-encoder\//, await hubOf(familyFile("bert-rank"))],
  [/^hf:sentence-transformers\//, await hubOf(familyFile("bert-mean"))],
  [/^hf:distilbert\//, await hubOf(familyFile("roberta-labels"))],
  [/^hf:dslim\//, await hubOf(familyFile("bert-tags"))],
  [/-Coder-/, await hubOf(coderFile())],
  [/SmolVLM/, await hubWith(ggufPair("smolvlm"))],
  [/whisper/, await hubWith(scriptedWhisper())],
  [/^hf:/, await hubOf(toolModelFile({ type: "Q8_0" }), ADAPTERS)],
];

/** Also drops `assetsUrl`, which in a snippet names a folder on the reader's own site. */
function withHub(source, options) {
  const [, hubUrl] = HUBS.find(([names]) => names.test(source)) ?? [];
  if (!hubUrl) throw new Error(`a snippet can only load an "hf:" name, not ${source}`);
  return { ...options, hubUrl, assetsUrl: undefined };
}

export const loadModel = (source, options) => loadFor(untilTheEnd, source, withHub(source, options));

export const loadSharedModel = loadModel;

export const inspectModel = (source, options) => weft.inspectModel(source, withHub(source, options));

export const createLanguageModel = (source, options) => promptApi.createLanguageModel(source, withHub(source, options));

export const modelCache = {
  ...weft.modelCache,
  download: (source, options) => weft.modelCache.download(source, withHub(source, options)),
};
