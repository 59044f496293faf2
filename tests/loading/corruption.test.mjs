// Seeded damage to model files. A worker for each file would take minutes, so one instance of the engine loads them
// all.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Batch, loadModel } from "weft-llm";
import { Context, Headers, initSync } from "../../pkg/bindings/weft.js";
import { writeGguf } from "../support/models/gguf.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";
import { seeded } from "../support/random.mjs";

const RUNS = 1000;
const OUTCOMES = ["decodes", "invalid-model", "unsupported", "out-of-memory"];
const EXTREMES = [0n, 1n, 7n, 2n ** 16n, 2n ** 20n, 2n ** 31n - 1n, 2n ** 31n, 2n ** 32n - 1n, 2n ** 63n, -1n];

initSync({ module: readFileSync(new URL("../../pkg/dist/weft-simd128.wasm", import.meta.url)) });

/** An undamaged file, and for each of its regions a function that draws an offset at which damage starts. */
function sound(model) {
  const file = Buffer.from(writeGguf(model));
  const between = (start, end) => (random) => start + random.int(end - start);
  const table = file.indexOf(model.tensors[0].name) - 8;
  const weights = model.tensors.reduce((at, { data }) => at - Math.ceil(data.byteLength / 32) * 32, file.length);
  // Left to chance, the vocabulary would take nearly all the damage that is meant for the settings.
  const values = Object.keys(model.metadata).map((key) => file.indexOf(key) + key.length + 4);
  const shapes = model.tensors.map(({ name }) => file.indexOf(name, table) + name.length + 4);
  const regions = {
    header: between(0, 24),
    metadata: between(24, table),
    settings: (random) => random.pick(values),
    table: between(table, weights),
    shapes: (random) => random.pick(shapes),
    weights: between(weights, file.length - 8),
  };
  return { file, regions: Object.entries(regions) };
}

const spliced = (file, at, len, bytes) => Buffer.concat([file.subarray(0, at), bytes, file.subarray(at + len)]);
const extreme = (random) => new Uint8Array(BigInt64Array.of(random.pick(EXTREMES)).buffer);

const DAMAGES = Object.entries({
  "a flipped bit": (file, at, random) => spliced(file, at, 1, Uint8Array.of(file[at] ^ (1 << random.int(8)))),
  "another byte": (file, at, random) => spliced(file, at, 1, Uint8Array.of(random.int(256))),
  "an extreme u32": (file, at, random) => spliced(file, at, 4, extreme(random).subarray(0, 4)),
  "an extreme u64": (file, at, random) => spliced(file, at, 8, extreme(random)),
  "a truncation": (file, at) => file.subarray(0, at),
  "an insertion": (file, at, random) => spliced(file, at, 0, new Uint8Array(1 + random.int(32)).map(random.uint32)),
  "a deletion": (file, at, random) => spliced(file, at, 1 + random.int(32), new Uint8Array()),
});

const FILES = Object.values(FAMILIES).map((build, index) => sound(build({ type: ["Q4_0", "F16", "Q8_0"][index % 3] })));

function corruption(seed) {
  const random = seeded(seed);
  const { file, regions } = random.pick(FILES);
  const [[region, offset], [kind, damage]] = [random.pick(regions), random.pick(DAMAGES)];
  return { file: damage(file, offset(random), random), what: `seed ${seed}, ${kind} in the ${region}` };
}

/** Loads a file and decodes a token through the bindings, as the worker would. Returns "decodes" or an error code. */
function outcomeOf(file) {
  const [headers, held] = [new Headers(), []];
  const hold = (object) => (held.push(object), object);
  try {
    // The package calls a file that ends within its header truncated.
    if (headers.readGguf("damaged.gguf", file) > 0) return "invalid-model";
    const loader = headers.load(undefined, "auto");
    loader.allocate();
    loader.write(0, undefined, 0, file);
    const model = hold(loader.finish(0, () => {}));
    const [, token] = hold(model.preprocessor()).tokenize("Hello, wörld", true, true);
    const context = hold(new Context(model, { contextSize: 4 }));
    let row;
    const add = (entry, kind, key, words) => (row = new Float32Array(words.slice().buffer));
    const collector = { reserve() {}, place() {}, progress() {}, add };
    // One entry of sequence 0, at its next position, that asks for logits.
    const words = Uint32Array.of(token, 0, -1, 1, 1, 0, 0, 0);
    hold(context.decode(1, words, new Float32Array(), collector)).advance(Infinity);
    assert.equal(row.length, model.info().vocabSize);
    assert.ok(!row.some(Number.isNaN));
    return "decodes";
  } catch (error) {
    // The engine's refusals are plain objects.
    return error instanceof Error ? error.stack : error.code;
  } finally {
    held.reverse().forEach((object) => object.free());
  }
}

test(`each of ${RUNS} damaged files is refused with a typed error, or decodes`, (t) => {
  const counts = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0]));
  for (let seed = 0; seed < RUNS; seed++) {
    const { file, what } = corruption(seed);
    const outcome = outcomeOf(file);
    assert.ok(outcome in counts, `${what}: ${outcome}`);
    counts[outcome]++;
  }
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts.decodes > RUNS / 10 && counts["invalid-model"] > RUNS / 2 && counts.unsupported > 0);
  for (const { file } of FILES) assert.equal(outcomeOf(file), "decodes");
});

test("a damaged file has the same outcome through the package as through the bindings", async (t) => {
  for (let seed = 0; seed < 16; seed++) {
    const { file, what } = corruption(seed);
    const decoding = loadModel(new Blob([file]), { threads: 1, backend: "cpu" }).then(async (model) => {
      t.after(() => model.dispose());
      await (await model.createContext({ contextSize: 4 })).decode(Batch.from([1]));
      return "decodes";
    });
    assert.equal(await decoding.catch(({ code }) => code), outcomeOf(file), what);
  }
});
