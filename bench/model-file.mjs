// Reads from a GGUF file's header how much work and memory the model needs.

import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { readGgufFileInfo } from "node-llama-cpp";

const F16_BYTES = 2;

/** What a GGUF file asks of a machine, worked out from its header. */
export async function describeFile(argument) {
  const path = resolve(argument);
  const { size } = await stat(path);
  const {
    architectureMetadata: shape,
    metadata,
    tensorInfo,
  } = await readGgufFileInfo(path, { sourceType: "filesystem" });
  const tensors = tensorInfo
    .map(({ name, dimensions, fileOffset }) => ({ name, dimensions: dimensions.map(Number), at: Number(fileOffset) }))
    .sort((a, b) => a.at - b.at);
  const bytesOf = (name) => {
    const index = tensors.findIndex((tensor) => tensor.name === name);
    return (tensors[index + 1]?.at ?? size) - tensors[index].at;
  };
  const matrices = (pattern) => tensors.filter(({ name, dimensions }) => pattern.test(name) && dimensions.length === 2);
  const weightsIn = (pattern) => matrices(pattern).reduce((sum, { dimensions: [x, y] }) => sum + x * y, 0);
  // A token takes only its share of the experts.
  const [experts, share] = [
    tensors.filter(({ name }) => name.endsWith("_exps.weight")),
    shape.expert_used_count / shape.expert_count || 0,
  ];
  const ofExperts = (measure) => experts.reduce((sum, tensor) => sum + measure(tensor), 0);
  const weightBytes = size - tensors[0].at;
  const tied = matrices(/^output\./).length === 0;
  return {
    path,
    name: basename(path, ".gguf"),
    size,
    architecture: metadata.general.architecture,
    layerMatrices: matrices(/^blk\.\d+\.(attn_(q|k|v|qkv|output)|ffn_(gate|up|down))\./),
    weightBytes,
    // Unless the embedding table is also the output matrix, a step reads only one row of it.
    bytesPerStep:
      weightBytes - (tied ? 0 : bytesOf("token_embd.weight")) - (1 - share) * ofExperts(({ name }) => bytesOf(name)),
    // A prompt's tokens, but for the last, skip the last feed-forward network and the output matrix.
    multiplyAddsPerToken:
      weightsIn(/^blk\./) +
      share * ofExperts(({ dimensions: [x, y, z] }) => x * y * z) -
      weightsIn(new RegExp(`^blk\\.${shape.block_count - 1}\\.ffn_`)),
    // What a token that is an output takes besides.
    outputMultiplyAdds: weightsIn(/^token_embd\./) + weightsIn(new RegExp(`^blk\\.${shape.block_count - 1}\\.ffn_`)),
    // Each query takes one product with each key, and one with each value.
    multiplyAddsPerKey: matrices(/\.attn_q\./).reduce((sum, { dimensions }) => sum + 2 * dimensions[1], 0),
    cacheBytesPerToken: matrices(/\.attn_[kv]\./).reduce((sum, { dimensions }) => sum + F16_BYTES * dimensions[1], 0),
  };
}

/** The multiply-adds of one square tile in an image encoder. */
export async function describeProjector(path) {
  const { metadata, tensorInfo } = await readGgufFileInfo(path, { sourceType: "filesystem" });
  const { image_size, patch_size, block_count, embedding_length, projector } = metadata.clip.vision;
  const weightsIn = (pattern) =>
    tensorInfo
      .filter(({ name, dimensions }) => pattern.test(name) && dimensions.length > 1)
      .reduce((sum, { dimensions }) => sum + dimensions.map(Number).reduce((a, b) => a * b), 0);
  const patches = (image_size / patch_size) ** 2;
  const each = weightsIn(/^v\.(blk|patch_embd)/) + weightsIn(/^mm\./) / projector.scale_factor ** 2;
  return { multiplyAdds: patches * (each + 2 * patches * embedding_length * block_count) };
}
