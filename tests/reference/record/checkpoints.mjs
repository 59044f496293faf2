// Records the answers of `transformers`, for tests/models and for hub-models.test.mjs.
// $PYTHON names a Python with PyTorch, `transformers` 5 and `sentence-transformers` 6. An argument narrows it to the
// folders of answers that match it.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import {
  CLASSIFIED,
  isRecorded,
  MIXED,
  mixedInputs,
  QUERY,
  record,
  TAGGED,
  TEXTS,
  TOKENS,
} from "../../support/answers/recorded.mjs";
import { asCheckpoint } from "../../support/models/as-checkpoint/index.mjs";
import { DECODERS, EMBEDDERS, filesOf, RERANKERS } from "../../support/models/checkpoints/index.mjs";
import * as pipelines from "../../support/models/checkpoints/pipelines.mjs";
import { CLASSIFIERS, PUBLISHED, PUBLISHED_EMBEDDERS, TAGGERS } from "../../support/models/tiny-families.mjs";
import * as hub from "../support/hub-models.mjs";

const root = mkdtempSync(join(tmpdir(), "weft-"));

/** `ask` makes the question for a checkpoint. */
function tiny(folder, checkpoints, ask, toFiles = filesOf) {
  return Object.entries(checkpoints).map(([name, checkpoint]) => {
    const source = join(root, folder, name);
    for (const [file, content] of Object.entries(toFiles(checkpoint))) {
      mkdirSync(dirname(join(source, file)), { recursive: true });
      writeFileSync(join(source, file), content);
    }
    return { source, ...ask(checkpoint), save: (rows) => record(`${folder}/${name}`, rows) };
  });
}

const pick = (names, make) => Object.fromEntries(names.map((name) => [name, make(name)]));
const published = (names, ask) => tiny("publishers", pick(names, String), ask, asCheckpoint);
const logits = () => ({ ask: "logits", tokens: TOKENS, positions: [...TOKENS.keys()].filter(isRecorded) });
const embeddings = ({ pooling = "mean" }) => ({ ask: "embeddings", texts: TEXTS, pooling });
const sentences = ({ request = {} }) => ({ ask: "sentence_embeddings", texts: TEXTS, request });

const mixed = () => ({ ask: "mixed_logits", inputs: mixedInputs(), positions: MIXED.positions });

const all = [
  ...tiny("vectors", pick(MIXED.gguf, String), mixed, asCheckpoint),
  ...tiny(
    "vectors",
    pick(MIXED.checkpoints, (name) => DECODERS[name]),
    mixed,
  ),
  ...published(PUBLISHED, logits),
  ...published(["bert-gelu-tail", ...PUBLISHED_EMBEDDERS], (name) =>
    (name === "gemma-embedding" ? sentences : embeddings)({}),
  ),
  ...published(Object.keys(CLASSIFIERS), () => ({ ask: "label_logits", inputs: CLASSIFIED })),
  ...published(Object.keys(TAGGERS), () => ({ ask: "token_logits", text: TAGGED })),
  ...tiny("sentence-transformers", pipelines.EMBEDDERS, sentences),
  ...tiny("sentence-transformers", pipelines.RERANKERS, () => ({ ask: "cross_scores", query: QUERY, texts: TEXTS })),
  ...tiny("transformers", DECODERS, logits),
  ...tiny("transformers", EMBEDDERS, embeddings),
  ...tiny("transformers", RERANKERS, () => ({ ask: "scores", query: QUERY, texts: TEXTS })),
  ...[
    { source: hub.GPT2, ask: "hidden_states", text: hub.GPT2_TEXT, stride: hub.GPT2_STRIDE },
    { source: hub.EMBEDDER, ask: "embeddings", texts: hub.TEXTS, pooling: "mean" },
    { source: hub.EXPERTS, ask: "hidden_states", text: hub.EXPERTS_TEXT, stride: hub.EXPERTS_STRIDE },
    { source: hub.MULTILINGUAL, ask: "sentence_embeddings", texts: hub.TEN_SCRIPTS, request: {} },
    { source: hub.MPNET, ask: "sentence_embeddings", texts: hub.TEXTS, request: {} },
    { source: hub.SENTIMENT, ask: "label_logits", inputs: hub.REVIEWS },
    { source: hub.TAGGER, ask: "entities", texts: hub.NAMES },
    { source: hub.PYTHIA, ask: "logits", tokens: hub.PYTHIA_TOKENS, positions: [-1] },
    { source: hub.MODERN_BERT, ask: "embeddings", texts: hub.TEXTS, pooling: "mean" },
    { source: hub.MULTILINGUAL_RERANKER, ask: "scores", query: QUERY, texts: hub.TEN_SCRIPTS },
    { source: hub.ENTAILMENT, ask: "label_logits", inputs: hub.REVIEWS },
    { source: hub.RERANKER, ask: "scores", query: QUERY, texts: hub.TEXTS },
  ].map((question) => ({ ...question, save: (rows) => hub.record(question.source, rows) })),
];
const questions = all.filter(({ source }) => new RegExp(process.argv[2] ?? "").test(source));

const script = fileURLToPath(new URL("ask-transformers.py", import.meta.url));
const options = { input: JSON.stringify(questions), maxBuffer: 1 << 28 };
const answers = JSON.parse(execFileSync(process.env.PYTHON ?? "python3", [script], options));
questions.forEach(({ save }, index) => save(answers[index]));
rmSync(root, { recursive: true });
