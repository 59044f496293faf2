// A seeded model of each family and variant, laid out as llama.cpp's converter does. Recorded answers depend on these
// exact weights. A builder takes { type, width, vocabSize, metadata }, as `tinyModel` does, and feeds `writeGguf`.

import * as departures from "./families/departures.mjs";
import * as encoders from "./families/encoders.mjs";
import * as experts from "./families/experts.mjs";
import * as gemma from "./families/gemma.mjs";
import * as hybrids from "./families/hybrids.mjs";
import * as layerNorms from "./families/layer-norms.mjs";
import { bert, bertReranker, gpt2 } from "./families/learned-positions.mjs";
import * as llama from "./families/llama.mjs";
import { matrix, variant, weigh } from "./families/parts.mjs";
import { TYPES, writeGguf } from "./gguf.mjs";
import { tinyVocabulary } from "./vocabulary.mjs";

function build(family, { type = "F32", width = Math.max(64, TYPES[type][1]), vocabSize = 301, metadata } = {}) {
  const { architecture, settings, tensors, vocabulary, ...own } = family({ width, vocabSize });
  return {
    metadata: {
      "general.architecture": architecture,
      "general.name": "tiny",
      ...Object.fromEntries(Object.entries(settings).map(([key, value]) => [`${architecture}.${key}`, value])),
      ...(vocabulary ?? tinyVocabulary(vocabSize)),
      ...own.metadata,
      ...metadata,
    },
    tensors: tensors.map((tensor) => weigh(tensor, type)),
  };
}

const builders = (families) =>
  Object.fromEntries(Object.entries(families).map(([name, family]) => [name, (options) => build(family, options)]));

/** Decoders that between them have every kind of layer. */
export const FAMILIES = builders({
  llama: llama.llama,
  qwen2: llama.qwen2,
  qwen3: llama.qwen3,
  gemma3: gemma.gemma3,
  gpt2,
  smollm3: llama.smollm3,
  granite: llama.granite,
  phi3: llama.phi3,
  lfm2: hybrids.lfm2,
  qwen35: hybrids.qwen35,
  gemma4: gemma.gemma4,
  gemma2: gemma.gemma2,
  gptneox: layerNorms.gptNeoX,
  lfm3: hybrids.lfm3,
  lfm2moe: experts.lfm2Moe,
  "granitehybrid-moe": experts.graniteHybridMoe,
  "gpt-oss": experts.gptOss,
});

/** The other architectures, and other forms of those. */
const RELATIVES = builders({
  mistral3: llama.mistral3,
  ernie4_5: llama.ernie,
  "hunyuan-dense": llama.hunyuan,
  olmo2: llama.olmo2,
  exaone4: llama.exaone4,
  gemma: gemma.gemma,
  "gptneox-sequential": layerNorms.gptNeoXSequential,
  phi2: layerNorms.phi2,
  stablelm: layerNorms.stableLm,
  "stablelm-parallel": layerNorms.stableLmParallel,
  starcoder2: layerNorms.starCoder2,
  granitehybrid: hybrids.graniteHybrid,
  mixtral: experts.mixtral,
  qwen3moe: experts.qwen3Moe,
  olmoe: experts.olmoe,
  granitemoe: experts.graniteMoe,
});

export const DECODERS = {
  ...FAMILIES,
  ...RELATIVES,
  ...builders({
    "llama-rope-factors": llama.llamaRopeFactors,
    "llama-linear": llama.llamaLinear,
    "llama-yarn": llama.llamaYarn,
    "llama-biases": llama.llamaBiases,
    "llama-fused": llama.llamaFused,
    "gemma3-plain": gemma.gemma3Plain,
    "gemma3-deep": gemma.gemma3Deep,
    "granite-without-rope": llama.graniteWithoutRope,
    "phi3-short": llama.phi3LongRope(4096),
    qwen3vl: llama.qwen3vl,
    qwen3vlmoe: variant(experts.qwen3Moe, () => ({
      architecture: "qwen3vlmoe",
      settings: { "rope.dimension_sections": [3, 3, 2, 0] },
    })),
    "qwen35-predictor": hybrids.qwen35WithPredictor,
    "gemma4-pruned": gemma.gemma4Pruned,
    "gemma4-keys-as-values": gemma.gemma4KeysAsValues,
  }),
};

export const EMBEDDERS = builders({
  "bert-mean": bert,
  "bert-cls": variant(bert, () => ({ settings: { pooling_type: 2 } })),
  roberta: encoders.roberta,
  distilbert: encoders.distilBert,
  mpnet: encoders.mpnet,
  "nomic-bert": encoders.nomic,
  "nomic-bert-moe": encoders.nomicMoe,
  "modern-bert": encoders.modernBert,
  "gemma-embedding": gemma.gemmaEmbedding,
  "gemma-embedding2": gemma.gemmaEmbedding2,
  "qwen3-last": variant(llama.qwen3, () => ({
    settings: { pooling_type: 3 },
    metadata: { "tokenizer.ggml.add_eos_token": true },
  })),
});

export const RERANKERS = builders({
  "bert-rank": bertReranker,
  "qwen3-rank": variant(llama.qwen3, ({ width }) => ({
    settings: { pooling_type: 4, "classifier.output_labels": ["yes", "no"] },
    tensors: [matrix("cls.output", width, 2)],
    metadata: {
      "tokenizer.chat_template.rerank": "<|im_start|>user\n<Query>: {query}\n<Document>: {document}<|im_end|>\n",
    },
  })),
});

/** Only the answers of `transformers` are recorded for these. */
export const CLASSIFIERS = builders({
  "roberta-labels": encoders.robertaClassifier,
  "distilbert-labels": encoders.distilBertClassifier,
  "mpnet-labels": encoders.mpnetClassifier,
  "nomic-bert-labels": encoders.nomicClassifier,
  "modern-bert-labels": encoders.modernBertClassifier,
});

export const TAGGERS = builders({ "bert-tags": encoders.bertTagger, "modern-bert-tags": encoders.modernBertTagger });

/** llama.cpp departs from the publisher's code on these, so only the answers of `transformers` are recorded. */
export const DEPARTURES = builders({
  "phi3-past-original": llama.phi3LongRope(100),
  "qwen35-faint-keys": departures.qwen35FaintKeys,
  "qwen35-listed-layers": departures.qwen35ListedLayers,
  "smollm3-listed-rope": departures.smollm3ListedRope,
  "llama-window": departures.llamaWindow,
  "llama-yarn-magnitude": departures.llamaYarnMagnitude,
  "gpt-oss-yarn": experts.gptOssYarn,
});

/** The GGUF decoders for which the answers of `transformers` are recorded. The others have checkpoints of their own. */
export const PUBLISHED = [
  ...Object.keys(FAMILIES).filter((name) => !["llama", "qwen2", "qwen3", "gemma3", "gpt2"].includes(name)),
  ...["phi3-short", "gemma4-keys-as-values"],
  ...Object.keys({ ...RELATIVES, ...DEPARTURES }),
];

/** `transformers` lacks Nomic's experts. */
export const PUBLISHED_EMBEDDERS = Object.keys(EMBEDDERS).filter((name) => !/^(bert|qwen3)-|-moe$/.test(name));

/** llama.cpp leaves out Phi-3's window, chooses LongRoPE's factors by the size of the context, and lacks MPNet. */
export const agreesWithLlamaCpp = (name) =>
  name in { ...DECODERS, ...EMBEDDERS, ...RERANKERS } && !/^(phi3|mpnet)/.test(name);

export const MODELS = {
  ...DECODERS,
  ...EMBEDDERS,
  ...RERANKERS,
  ...CLASSIFIERS,
  ...TAGGERS,
  ...DEPARTURES,
  ...builders({ "bert-gelu-tail": departures.bertInGeluTail }),
};

export const familyFile = (name, options) => new File([writeGguf(MODELS[name](options))], `${name}.gguf`);
