// How the checkpoint of each tiny model that sees holds its image encoder, and the settings of its processor.
//
//   tower, text   what comes before the names of the encoder's tensors, and of the text model's
//   modules       the encoder's modules by their GGUF names. Those that start with "/" stand outside of the tower
//   change        undoes the converter's changes to a tensor
//   config, processor, tokenizer   its settings, besides those that `index.mjs` writes for all

import { HEADS, INNER, LAYERS, WIDTH } from "./encoders.mjs";

const SIGLIP = {
  patch_embd: "embeddings.patch_embedding",
  position_embd: "embeddings.position_embedding",
  post_ln: "post_layernorm",
  ...{ ln1: "layer_norm1", ln2: "layer_norm2", ffn_up: "mlp.fc1", ffn_down: "mlp.fc2" },
  ...Object.fromEntries(["q", "k", "v", "out"].map((part) => [`attn_${part}`, `self_attn.${part}_proj`])),
};
const SIZES = { hidden_size: WIDTH, intermediate_size: INNER, num_hidden_layers: LAYERS, num_attention_heads: HEADS };
const HALVES = { image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5] };

/** A convolution's kernel as the matrix of a linear layer, whose input is `[y][x][channel]`. */
function asLinear(tensor) {
  if (tensor.name !== "v.patch_embd.weight") return tensor;
  const area = tensor.shape[0] ** 2;
  const source = (at) => at - (at % (3 * area)) + (at % 3) * area + Math.floor((at % (3 * area)) / 3);
  return { ...tensor, shape: [3 * area, WIDTH], data: tensor.data.map((_, at) => tensor.data[source(at)]) };
}

export const idefics3 = ({ id }) => ({
  tower: "model.vision_model.",
  text: "model.text_model.",
  modules: { ...SIGLIP, "mm.model.fc": "/model.connector.modality_projection.proj" },
  config: {
    ...{ model_type: "idefics3", scale_factor: 4, image_token_id: id("<image>") },
    vision_config: { ...SIZES, patch_size: 8, image_size: 64 },
  },
  processor: {
    ...{ processor_class: "Idefics3Processor", image_seq_len: 4 },
    image_processor: {
      image_processor_type: "Idefics3ImageProcessor",
      ...{ size: { longest_edge: 192 }, max_image_size: { longest_edge: 64 } },
    },
  },
});

export const gemma3 = ({ id }) => ({
  tower: "vision_tower.vision_model.",
  text: "language_model.model.",
  modules: {
    ...SIGLIP,
    "mm.soft_emb_norm": "/multi_modal_projector.mm_soft_emb_norm",
    "mm.input_projection.weight": "/multi_modal_projector.mm_input_projection_weight",
  },
  change: (tensor) => (tensor.name.includes("soft_emb") ? { ...tensor, data: tensor.data.map((x) => x - 1) } : tensor),
  config: {
    ...{ model_type: "gemma3", mm_tokens_per_image: 81, image_token_index: id("<image_soft_token>") },
    vision_config: { ...SIZES, patch_size: 14, image_size: 252, vision_use_head: false },
  },
  processor: {
    ...{ processor_class: "Gemma3Processor", image_seq_length: 81 },
    image_processor: { image_processor_type: "Gemma3ImageProcessor", size: { height: 252, width: 252 } },
  },
  tokenizer: { boi_token: "<start_of_image>", eoi_token: "<end_of_image>", image_token: "<image_soft_token>" },
});

export const lfm2 = ({ id }) => ({
  tower: "model.vision_tower.vision_model.",
  text: "model.language_model.",
  modules: {
    ...SIGLIP,
    "mm.input_norm": "/model.multi_modal_projector.layer_norm",
    "mm.1": "/model.multi_modal_projector.linear_1",
    "mm.2": "/model.multi_modal_projector.linear_2",
  },
  change: asLinear,
  config: {
    ...{ model_type: "lfm2_vl", projector_hidden_size: 4 * WIDTH, image_token_id: id("<image>") },
    vision_config: { ...SIZES, patch_size: 16, num_patches: 400, vision_use_head: false },
  },
  processor: { processor_class: "Lfm2VlProcessor", image_processor: { image_processor_type: "Lfm2VlImageProcessor" } },
  tokenizer: {
    ...{ image_token: "<image>", image_thumbnail: "<|img_thumbnail|>" },
    ...{ image_start_token: "<|image_start|>", image_end_token: "<|image_end|>" },
  },
});

/** GGUF has a matrix for each of the two frames, and a checkpoint one kernel `[channel][frame][y][x]`. */
function joinFrames(tensor, all) {
  if (!tensor.name.startsWith("v.patch_embd.weight")) return tensor;
  if (tensor.name.endsWith(".1")) return [];
  const frames = [tensor, all.find(({ name }) => name === "v.patch_embd.weight.1")];
  const number = (_, at) => frames[Math.floor(at / 256) % 2].data[Math.floor(at / 512) * 256 + (at % 256)];
  return { ...tensor, shape: [16, 16, 2, 3, WIDTH], data: new Float32Array(2 * tensor.data.length).map(number) };
}

export const qwen =
  (modelType, deepstack) =>
  ({ id }) => ({
    tower: "model.visual.",
    layers: "blocks",
    text: "model.language_model.",
    modules: {
      ...{ patch_embd: "patch_embed.proj", position_embd: "pos_embed", ln1: "norm1", ln2: "norm2" },
      ...{ attn_qkv: "attn.qkv", attn_out: "attn.proj", ffn_up: "mlp.linear_fc1", ffn_down: "mlp.linear_fc2" },
      ...{ post_ln: "merger.norm", "mm.0": "merger.linear_fc1", "mm.2": "merger.linear_fc2" },
      ...Object.fromEntries(
        deepstack.flatMap((layer, nth) =>
          ["norm", "fc1", "fc2"].map((name) => [
            `deepstack.${layer}.${name}`,
            `deepstack_merger_list.${nth}.${name.replace("fc", "linear_fc")}`,
          ]),
        ),
      ),
    },
    change: joinFrames,
    config: {
      ...{ model_type: modelType, image_token_id: id("<|image_pad|>"), video_token_id: id("<|video_pad|>") },
      ...{ vision_start_token_id: id("<|vision_start|>"), vision_end_token_id: id("<|vision_end|>") },
      vision_config: {
        ...{ hidden_size: WIDTH, intermediate_size: INNER, depth: LAYERS, num_heads: HEADS, out_hidden_size: 64 },
        ...{ num_position_embeddings: 144, deepstack_visual_indexes: deepstack },
      },
    },
    processor: {
      processor_class: "Qwen3VLProcessor",
      video_processor: { video_processor_type: "Qwen3VLVideoProcessor" },
      image_processor: {
        ...{ image_processor_type: "Qwen2VLImageProcessor", patch_size: 16, ...HALVES },
        size: { shortest_edge: 65536, longest_edge: 16777216 },
      },
    },
  });

const wrapped = (names) =>
  Object.entries(names).flatMap(([ours, theirs]) => [
    [ours, theirs],
    [`${ours}.weight`, `${theirs}.linear.weight`],
  ]);

export const gemma4 =
  ({ isSmall }) =>
  ({ id }) => ({
    tower: "model.vision_tower.",
    text: "model.language_model.",
    modules: {
      patch_embd: "patch_embedder.input_proj",
      "position_embd.weight": "patch_embedder.position_embedding_table",
      ...{ ln1: "input_layernorm", attn_post_norm: "post_attention_layernorm" },
      ...{ ln2: "pre_feedforward_layernorm", ffn_post_norm: "post_feedforward_layernorm" },
      ...{
        attn_q_norm: "self_attn.q_norm",
        attn_k_norm: "self_attn.k_norm",
        std_bias: "std_bias",
        std_scale: "std_scale",
      },
      ...Object.fromEntries([
        ...wrapped({ attn_q: "self_attn.q_proj", attn_k: "self_attn.k_proj", attn_v: "self_attn.v_proj" }),
        ...wrapped({
          attn_out: "self_attn.o_proj",
          ffn_gate: "mlp.gate_proj",
          ffn_up: "mlp.up_proj",
          ffn_down: "mlp.down_proj",
        }),
      ]),
      "mm.input_projection": "/model.embed_vision.embedding_projection",
    },
    change: (tensor) => (/put_m(in|ax)$/.test(tensor.name) ? { ...tensor, shape: [] } : asLinear(tensor)),
    textConfig: { pad_token_id: 0, use_bidirectional_attention: isSmall ? null : "vision" },
    config: {
      ...{ model_type: "gemma4", audio_config: null, image_token_id: id("<|image|>") },
      vision_config: {
        ...{ ...SIZES, num_key_value_heads: HEADS, head_dim: WIDTH / HEADS, position_embedding_size: 256 },
        ...{ use_clipped_linears: isSmall, standardize: !isSmall },
      },
    },
    processor: {
      processor_class: "Gemma4Processor",
      image_processor: { image_processor_type: "Gemma4ImageProcessor" },
      video_processor: { video_processor_type: "Gemma4VideoProcessor" },
      feature_extractor: { feature_extractor_type: "Gemma4AudioFeatureExtractor" },
    },
    tokenizer: {
      ...{ boi_token: "<|image>", eoi_token: "<image|>", image_token: "<|image|>" },
      ...{ boa_token: "<|audio>", eoa_token: "<audio|>", audio_token: "<|audio|>" },
    },
  });
