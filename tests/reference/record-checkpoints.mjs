// Records the answers of `transformers`, for tests/models and for hub-models.test.mjs.
// $PYTHON names a Python that has it and PyTorch, such as conda-forge's `transformers` and `pytorch-cpu`.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { DECODERS, EMBEDDERS, filesOf, RERANKERS } from "../models/checkpoints/index.mjs";
import { isRecorded, QUERY, record, TEXTS, TOKENS } from "../models/recorded.mjs";
import * as hub from "./hub-models.mjs";

const root = mkdtempSync(join(tmpdir(), "weft-"));

function tiny(checkpoints, question) {
  return Object.entries(checkpoints).map(([name, checkpoint]) => {
    for (const [file, content] of Object.entries(filesOf(checkpoint))) {
      mkdirSync(dirname(join(root, name, file)), { recursive: true });
      writeFileSync(join(root, name, file), content);
    }
    const save = (rows) => record(`transformers/${name}`, rows);
    return { source: join(root, name), pooling: checkpoint.pooling, ...question, save };
  });
}

const questions = [
  ...tiny(DECODERS, { ask: "logits", tokens: TOKENS, positions: [...TOKENS.keys()].filter(isRecorded) }),
  ...tiny(EMBEDDERS, { ask: "embeddings", texts: TEXTS }),
  ...tiny(RERANKERS, { ask: "scores", query: QUERY, texts: TEXTS }),
  ...[
    { source: hub.GPT2, ask: "hidden_states", text: hub.GPT2_TEXT, stride: hub.GPT2_STRIDE },
    { source: hub.EMBEDDER, ask: "embeddings", texts: hub.TEXTS, pooling: "mean" },
    { source: hub.RERANKER, ask: "scores", query: QUERY, texts: hub.TEXTS },
  ].map((question) => ({ ...question, save: (rows) => hub.record(question.source, rows) })),
];

const script = fileURLToPath(new URL("ask-transformers.py", import.meta.url));
const options = { input: JSON.stringify(questions), maxBuffer: 1 << 28 };
const answers = JSON.parse(execFileSync(process.env.PYTHON ?? "python3", [script], options));
questions.forEach(({ save }, index) => save(answers[index]));
rmSync(root, { recursive: true });
