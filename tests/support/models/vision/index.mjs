// A seeded model of each family that sees: as a GGUF file with its projector, and as a checkpoint of the same weights.

import { asFiles } from "../../files.mjs";
import { times } from "../../numbers.mjs";
import { DECODERS as LAYOUTS } from "../as-checkpoint/decoders.mjs";
import { asJson, inLayout } from "../as-checkpoint/index.mjs";
import { bytesOf, weightFiles } from "../checkpoint.mjs";
import { weigh } from "../families/parts.mjs";
import { float, writeGguf } from "../gguf.mjs";
import { MODELS } from "../tiny-families.mjs";
import { tinyVocabulary } from "../vocabulary.mjs";
import * as encoders from "./encoders.mjs";
import * as layouts from "./layouts.mjs";

const grid = (size, name) => times(size * size, (at) => name(1 + Math.floor(at / size), 1 + (at % size)));

const QWEN = {
  placeholder: "<|vision_start|><|image_pad|><|vision_end|>",
  markers: ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"],
};
const gemma4 = (text, size) => ({
  ...{ text: MODELS[text], textLayout: LAYOUTS.gemma4, encoder: encoders.gemma4(size), layout: layouts.gemma4(size) },
  ...{
    placeholder: "<|image|>",
    markers: ["<|image|>", "<|image>", "<image|>", "<|video|>", "<|audio|>", "<|audio>", "<audio|>"],
  },
});

const FAMILIES = {
  smolvlm: {
    text: MODELS.llama,
    textLayout: { ...LAYOUTS.llama, config: () => ({ model_type: "llama", pad_token_id: 0 }) },
    ...{ encoder: encoders.idefics3, layout: layouts.idefics3, placeholder: "<image>" },
    markers: [
      ...["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"],
      ...grid(3, (row, column) => `<row_${row}_col_${column}>`),
    ],
  },
  gemma3: {
    text: MODELS["gemma3-plain"],
    textLayout: {
      ...LAYOUTS.gemma2,
      config: (get) => ({ ...LAYOUTS.gemma2.config(get), model_type: "gemma3_text", rope_parameters: undefined }),
    },
    ...{ encoder: encoders.gemma3, layout: layouts.gemma3, placeholder: "<start_of_image>" },
    markers: ["<start_of_image>", "<end_of_image>", "<image_soft_token>"],
  },
  gemma4: gemma4("gemma4", { isSmall: true }),
  "gemma4-large": gemma4("gemma4-keys-as-values", { isSmall: false }),
  lfm2: {
    ...{
      text: MODELS.lfm2,
      textLayout: LAYOUTS.lfm2,
      encoder: encoders.lfm2,
      layout: layouts.lfm2,
      placeholder: "<image>",
    },
    markers: [
      ...["<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>"],
      ...grid(3, (row, column) => `<|img_row_${row}_col_${column}|>`),
    ],
  },
  qwen3vl: {
    // Its sections for rows and columns end early, as a real model's do.
    text: ({ metadata }) =>
      MODELS.qwen3vl({ metadata: { ...metadata, "qwen3vl.rope.dimension_sections": [11, 3, 2, 0] } }),
    textLayout: {
      config: (get) => ({
        model_type: "qwen3_vl_text",
        rope_parameters: {
          rope_theta: get("rope.freq_base"),
          mrope_section: get("rope.dimension_sections").slice(0, 3),
        },
      }),
    },
    ...{ encoder: encoders.qwen([0, 2]), layout: layouts.qwen("qwen3_vl", [0, 2]), ...QWEN },
  },
  qwen35: {
    text: MODELS.qwen35,
    textLayout: LAYOUTS.qwen35,
    encoder: encoders.qwen([]),
    layout: layouts.qwen("qwen3_5", []),
    ...QWEN,
  },
};

export const SEERS = Object.keys(FAMILIES);

const templateOf = (placeholder) =>
  "{% for message in messages %}<|im_start|>{{ message.role }}\n" +
  "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}" +
  `{% if part.type == 'image' %}${placeholder}{% else %}{{ part.text }}{% endif %}` +
  "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

/** The markers take the place of the last fillers. Before them come runs of line breaks, which real vocabularies have too. */
function vocabularyOf({ markers, placeholder }) {
  const vocabulary = tinyVocabulary(301);
  const [tokens, types] = ["tokens", "token_type"].map((key) => vocabulary[`tokenizer.ggml.${key}`]);
  tokens.splice(-markers.length - 2, Infinity, "ĊĊ", "ĊĊĊ", ...markers);
  types.fill(3, -markers.length);
  const merges = [...vocabulary["tokenizer.ggml.merges"], "Ċ Ċ", "ĊĊ Ċ"];
  return { ...vocabulary, "tokenizer.ggml.merges": merges, "tokenizer.chat_template": templateOf(placeholder) };
}

/** A text model with only its first layers. */
export function cutTo({ metadata, tensors }, layers) {
  const kept = tensors.filter(({ name }) => !(/^blk\.(\d+)/.exec(name)?.[1] >= layers));
  const prefix = `${metadata["general.architecture"]}.`;
  const cut = ([key, value]) => [
    key,
    key.startsWith(`${prefix}attention`) && Array.isArray(value) ? value.slice(0, layers) : value,
  ];
  return {
    metadata: { ...Object.fromEntries(Object.entries(metadata).map(cut)), [`${prefix}block_count`]: layers },
    tensors: kept,
  };
}

/** Feeds `writeGguf`. */
export function textModel(name) {
  const { metadata, tensors } = FAMILIES[name].text({ metadata: vocabularyOf(FAMILIES[name]) });
  return { metadata: { ...metadata, [`${metadata["general.architecture"]}.context_length`]: 4096 }, tensors };
}

/** Feeds `writeGguf`. */
export function projector(name) {
  const { type: projectorType, settings, tensors } = FAMILIES[name].encoder;
  const all = {
    ...{ embedding_length: encoders.WIDTH, feed_forward_length: encoders.INNER, block_count: encoders.LAYERS },
    ...{ "attention.head_count": encoders.HEADS, "attention.layer_norm_epsilon": 1e-6, projection_dim: 64 },
    ...{ image_mean: [0.5, 0.5, 0.5], image_std: [0.5, 0.5, 0.5], ...settings },
  };
  [all.image_mean, all.image_std] = [all.image_mean.map(float), all.image_std.map(float)];
  return {
    metadata: {
      ...{ "general.architecture": "clip", "clip.projector_type": projectorType },
      ...{ "clip.has_vision_encoder": true, "clip.use_gelu": true },
      ...Object.fromEntries(Object.entries(all).map(([key, value]) => [`clip.vision.${key}`, value])),
    },
    tensors: tensors.map((tensor) => weigh(tensor, "F32")),
  };
}

/** The two GGUF files' contents by name. */
export const ggufPair = (name) => ({
  [`${name}.gguf`]: writeGguf(textModel(name)),
  [`mmproj-${name}.gguf`]: writeGguf(projector(name)),
});

/** The same, as a source for `loadModel`. */
export const seerFiles = (name) => asFiles(ggufPair(name));

function restate({ name, shape, data }, { tower, layers = "encoder.layers", modules }) {
  const [, layer, module, kind = ""] = /^(?:v\.)?(?:blk\.(\d+)\.)?(.+?)(\.weight|\.bias|\.\w+put_m..)?$/.exec(name);
  const path = modules[module + kind] ?? modules[module] + kind;
  const whole = path.startsWith("/") ? path.slice(1) : `${tower}${layer ? `${layers}.${layer}.` : ""}${path}`;
  return { name: whole, dtype: "F32", shape: shape.toReversed(), bytes: bytesOf(data) };
}

/** The checkpoint's files by name. */
export function seerCheckpoint(name, { shards = 1 } = {}) {
  const [family, text] = [FAMILIES[name], textModel(name)];
  const [tokens, types, merges] = ["tokens", "token_type", "merges"].map(
    (key) => text.metadata[`tokenizer.ggml.${key}`],
  );
  const layout = family.layout({ id: (token) => tokens.indexOf(token) });
  const { config, stored } = inLayout(text, { ...family.textLayout, prefix: layout.text });
  const encoder = projector(name).tensors.flatMap((tensor, _, all) => layout.change?.(tensor, all) ?? tensor);
  const flags = { special: true, single_word: false, lstrip: false, rstrip: false, normalized: false };
  const documents = {
    "config.json": {
      ...layout.config,
      tie_word_embeddings: config.tie_word_embeddings,
      text_config: { ...config, ...layout.textConfig },
    },
    "processor_config.json": layout.processor,
    "generation_config.json": { eos_token_id: 257 },
    "tokenizer.json": {
      added_tokens: tokens.flatMap((content, id) => (types[id] === 3 ? { id, content, ...flags } : [])),
      pre_tokenizer: { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true },
      model: { type: "BPE", vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges },
    },
    "tokenizer_config.json": {
      tokenizer_class: "PreTrainedTokenizerFast",
      eos_token: tokens[257],
      pad_token: tokens[256],
      extra_special_tokens: layout.tokenizer,
    },
  };
  return {
    ...Object.fromEntries(Object.entries(documents).map(([file, content]) => [file, asJson(content)])),
    "chat_template.jinja": text.metadata["tokenizer.chat_template"],
    ...weightFiles([...stored, ...encoder.map((tensor) => restate(tensor, layout))], shards),
  };
}
