// Adapters and control vectors as files: where they come from, and what is refused by name.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { Batch, loadModel, modelCache } from "weft-llm";
import { meanDivergence } from "../support/answers/measures.mjs";
import { TOKENS } from "../support/answers/recorded.mjs";
import { assertUnder, weftError } from "../support/assertions.mjs";
import { cacheFor } from "../support/downloads/cache.mjs";
import { headFor, mockHub } from "../support/downloads/mock-hub.mjs";
import { offline, siteFor } from "../support/downloads/mock-site.mjs";
import { asFiles, inFolder } from "../support/files.mjs";
import { rowsWith } from "../support/insides.mjs";
import * as make from "../support/models/adapters.mjs";
import { float, writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { halfBits } from "../support/models/weights.mjs";
import { seeded } from "../support/random.mjs";
import { folderFor } from "../support/scoped.mjs";

const { asFile } = make;
const gguf = tinyModel({ layers: 3 });
const model = await loadModel(asFile(gguf), { threads: 1 });
after(() => model.dispose());

const peftPairsFor = (gguf, options) => make.inCheckpointOrder("llama", gguf, make.pairsFor(gguf, options));
const [pairs, lora] = [peftPairsFor(gguf), make.loraFor(gguf)];
const peft = make.peftFiles(pairs, { base_model_name_or_path: "owner/base" });
const text = { Batch, model, tokens: TOKENS.slice(0, 9), positions: [0, 8] };
const rowsFrom = async (source, options) => rowsWith({ ...text, adapters: [await model.loadAdapter(source, options)] });
const expected = await rowsFrom(asFiles(peft));
const refuses = (source, code, message) => assert.rejects(model.loadAdapter(source), weftError(code, message));

test("an adapter comes from a folder, a repo, an address or a file, beside what training leaves there", async (t) => {
  const leftovers = {
    "README.md": "",
    "tokenizer.json": "{}",
    "training_args.bin": "",
    ...inFolder("checkpoint-9", make.peftFiles(pairs.slice(1))),
  };
  const files = { ...peft, ...leftovers };
  const [folder, hubUrl, site] = [await folderFor(t, files), await mockHub(t, files), await siteFor(t, files)];
  const marked = { ...peft, "adapter_config.json": `\ufeff${peft["adapter_config.json"].replaceAll(",", ",\r\n")}` };
  for (const source of [
    folder,
    join(folder, "adapter_model.safetensors"),
    "hf:owner/repo",
    site.url,
    `${site.url}adapter_config.json`,
    asFiles(marked),
  ]) {
    assert.deepEqual(await rowsFrom(source, { hubUrl }), expected, String(source));
  }
  const ggufHub = await mockHub(t, { "my-lora-f16.gguf": writeGguf(lora) });
  assertUnder(t, "KL", meanDivergence(expected, await rowsFrom("hf:owner/repo", { hubUrl: ggufHub })), 1e-7);

  const { rank, baseModel } = await model.loadAdapter(folder);
  assert.deepEqual([rank, baseModel], [6, "owner/base"]);
});

test("a download reports its progress, can be aborted, and is kept for when there is no network", async (t) => {
  await cacheFor(t);
  const [site, loaded] = [await siteFor(t, peft), []];
  await assert.rejects(model.loadAdapter(site.url, { signal: AbortSignal.abort(new RangeError()) }), RangeError);
  await model.loadAdapter(site.url, { onProgress: (progress) => loaded.push(progress.done / progress.total) });
  assert.equal(loaded.at(-1), 1);
  site.intercept = offline;
  assert.deepEqual(await rowsFrom(site.url), expected);
  assert.equal((await modelCache.list()).length, 1);
});

test("GGUF adapters in F16, BF16 and Q8_0 equal the same numbers in F32", async () => {
  const { metadata, tensors } = make.loraFor(gguf, { rank: 32 });
  // All these types hold a byte's multiples of 1/1024.
  const codesOf = ({ data }, index, random = seeded(index)) => Array.from(data, () => random.int(255) - 127);
  const floats = (codes) => Float32Array.from(codes, (code) => code / 1024);
  const writers = {
    F32: floats,
    F16: (codes) => Uint16Array.from(floats(codes), halfBits),
    BF16: (codes) => Uint16Array.from(new Uint32Array(floats(codes).buffer), (bits) => bits >>> 16),
    Q8_0: (codes) =>
      Uint8Array.from(codes.flatMap((code, at) => (at % 32 ? code : [0, halfBits(1 / 1024) >> 8, code]))),
  };
  const rows = [];
  for (const [type, write] of Object.entries(writers)) {
    const typed = tensors.map((tensor, index) => ({ ...tensor, type, data: write(codesOf(tensor, index)) }));
    rows.push(await rowsFrom(asFile({ metadata, tensors: typed })));
    assert.deepEqual(rows.at(-1), rows[0], type);
  }
});

test("each PEFT setting that Weft does not apply is refused by its name", async () => {
  const settings = {
    peft_type: "IA3",
    use_dora: true,
    bias: "all",
    lora_bias: true,
    modules_to_save: ["lm_head"],
    trainable_token_indices: [3],
    layer_replication: [[0, 2]],
    alora_invocation_tokens: [5],
    target_parameters: ["mlp.experts.down_proj"],
    use_qalora: true,
    init_lora_weights: "pissa",
    loftq_config: { loftq_bits: 4 },
    a_later_invention: 0.5,
  };
  for (const [name, value] of Object.entries(settings)) {
    await refuses(asFiles(make.peftFiles(pairs, { [name]: value })), "unsupported", RegExp(name));
  }
  const off = {
    use_dora: false,
    modules_to_save: null,
    loftq_config: {},
    rank_pattern: {},
    init_lora_weights: "gaussian",
    a_later_invention: null,
  };
  assert.deepEqual(await rowsFrom(asFiles(make.peftFiles(pairs, off))), expected);
});

test("what else Weft cannot apply is refused, and so is a damaged file", async () => {
  const withPair = (name, shape) => asFiles(make.peftFiles([...pairs, make.seededPair(name, shape)]));
  const changed = (change) => asFile({ ...lora, tensors: change(lora.tensors) });
  const [whole, { "adapter_config.json": config, ...weights }] = [writeGguf(lora), peft];
  await refuses(withPair("lm_head", [64, 301]), "unsupported", /lm_head/);
  await refuses(asFile(make.loraGguf("llama", [], { "adapter.alora.invocation_tokens": [1] })), "unsupported", /alora/);
  await refuses(asFiles({ "adapter_config.json": config, "adapter_model.bin": "PK" }), "unsupported", /safetensors/);
  await refuses(asFiles(weights), "invalid-model", /adapter_config.json/);
  await refuses(
    asFiles({ ...peft, "adapter_config.json": config.slice(0, -1) }),
    "invalid-model",
    /adapter_config.json/,
  );
  await refuses(
    asFiles(make.peftFiles(pairs, { r: 8 })),
    "invalid-model",
    /has rank 6, but adapter_config.json says 8/,
  );
  await refuses(
    changed((tensors) => tensors.slice(1)),
    "invalid-model",
    /lora_a is missing/,
  );
  await refuses(
    changed(([one, ...rest]) => [{ ...one, data: one.data.with(3, NaN) }, ...rest]),
    "invalid-model",
    /damaged/,
  );
  await refuses(
    asFile(make.loraGguf("llama", make.pairsFor(gguf), { "adapter.lora.alpha": float(NaN) })),
    "invalid-model",
    /alpha|finite|number/,
  );
  for (const length of [0, 30, whole.length - 99])
    await refuses(new Blob([whole.subarray(0, length)]), "invalid-model", /./);
  await refuses(asFile(gguf), "invalid-model", /no adapter/);
  await refuses(asFile(make.controlVectorGguf(make.seededSteering([1], 64))), "invalid-model", /loadControlVector/);
  for (const source of [asFile(lora), asFiles(peft)])
    await assert.rejects(loadModel(source), { message: /loadAdapter/ });
  assert.deepEqual(await rowsFrom(asFiles(peft)), expected);
});

test("an adapter for a wider, deeper, shallower or different model is refused", async () => {
  for (const [sizes, reason] of [
    [{ width: 128, layers: 3 }, /128 × 128, and that has 64 × 64/],
    [{ keyHeads: 4, layers: 3 }, /64 × 64, and that has 32 × 64/],
    [{ layers: 4 }, /no matrix for its model.layers.3/],
    [{ layers: 2 }, /for 2 layers, and that has 3/],
  ]) {
    await refuses(asFiles(make.peftFiles(peftPairsFor(tinyModel(sizes)))), "invalid-model", reason);
  }
  await refuses(
    asFile(make.loraGguf("qwen2", make.pairsFor(gguf))),
    "invalid-model",
    /another model than tiny: it is for a qwen2/,
  );
});

test("that takes only the start of its file", async (t) => {
  const wide = (name) => [{ name, rank: 64, a: new Float32Array(1 << 20), b: new Float32Array(1 << 20) }];
  const site = await siteFor(t, {
    ...make.peftFiles(wide("model.layers.0.mlp.up_proj")),
    "a.gguf": writeGguf(make.loraGguf("llama", wide("blk.0.ffn_up"))),
  });
  // The rest never comes.
  site.intercept = (name, request, response) =>
    request.method === "GET" &&
    /gguf|adapter_model.safetensors$/.test(name) &&
    (response.write(headFor(request, response, site.files[name]).subarray(0, 1_100_000)), true);
  for (const name of ["", "a.gguf"]) await refuses(site.url + name, "invalid-model", /belongs to another model/);
});

test("a control vector is its directions, each for the layer in its name", async () => {
  const steering = make.seededSteering([2, 1], 64);
  assert.deepEqual(await model.loadControlVector(asFile(make.controlVectorGguf(steering))), steering.toReversed());
  for (const [file, message] of [
    [make.controlVectorGguf(make.seededSteering([3], 64)), /has layer 3, and that has 3 layers/],
    [make.controlVectorGguf(make.seededSteering([1], 96)), /96 numbers, and that takes 64/],
    [make.controlVectorGguf(steering, "gemma2"), /for a gemma2/],
    [lora, /no control vector/],
  ]) {
    await assert.rejects(model.loadControlVector(asFile(file)), weftError("invalid-model", message));
  }
});
