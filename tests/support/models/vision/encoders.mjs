// The image encoders of the tiny models that see, as llama.cpp's converter lays them out.

import { bias, biased, blocks, floats, matrix, norm } from "../families/parts.mjs";

export const [WIDTH, HEADS, LAYERS] = [32, 2, 3];
/** Like SigLIP's, it is no multiple of any block. */
export const INNER = 88;
/** The width of the text models. */
const OUT = 64;

const layerNorm = (name, length = WIDTH) => [norm(name, length), bias(name, length)];
const table = (...shape) => floats("v.position_embd.weight", [WIDTH, ...shape], (random) => 0.7 * random.normal());
const kernel = (name, size) => floats(name, [size, size, 3, WIDTH], (random) => random.normal() / size);
const patches = (size) => [kernel("v.patch_embd.weight", size), bias("v.patch_embd", WIDTH)];
const separate = ["attn_q", "attn_k", "attn_v"].map((name) => matrix(name, WIDTH, WIDTH, 1.3));

const layers = (attention) => [
  ...blocks(
    LAYERS,
    () => [
      ...layerNorm("ln1"),
      ...layerNorm("ln2"),
      ...biased(
        ...attention,
        matrix("attn_out", WIDTH, WIDTH),
        matrix("ffn_up", WIDTH, INNER),
        matrix("ffn_down", INNER, WIDTH),
      ),
    ],
    "v.blk",
  ),
  ...layerNorm("v.post_ln"),
];

const twoMatrices = (first, second, width) => biased(matrix(first, width, width), matrix(second, width, OUT, 1.5));

export const idefics3 = {
  type: "idefics3",
  settings: { patch_size: 8, image_size: 64, preproc_image_size: 192, "projector.scale_factor": 4 },
  tensors: [...patches(8), table(64), ...layers(separate), matrix("mm.model.fc", 16 * WIDTH, OUT)],
};

/** Its patches have 588 numbers, which is no multiple of 8. */
export const gemma3 = {
  type: "gemma3",
  settings: { patch_size: 14, image_size: 252, "projector.scale_factor": 2 },
  tensors: [
    ...[...patches(14), table(18 * 18), ...layers(separate)],
    norm("mm.soft_emb_norm", WIDTH),
    matrix("mm.input_projection", OUT, WIDTH, 2),
  ],
};

export const lfm2 = {
  type: "lfm2",
  settings: { patch_size: 16, image_size: 320, "projector.scale_factor": 2 },
  tensors: [
    ...[...patches(16), table(20 * 20), ...layers(separate)],
    ...layerNorm("mm.input_norm", 4 * WIDTH),
    ...twoMatrices("mm.1", "mm.2", 4 * WIDTH),
  ],
};

export const qwen = (deepstack) => ({
  type: "qwen3vl_merger",
  settings: {
    ...{ patch_size: 16, image_size: 192, spatial_merge_size: 2 },
    is_deepstack_layers: Array.from({ length: LAYERS }, (_, layer) => deepstack.includes(layer)),
  },
  tensors: [
    ...[...patches(16), kernel("v.patch_embd.weight.1", 16), table(12 * 12)],
    ...layers([matrix("attn_qkv", WIDTH, 3 * WIDTH, 1.3)]),
    ...twoMatrices("mm.0", "mm.2", 4 * WIDTH),
    ...deepstack.flatMap((layer) => [
      ...layerNorm(`v.deepstack.${layer}.norm`, 4 * WIDTH),
      ...twoMatrices(`v.deepstack.${layer}.fc1`, `v.deepstack.${layer}.fc2`, 4 * WIDTH),
    ]),
  ],
});

/** Bounds that cut a good part of the numbers. One is infinite, as a checkpoint's may be. */
const bounds = ({ name }) =>
  Object.entries({
    input_min: -1.6,
    input_max: 1.9,
    output_min: name.startsWith("ffn_up") ? -Infinity : -2,
    output_max: 1.7,
  }).map(([end, bound]) => floats(name.replace("weight", end), [1], (random) => bound * (1 + 0.3 * random.float())));

/** The small models clamp around their matrices, and the large ones standardise their result. */
export function gemma4({ isSmall }) {
  const matrices = [
    ...[...separate, matrix("attn_out", WIDTH, WIDTH)],
    ...[matrix("ffn_gate", WIDTH, INNER), matrix("ffn_up", WIDTH, INNER), matrix("ffn_down", INNER, WIDTH)],
  ];
  const layer = () => [
    ...["ln1", "ln2", "attn_post_norm", "ffn_post_norm"].map((name) => norm(name, WIDTH)),
    ...["attn_q_norm", "attn_k_norm"].map((name) => norm(name, WIDTH / HEADS, 0.7)),
    ...matrices,
    ...(isSmall ? matrices.flatMap(bounds) : []),
  ];
  const standardising = [
    floats("v.std_bias", [WIDTH], (random) => 3 * random.normal()),
    floats("v.std_scale", [WIDTH], (random) => 0.2 + 0.1 * random.float()),
  ];
  return {
    type: "gemma4v",
    settings: { patch_size: 16, image_size: 224, image_mean: [0, 0, 0], image_std: [1, 1, 1] },
    tensors: [
      ...[kernel("v.patch_embd.weight", 16), table(256, 2), ...blocks(LAYERS, layer, "v.blk")],
      ...(isSmall ? [] : standardising),
      matrix("mm.input_projection", WIDTH, OUT, 1.5),
    ],
  };
}
