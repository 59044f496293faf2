// Records native llama.cpp's answers for tests/engine. Run ../shared/tools/make-models first.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { replay } from "../../../../shared/tools/oracle.mjs";
import { isRecorded, RECORDING, STEP, TOKENS } from "../../support/answers/tensor-types.mjs";
import { TYPES, writeGguf } from "../../support/models/gguf.mjs";
import { tinyModel } from "../../support/models/tiny-model.mjs";
import * as newer from "./newer-llama-cpp.mjs";

const folder = mkdtempSync(join(tmpdir(), "weft-"));
const decode = TOKENS.map((token, pos) => ({ token, pos, logits: isRecorded(pos) }));
const logits = [];
for (const type in TYPES) {
  const file = join(folder, `${type}.gguf`);
  writeFileSync(file, writeGguf(tinyModel({ type })));
  const rows = type === "Q2_0" ? await newer.logprobsOf(file, TOKENS, isRecorded) : replay(file, [{ decode }])[0].rows;
  logits.push(...rows.flatMap((row) => [...row]));
}
rmSync(folder, { recursive: true });
writeFileSync(
  RECORDING,
  Int16Array.from(logits, (logit) => Math.round(logit / STEP)),
);
