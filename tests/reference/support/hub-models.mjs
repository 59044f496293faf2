// What real checkpoints are asked, and what `transformers` answered. record/checkpoints.mjs writes the answers.

import { readFileSync, writeFileSync } from "node:fs";
import { rowsOf, TEXTS as PLAIN_TEXTS } from "../../support/answers/recorded.mjs";

export const GPT2 = "openai-community/gpt2";
export const EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2";
export const RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2";

export const EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct";
export const MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
export const MPNET = "sentence-transformers/all-mpnet-base-v2";
export const SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
export const TAGGER = "dslim/bert-base-NER";
export const PYTHIA = "EleutherAI/pythia-70m";
export const MODERN_BERT = "answerdotai/ModernBERT-base";
export const MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";
export const ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768";

export { TEN_SCRIPTS } from "../../support/scripts.mjs";

export const REVIEWS = [
  "A lovely scarf, and so warm!",
  "It frayed within a week.",
  "It is a scarf.",
  ["Soft?", "Hardly."],
];

export const NAMES = [
  "Joseph Marie Jacquard showed his loom in Lyon, and IBM later borrowed its cards.",
  "😀👩‍🦰 Zoë Müller flew from São Paulo to Kraków ✈️ for Société Générale.",
  "Rene\u0301e Zellweger\u00a0met\u200b José García-López in 𝐌𝐚𝐲 near Zürich.",
];

/** Only the row after the last of these is recorded. */
export const PYTHIA_TOKENS = [510, 359, 649, 6613, 2439, 253, 45645, 13, 285, 253];

export const EXPERTS_TEXT = PLAIN_TEXTS[2];
export const EXPERTS_STRIDE = 4;

export const TEXTS = [
  ...PLAIN_TEXTS,
  "Naïve café prices rose 12.5% in 東京 — didn't they?",
  "On a loom the warp runs lengthwise and the weft crosswise, from selvedge to selvedge. ".repeat(9).trim(),
];

export const GPT2_TEXT = TEXTS.join(" ");
/** Every sixteenth position is recorded. */
export const GPT2_STRIDE = 16;

const fileOf = (repo) => new URL(`../answers/${repo.split("/")[1]}.bin`, import.meta.url);

export const record = (repo, rows) => writeFileSync(fileOf(repo), Float32Array.from(rows.flat()));

/** The answers of `repo`, as `count` rows. */
export const recorded = (repo, count) =>
  rowsOf(new Float32Array(new Uint8Array(readFileSync(fileOf(repo))).buffer), count);
