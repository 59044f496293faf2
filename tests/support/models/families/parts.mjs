// What tiny models are made of. A family lists its tensors as { name, shape, ... }, and `weigh` fills them in.

import { crc32 } from "node:zlib";
import { times } from "../../numbers.mjs";
import { seeded } from "../../random.mjs";
import { TYPES } from "../gguf.mjs";
import { randomWeights } from "../weights.mjs";

export const HEADS = 4;
export const KEY_HEADS = 2;

/** A tensor that is F32 whatever the model's type. `value` takes the generator and the index. */
export const floats = (name, shape, value) => ({ name, shape, value });

/** A matrix that scales the numbers of a vector by about `gain`. */
export const matrix = (name, columns, rows, gain = 1) => ({ name: `${name}.weight`, shape: [columns, rows], gain });

export const bias = (name, length) => floats(`${name}.bias`, [length], (random) => 0.2 * random.normal());

export const norm = (name, length, gain = 1) =>
  floats(`${name}.weight`, [length], (random) => gain * (1 + 0.3 * random.normal()));

/** With gains of one sign, a model with tied embeddings would mostly repeat its last token. */
export const finalNorm = (name, length) =>
  floats(`${name}.weight`, [length], (random) => random.pick([-1, 1]) * (1 + 0.2 * random.normal()));

export const biasOf = ({ name, shape }) => bias(name.replace(/\.weight$/, ""), shape.at(-1));
export const biased = (...tensors) => tensors.flatMap((tensor) => [tensor, biasOf(tensor)]);

export const queriesKeysValues = (width, headSize, keyHeads = KEY_HEADS, heads = HEADS) => [
  matrix("attn_q", width, heads * headSize, 1.5),
  matrix("attn_k", width, keyHeads * headSize, 1.5),
  matrix("attn_v", width, keyHeads * headSize),
];

export const headNorms = (headSize, gain = 1.3) =>
  ["attn_q_norm", "attn_k_norm"].map((name) => norm(name, headSize, gain));

export const gatedFeedForward = (width, length = 2 * width) => [
  matrix("ffn_gate", width, length),
  matrix("ffn_up", width, length),
  matrix("ffn_down", length, width),
];

/** A router, and these matrices for each of `count` experts. The router is sure of itself, so that near ties are rare. */
export const experts = (width, count, matrices = gatedFeedForward(width, width)) => [
  floats("ffn_gate_inp.weight", [width, count], (random) => (1.5 * random.normal()) / Math.sqrt(width)),
  ...matrices.map(({ name, shape, gain }) => ({ name: name.replace(".", "_exps."), shape: [...shape, count], gain })),
];

export const expertSettings = (width, count, used) => ({
  expert_count: count,
  expert_used_count: used,
  expert_feed_forward_length: width,
});

/** The tensors of all layers. `tensors(layer)` gives those of one, without their prefix. */
export const blocks = (layers, tensors, prefix = "blk") =>
  times(layers, (layer) =>
    tensors(layer).map((tensor) => ({ ...tensor, name: `${prefix}.${layer}.${tensor.name}` })),
  ).flat();

export const omit = (tensors, pattern) => tensors.filter(({ name }) => !pattern.test(name));

/** Each tensor is seeded by its name. As in real files, rows that are not whole blocks of `type` get another type. */
export function weigh({ name, shape, gain, value }, type) {
  const random = seeded(crc32(name));
  const count = shape.reduce((a, b) => a * b);
  if (value) return { name, type: "F32", shape, data: new Float32Array(count).map((_, at) => value(random, at)) };
  type = [type, "Q8_0", "F16"].find((type) => shape[0] % TYPES[type][1] === 0);
  return { name, type, shape, data: randomWeights(random, type, count, gain / Math.sqrt(shape[0])) };
}

export const commonSettings = (width, layers) => ({
  block_count: layers,
  context_length: 1024,
  embedding_length: width,
  feed_forward_length: 2 * width,
  "attention.head_count": HEADS,
});

export const decoderSettings = (width, layers) => ({
  ...commonSettings(width, layers),
  "attention.head_count_kv": KEY_HEADS,
  "attention.layer_norm_rms_epsilon": 1e-5,
});

export const headSizes = (size, suffix = "") => ({
  [`attention.key_length${suffix}`]: size,
  [`attention.value_length${suffix}`]: size,
});

/** A family with further settings, tensors and keys outside its architecture's, and without the tensors that match `without`. */
export const variant = (family, changes) => (sizes) => {
  const base = family(sizes);
  const { architecture = base.architecture, settings, tensors = [], without = /^$/, metadata } = changes(sizes, base);
  return {
    ...base,
    architecture,
    settings: { ...base.settings, ...settings },
    tensors: [...omit(base.tensors, without), ...tensors],
    metadata: { ...base.metadata, ...metadata },
  };
};
