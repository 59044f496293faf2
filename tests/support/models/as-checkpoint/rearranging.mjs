// Undoes the changes that llama.cpp's converter makes to tensors. A tensor is { layer, module, kind, shape, data }.

import { times } from "../../numbers.mjs";

/** Cuts `data` into `length` equal runs and reorders them: the new run `index` is the old run `source(index)`. */
function reorder(data, length, source) {
  const size = data.length / length;
  return data.map((_, at) => data[source(Math.floor(at / size)) * size + (at % size)]);
}

/** GGUF's llama rotates a head's rows (2i, 2i + 1), and `transformers` (i, i + size / 2). */
export function separateHalves({ module, data, shape }, get) {
  const size = get("embedding_length") / get("attention.head_count");
  const source = (row) => row - (row % size) + 2 * (row % (size / 2)) + Math.floor((row % size) / (size / 2));
  return /^attn_[qk]$/.test(module) ? reorder(data, shape.at(-1), source) : data;
}

/**
 * In GGUF the value heads cycle through the key heads, and in `transformers` the value heads of one key head stand
 * together.
 */
export function qwen35Data({ module, data, shape }, get) {
  const [keyHeads, heads, size] = ["group_count", "time_step_rank", "state_size"].map((key) => get(`ssm.${key}`));
  const head = (index) => (index % (heads / keyHeads)) * keyHeads + Math.floor(index / (heads / keyHeads));
  if (/^(attn_qkv|ssm_conv1d)$/.test(module)) {
    const first = 2 * keyHeads;
    return reorder(data, shape[1] / size, (run) => (run < first ? run : first + head(run - first)));
  }
  if (module === "ssm_out") return reorder(data, shape[1] * heads, (run) => run - (run % heads) + head(run % heads));
  if (module === "ssm_a") return reorder(data, heads, head).map((rate) => Math.log(-rate));
  if (/^(attn_gate|ssm_alpha|ssm_beta|ssm_dt)$/.test(module)) return reorder(data, heads, head);
  return module.endsWith("norm") && module !== "ssm_norm" ? data.map((gain) => gain - 1) : data;
}

export const normsLessOne = ({ module, data }) => (module.endsWith("norm") ? data.map((gain) => gain - 1) : data);

export const graniteData = (tensor, get) =>
  tensor.module === "ssm_a" ? tensor.data.map((rate) => Math.log(-rate)) : separateHalves(tensor, get);

/** GPT-NeoX has each head's query, key and value together. */
export function interleaveHeads({ module, data }, get) {
  const heads = get("attention.head_count");
  return module === "attn_qkv" ? reorder(data, 3 * heads, (run) => (run % 3) * heads + Math.floor(run / 3)) : data;
}

/** Puts so many unused rows before the positions. */
export const skipPositions = (count) => (tensor) => {
  const { module, shape, data } = tensor;
  if (module !== "position_embd") return tensor;
  return {
    ...tensor,
    shape: [shape[0], shape[1] + count],
    data: Float32Array.from([...times(count * shape[0], Math.sin), ...data]),
  };
};

/** A tensor for each expert. */
export function eachExpert(tensor) {
  const { module, shape, data } = tensor;
  if (!module.endsWith("_exps")) return tensor;
  const size = shape[0] * shape[1];
  return times(shape[2], (expert) => ({
    ...tensor,
    expert,
    shape: shape.slice(0, 2),
    data: data.subarray(expert * size, (expert + 1) * size),
  }));
}

/** Joins each gate with its up projection: one after the other or, if `interleaved`, row by row. */
export const fuseGates =
  ({ interleaved = false } = {}) =>
  (tensor, _, all) => {
    const { layer, module, kind, shape } = tensor;
    if (/^ffn_up/.test(module)) return [];
    if (!/^ffn_gate(_exps|_shexp)?$/.test(module)) return tensor;
    const up = all.find(
      (other) => other.layer === layer && other.kind === kind && other.module === module.replace("gate", "up"),
    );
    const rowsAt = kind === ".bias" ? 0 : 1;
    const run = (rowsAt === 1 ? shape[0] : 1) * (interleaved ? 1 : shape[rowsAt]);
    const source = (at) => [tensor, up][Math.floor(at / run) % 2].data[Math.floor(at / (2 * run)) * run + (at % run)];
    const data = new Float32Array(2 * up.data.length).map((_, at) => source(at));
    return { ...tensor, module: module.replace("gate", "gate_up"), shape: shape.with(rowsAt, 2 * shape[rowsAt]), data };
  };

export function transposeExperts(tensor) {
  const [columns, rows, count] = tensor.shape;
  if (!count) return tensor;
  const source = (at, within = at % (columns * rows)) =>
    at - within + (within % rows) * columns + Math.floor(within / rows);
  return { ...tensor, shape: [rows, columns, count], data: tensor.data.map((_, at) => tensor.data[source(at)]) };
}
