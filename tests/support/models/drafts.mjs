// Models whose layers do so little that a much smaller one mostly guesses their next token.

import { writeGguf } from "./gguf.mjs";
import { MODELS } from "./tiny-families.mjs";

export const fileOf = (model) => new File([writeGguf(model)], `${model.metadata["general.name"]}.gguf`);

/** Scales down all that the layers add to the residual stream. */
function faint(model) {
  const isBranch = (name) => /\.(attn_output|ssm_out|ffn_down)\.weight$/.test(name);
  const scaled = (tensor) => (isBranch(tensor.name) ? { ...tensor, data: tensor.data.map((x) => x / 200) } : tensor);
  return { ...model, tensors: model.tensors.map(scaled) };
}

/** Cuts a model down to so many layers, or repeats its layers until it has them. */
function withLayers({ metadata, tensors }, layers) {
  const key = `${metadata["general.architecture"]}.block_count`;
  const layer = (index) =>
    tensors
      .filter(({ name }) => name.startsWith(`blk.${index % metadata[key]}.`))
      .map((tensor) => ({ ...tensor, name: tensor.name.replace(/\d+/, index) }));
  const blocks = Array.from({ length: layers }, (_, index) => layer(index)).flat();
  return {
    metadata: { ...metadata, [key]: layers },
    tensors: [...tensors.filter(({ name }) => !name.startsWith("blk.")), ...blocks],
  };
}

export const largeModel = (family, options) => withLayers(faint(MODELS[family](options)), 24);

/** Qwen 3.5 keeps a recurrent layer and one that attends. */
export function draftModel(family, options) {
  const model = faint(MODELS[family]({ ...options, metadata: { "general.name": "small", ...options?.metadata } }));
  if (family !== "qwen35") return withLayers(model, 1);
  const tensors = model.tensors
    .filter(({ name }) => !/^blk\.[12]\./.test(name))
    .map((tensor) => ({ ...tensor, name: tensor.name.replace("blk.3", "blk.1") }));
  const settings = { "qwen35.block_count": 2, "qwen35.full_attention_interval": 2 };
  return { metadata: { ...model.metadata, ...settings }, tensors };
}

/** A Qwen 3.5 whose multi-token head passes on its token's embedding, and a little of the hidden state. */
export function modelWithHead() {
  const { metadata, tensors } = faint(MODELS["qwen35-predictor"]());
  const model = withLayers({ metadata: { ...metadata, "qwen35.block_count": 4 }, tensors }, 24);
  const head = tensors.filter(({ name }) => name.startsWith("blk.4.") && !name.includes("shared_head_norm"));
  for (const { name, shape, data, ...rest } of head) {
    const joins = (x, at) => Number(at % shape[0] === Math.floor(at / shape[0])) + x / 50;
    const changed = name.includes("eh_proj") ? data.map(joins) : name.includes("enorm") ? data.map(() => 1) : data;
    model.tensors.push({ ...rest, name: name.replace("4", "24"), shape, data: changed });
  }
  return { ...model, metadata: { ...model.metadata, "qwen35.block_count": 25 } };
}
