// Where an image encoder comes from, what is downloaded and stored for it, and those that are refused.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { modelCache } from "weft-llm";
import { cosineDistance, meanDivergence } from "../support/answers/measures.mjs";
import { assertUnder, weftError } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { cacheFor } from "../support/downloads/cache.mjs";
import { mockHub } from "../support/downloads/mock-hub.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { ggufPair, projector, seerCheckpoint, seerFiles, SEERS, textModel } from "../support/models/vision/index.mjs";
import { halfBits } from "../support/models/weights.mjs";
import { times } from "../support/numbers.mjs";
import { asks, painted, picturePart, replyTo, rowAfter } from "../support/pictures.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";

const PICTURE = painted(90, 70);
const blobOf = (model) => new Blob([writeGguf(model)]);
const seenBy = async (t, source, options) =>
  rowAfter(await loadFor(t, source, { images: true, quantize: "none", ...options }), PICTURE);

/** A hub that notes the files which it has sent. */
async function watchedHub(t, files) {
  await cacheFor(t);
  const hub = { sent: [], isDown: false };
  function intercept({ method, url, socket }) {
    if (hub.isDown) return socket.destroy();
    const name = url.split("/resolve/main/")[1];
    if (method === "GET" && name in files) hub.sent.push(name);
  }
  return Object.assign(hub, { hubUrl: await mockHub(t, files, { intercept }) });
}

for (const [form, files, own] of [
  ["a GGUF model", () => ggufPair("lfm2"), /^mmproj/],
  ["a checkpoint", () => seerCheckpoint("lfm2", { shards: 2 }), /processor/],
]) {
  test(`${form} downloads its files for pictures only when asked, and then keeps them`, async (t) => {
    const [hub, expected] = [await watchedHub(t, files()), await seenBy(t, asFiles(files()))];
    const { hubUrl, sent } = hub;
    const blind = await loadFor(t, "hf:owner/repo", { hubUrl });
    assert.deepEqual([blind.info.inputs, sent.filter((name) => own.test(name))], [["text"], []]);
    await assert.rejects(blind.encodeImage(PICTURE), weftError("unsupported", /images: true/));
    await assert.rejects(replyTo(blind, [asks(picturePart(PICTURE))]), weftError("unsupported", /images: true/));
    assert.equal((await replyTo(blind, [user("Hi")])).tokens.length, 4);

    sent.length = 0;
    assert.deepEqual(await seenBy(t, "hf:owner/repo", { hubUrl }), expected);
    assert.ok(sent.length > 0 && sent.every((name) => own.test(name)), sent.join());
    sent.length = 0;
    await loadFor(t, "hf:owner/repo", { hubUrl });
    assert.deepEqual(await seenBy(t, "hf:owner/repo", { hubUrl }), expected);
    assert.deepEqual([sent, (await modelCache.list()).length], [[], 1]);
  });

  test(`${form} that is downloaded with images sees while its hub is down`, async (t) => {
    const hub = await watchedHub(t, files());
    await modelCache.download("hf:owner/repo", { hubUrl: hub.hubUrl, images: true });
    hub.isDown = true;
    assert.deepEqual(await seenBy(t, "hf:owner/repo", { hubUrl: hub.hubUrl }), await seenBy(t, asFiles(files())));
  });
}

test("an encoder may have a source of its own, which is stored too", async (t) => {
  const files = ggufPair("qwen3vl");
  const [expected, hub] = [await seenBy(t, asFiles(files)), await watchedHub(t, files)];
  const options = { hubUrl: hub.hubUrl, images: "hf:owner/repo/mmproj-qwen3vl.gguf" };
  const address = `${hub.hubUrl}/owner/repo/resolve/main/qwen3vl.gguf`;
  await modelCache.download(address, options);
  hub.isDown = true;
  assert.deepEqual(await seenBy(t, address, options), expected);

  const folder = await folderFor(t, files);
  for (const source of [folder, join(folder, "qwen3vl.gguf")]) assert.deepEqual(await seenBy(t, source), expected);
  const [text] = asFiles(files);
  const fromCheckpoint = await seenBy(t, text, { images: asFiles(seerCheckpoint("qwen3vl")) });
  assertUnder(t, "KL", meanDivergence([expected], [fromCheckpoint]), 1e-5);
});

test("among several projectors, a model takes its own, in F16", async (t) => {
  const [text, right, wrong] = [textModel("lfm2"), projector("lfm2"), projector("gemma3")].map(writeGguf);
  const expected = await seenBy(t, seerFiles("lfm2"));
  for (const files of [
    { "a-Q4_K_M.gguf": text, "mmproj-F16.gguf": right, "mmproj-BF16.gguf": wrong, "mmproj-F32.gguf": wrong },
    { "a-Q4_K_M.gguf": text, "mmproj-a-Q8_0.gguf": right, "b-Q4_K_M.gguf": text, "mmproj-b-f16.gguf": wrong },
    { "a-Q4_K_M.gguf": text, "a.mmproj-f16.gguf": right, "a-big-Q4_K_M.gguf": text, "a-big.mmproj-f16.gguf": wrong },
  ]) {
    assert.deepEqual(await seenBy(t, join(await folderFor(t, files), "a-Q4_K_M.gguf")), expected);
  }
  const unclear = await folderFor(t, { "a.gguf": text, "b.gguf": text, "mmproj-F16.gguf": right });
  await assert.rejects(seenBy(t, join(unclear, "a.gguf")), weftError("invalid-argument", /does not show which/));
});

test("a missing, wrong or damaged encoder is refused with its cause", async (t) => {
  const changed = (name, settings) =>
    blobOf({ ...projector(name), metadata: { ...projector(name).metadata, ...settings } });
  const whole = writeGguf(projector("lfm2"));
  const infinite = projector("lfm2");
  infinite.tensors.at(-1).data[0] = Infinity;
  for (const [text, images, code, cause] of [
    [textModel("lfm2"), true, "invalid-argument", /mmproj|projector/],
    [textModel("lfm2"), blobOf(projector("gemma3")), "invalid-model", /belongs to another model.*gemma3/],
    [textModel("qwen35"), blobOf(projector("qwen3vl")), "invalid-model", /vectors have 192 numbers/],
    [tinyModel({ width: 64 }), blobOf(projector("smolvlm")), "invalid-model", /vocabulary lacks/],
    [textModel("lfm2"), blobOf(textModel("lfm2")), "invalid-model", /holds no image encoder/],
    [textModel("lfm2"), changed("lfm2", { "clip.projector_type": "pixtral" }), "unsupported", /pixtral/],
    [textModel("lfm2"), changed("lfm2", { "clip.vision.feature_layer": [1] }), "unsupported", /feature_layer/],
    [textModel("lfm2"), new Blob([whole.subarray(0, -100)]), "invalid-model", /truncated/],
    [textModel("lfm2"), blobOf(infinite), "invalid-model", /damaged/],
    [textModel("lfm2"), 5, "invalid-argument", /images/],
  ]) {
    await assert.rejects(loadFor(t, blobOf(text), { images }), weftError(code, cause));
  }
  await assert.rejects(seenBy(t, asFiles(checkpointOf(tinyModel()))), weftError("unsupported", /no image encoder/));
  await assert.rejects(loadFor(t, new Blob([whole])), weftError("unsupported", /images/));
});

test("a processor's setting that Weft does not apply is refused by its name", async (t) => {
  const files = seerCheckpoint("gemma3");
  const settings = JSON.parse(files["processor_config.json"]);
  settings.image_processor.do_pan_and_scan = true;
  const source = asFiles({ ...files, "processor_config.json": JSON.stringify(settings) });
  await assert.rejects(seenBy(t, source), weftError("unsupported", /do_pan_and_scan/));
});

/** The matrices of a projector's layers in Q8_0, as llama.cpp's converter has them, wherever their rows are whole blocks. */
function inQ8(tensor) {
  if (!/^v\.blk.*weight$/.test(tensor.name) || tensor.shape.length < 2 || tensor.shape[0] % 32) return tensor;
  const blocks = times(tensor.data.length / 32, (block) => {
    const weights = tensor.data.subarray(32 * block, 32 * block + 32);
    const scale = Math.max(...weights.map(Math.abs)) / 127;
    return [Uint16Array.of(halfBits(scale)), Int8Array.from(weights, (weight) => Math.round(weight / scale))];
  });
  return { ...tensor, type: "Q8_0", data: Buffer.concat(blocks.flat().map(({ buffer }) => Buffer.from(buffer))) };
}

for (const name of SEERS) {
  test(`${name} has nearly the same vectors when its encoder is in eight bits`, async (t) => {
    const { metadata, tensors } = projector(name);
    async function vectorsOf(quantize, tensors) {
      const model = await loadFor(t, blobOf(textModel(name)), { images: blobOf({ metadata, tensors }), quantize });
      return [(await model.encodeImage(PICTURE, { detail: "low" })).vectors];
    }
    const exact = await vectorsOf("none", tensors);
    for (const [quantize, stored] of [
      ["auto", tensors],
      ["q8_0", tensors],
      ["none", tensors.map(inQ8)],
    ]) {
      const distance = cosineDistance(exact, await vectorsOf(quantize, stored));
      assert.ok(distance > 0);
      assertUnder(t, `${quantize}: 1 − cosine`, distance, 1e-3);
    }
  });
}
