// Files that `llama-quantize` has made, with the mixtures of types that it chooses, against llama.cpp's logits.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REF } from "../../../shared/tools/oracle.mjs";
import { assertMeanDivergence, logitsOf } from "../support/answers/measures.mjs";
import { isRecorded, TOKENS } from "../support/answers/tensor-types.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";
import { replay, wikitext } from "./support/llama-cpp.mjs";
import { keptFolder } from "./support/python.mjs";

/** IQ2_M is what holds tensors of IQ2_S. b9222 lacks Q2_0, which tests/engine compares with a newer llama.cpp. */
const MIXTURES = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_M IQ3_XXS IQ3_S TQ1_0 TQ2_0 MXFP4".split(" ");

const folder = keptFolder("weight-types", (cwd) => {
  const run = (tool, ...args) => execFileSync(join(REF, "llama/bin", `llama-${tool}`), args, { cwd, stdio: "pipe" });
  writeFileSync(join(cwd, "F32.gguf"), writeGguf(tinyModel({ width: 256 })));
  writeFileSync(join(cwd, "text.txt"), wikitext.slice(0, 5000));
  run("imatrix", "-m", "F32.gguf", "-f", "text.txt", "-o", "imatrix.gguf");
  for (const name of MIXTURES) {
    const [options, mixture] = name === "MXFP4" ? [["--tensor-type", "blk.*=mxfp4"], "Q8_0"] : [[], name];
    run("quantize", "--imatrix", "imatrix.gguf", ...options, "F32.gguf", `${name}.gguf`, mixture);
  }
});

for (const name of MIXTURES) {
  test(`${name} agrees with llama.cpp`, async (t) => {
    const path = join(folder, `${name}.gguf`);
    const [{ rows }] = replay(path, [
      { decode: TOKENS.map((token, pos) => ({ token, pos, logits: isRecorded(pos) })) },
    ]);
    const model = await loadFor(t, path);
    assert.equal(model.info.quantization, name);
    assertMeanDivergence(t, rows, await logitsOf(model, TOKENS, isRecorded), 0.01);
  });
}
