// Records native llama.cpp's answers for tests/models. Run ../shared/tools/make-models first. An argument narrows it to the
// models whose names match it.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isRecorded, QUERY, record, TEXTS, TOKENS } from "../../support/answers/recorded.mjs";
import { writeGguf } from "../../support/models/gguf.mjs";
import { agreesWithLlamaCpp, DECODERS, EMBEDDERS, RERANKERS } from "../../support/models/tiny-families.mjs";
import { embed, replay } from "../support/llama-cpp.mjs";
import * as newer from "./newer-llama-cpp.mjs";

const folder = mkdtempSync(join(tmpdir(), "weft-"));

/** b9222 lacks these, or some of what they need. */
const needsNewer = (name) => ["lfm3", "gemma-embedding2"].includes(name);

async function recordEach(builders, ask, askNewer) {
  for (const [name, build] of Object.entries(builders)) {
    if (!agreesWithLlamaCpp(name) || !new RegExp(process.argv[2] ?? "").test(name)) continue;
    const file = join(folder, `${name}.gguf`);
    writeFileSync(file, writeGguf(build()));
    record(`llama-cpp/${name}`, await (needsNewer(name) ? askNewer : ask)(file));
  }
}

const decode = TOKENS.map((token, pos) => ({ token, pos, logits: isRecorded(pos) }));
const pairs = TEXTS.map((text) => `${QUERY}\t${text}`);
await recordEach(
  DECODERS,
  (file) => replay(file, [{ decode }])[0].rows,
  (file) => newer.logprobsOf(file, TOKENS, isRecorded),
);
await recordEach(
  EMBEDDERS,
  (file) => embed(file, TEXTS),
  (file) => newer.embeddingsOf(file, TEXTS),
);
await recordEach(RERANKERS, (file) => embed(file, pairs).map(([score]) => [score]));
rmSync(folder, { recursive: true });
