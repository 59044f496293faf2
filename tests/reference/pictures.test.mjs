// The real SmolVLM against `transformers`, and the tiny models' projector files against native llama.cpp.

import assert from "node:assert/strict";
import { openAsBlob } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { assertUnder } from "../support/assertions.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { WIDTH } from "../support/models/vision/encoders.mjs";
import { cutTo, projector, textModel } from "../support/models/vision/index.mjs";
import { logSoftmax, mean, sum } from "../support/numbers.mjs";
import { batchOf, idsOf, painted, png, promptOf } from "../support/pictures.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { llamaServer } from "./support/llama-cpp.mjs";
import { PHOTO_CHATS, photoPath, SMOLVLM, smolVlmAnswers } from "./support/photos.mjs";
import { IS_WHOLE } from "../support/whole.mjs";

const server = await startServer();
after(() => server.close());

/** The tokens that were not recorded count as one. */
function divergence(recorded, logits) {
  const logprobs = logSoftmax(logits);
  const pairs = recorded.map(([token, logprob]) => [Math.exp(logprob), Math.exp(logprobs[token])]);
  const rest = [0, 1].map((side) => Math.max(1e-7, 1 - sum(pairs.map((pair) => pair[side]))));
  return sum([...pairs, rest].map(([p, q]) => p * Math.log(p / q)));
}

async function withFiles([{ role, content }]) {
  const opened = async (part) => (part.image ? { ...part, image: await openAsBlob(photoPath(part.image)) } : part);
  return [{ role, content: await Promise.all(content.map(opened)) }];
}

for (const [quantize, limit, details] of [
  ["none", 1e-3, ["low", "high"]],
  ["auto", 1e-2, ["low"]],
]) {
  test(`SmolVLM-256M with quantize "${quantize}" answers about photos as in transformers`, async (t) => {
    const options = { hubUrl: `${server.url}/hub`, cache: false, threads: 2, images: true, quantize };
    const model = await loadFor(t, `hf:${SMOLVLM}`, options);
    const context = await model.createContext();
    for (const [index, { prompt, tokens, rows }] of smolVlmAnswers().entries()) {
      const { image, detail } = PHOTO_CHATS[index][0].content[0];
      // At high detail a photo has a dozen tiles or more, so only the first is asked about by default.
      if (!details.includes(detail) || (detail === "high" && index > 1 && !IS_WHOLE)) continue;
      const pieces = await promptOf(model, await withFiles(PHOTO_CHATS[index]));
      assert.equal(idsOf(pieces), prompt);

      const batch = batchOf(pieces.slice(0, -1), { logits: "none" });
      batch.addAll(pieces.at(-1));
      batch.addAll(tokens.slice(0, -1), { logits: "all" });
      await context.memory.clear();
      const outputs = await context.decode(batch);
      const logits = outputs.indices.map((entry) => outputs.getLogitsIth(entry));
      assertUnder(t, `${image}, ${detail}: mean KL`, mean(rows.map((row, at) => divergence(row, logits[at]))), limit);
      const greedy = logits.map((row) => row.indexOf(row.reduce((a, b) => Math.max(a, b))));
      if (quantize === "none") assert.deepEqual(greedy, tokens);
    }
  });
}

/** A matrix that keeps a vector's mean square, so that a norm may come before it or after it. */
function withTurningProjection({ metadata, tensors }) {
  const turning = (_, at) => Number(at % WIDTH === (5 * Math.floor(at / WIDTH)) % WIDTH);
  const change = (tensor) =>
    tensor.name === "mm.input_projection.weight" ? { ...tensor, data: tensor.data.map(turning) } : tensor;
  return { metadata, tensors: tensors.map(change) };
}

const withSettings = ({ metadata, tensors }, settings) => ({ metadata: { ...metadata, ...settings }, tensors });
const anySize = (name) => withSettings(projector(name), { "clip.vision.image_min_pixels": 1024 });

/** llama.cpp clamps an input in place, so the matrices that share one need the same bounds. */
function withSameInputBounds({ metadata, tensors }) {
  const bound = (name) => Float32Array.of(name.endsWith("min") ? -1.6 : 1.9);
  const change = (tensor) => (/input_m(in|ax)$/.test(tensor.name) ? { ...tensor, data: bound(tensor.name) } : tensor);
  return { metadata, tensors: tensors.map(change) };
}

/** llama.cpp gives SmolVLM a picture of one tile twice, first as a tile and then as the overview. */
async function withLoneTile(model, image) {
  const marker = await model.tokenize("<fake_token_around_image><row_1_col_1>", { parseSpecial: true });
  return [marker, { ...image, words: image.words.slice(2, -1) }, await model.tokenize("\n\n"), image];
}

/** Gemma 4 with only its first two layers. The global one is then the last, where no later token depends on what a patch sees. */
const shortGemma4 = () => cutTo(textModel("gemma4-large"), 2);

/**
 * The text model, the projector and the picture's size. They keep clear of what this llama.cpp does unlike the publishers:
 * resampling pictures and Qwen's table of positions, M-RoPE's last pairs, and Gemma 4's last norm and its attention.
 */
const CASES = {
  smolvlm: [
    textModel("smolvlm"),
    withSettings(projector("smolvlm"), { "clip.vision.preproc_image_size": 64 }),
    [64, 64],
  ],
  gemma3: [textModel("gemma3"), projector("gemma3"), [252, 252]],
  gemma4: [shortGemma4(), withSameInputBounds(withTurningProjection(projector("gemma4"))), [960, 672]],
  "gemma4-large": [shortGemma4(), withTurningProjection(projector("gemma4-large")), [672, 960]],
  lfm2: [textModel("lfm2"), projector("lfm2"), [384, 320]],
  qwen3vl: [
    withSettings(textModel("qwen3vl"), { "qwen3vl.rope.dimension_sections": [6, 5, 5, 0] }),
    anySize("qwen3vl"),
    [192, 192],
  ],
  qwen35: [textModel("qwen35"), anySize("qwen35"), [192, 192]],
};

for (const [name, [text, encoder, size]] of Object.entries(CASES)) {
  test(`the projector file of ${name} gives llama.cpp's logits`, async (t) => {
    const folder = await folderFor(t, { "model.gguf": writeGguf(text), "mmproj.gguf": writeGguf(encoder) });
    const [path, picture] = [join(folder, "model.gguf"), painted(...size)];
    const ask = await llamaServer(t, "--model", path, "--mmproj", join(folder, "mmproj.gguf"));
    const model = await loadFor(t, path, { images: true, quantize: "none" });
    const [context, { media_marker: marker }] = [await model.createContext(), await ask("props")];
    const image = await model.encodeImage(picture, { detail: "high" });
    const pieces = name === "smolvlm" ? await withLoneTile(model, image) : [image];
    const [expected, actual] = [[], []];
    for (const question of ["What", "What is in the picture?", " and then the other thing in here"]) {
      const prompt = { prompt_string: `Look:${marker}${question}`, multimodal_data: [png(picture).toString("base64")] };
      // The server holds back a token that is part of a character, so it is made to draw an "a".
      const settings = { n_predict: 1, n_probs: model.info.vocabSize, cache_prompt: false, logit_bias: [[97, 100]] };
      const reply = await ask("completion", { prompt, ...settings });
      const [{ top_logprobs: tokens }] = reply.completion_probabilities;
      expected.push(tokens.toSorted((a, b) => a.id - b.id).map(({ logprob }) => logprob));

      const batch = batchOf([await model.tokenize("Look:"), ...pieces, await model.tokenize(question)]);
      assert.equal(batch.length, reply.tokens_evaluated);
      await context.memory.clear();
      actual.push((await context.decode(batch)).getLogitsIth(batch.length - 1));
    }
    assertMeanDivergence(t, expected, actual, 1e-4);
  });
}
