// Turns a tiny GGUF model back into the checkpoint that llama.cpp's converter would have made it from. `transformers` answers
// for that, and Weft must give its answers from both.
//
// A layout says how a family's checkpoint differs from Llama's:
//   config      its further settings
//   modules     the names of its modules, and `parameters` those of tensors that belong to none
//   prefix      what comes before all names but those of its `heads`, and `layers` what comes before a layer's number
//   data        undoes the converter's changes to a tensor's numbers, and `tensors` lists functions that undo any others
//   documents   its further JSON files

import { bytesOf, weightFiles } from "../checkpoint.mjs";
import { wordPieceTokenizer } from "../checkpoints/tokenizers.mjs";
import { MODELS } from "../tiny-families.mjs";
import { DECODERS } from "./decoders.mjs";
import { ENCODERS } from "./encoders.mjs";

const LAYOUTS = { ...DECODERS, ...ENCODERS };

const LLAMA = {
  token_embd: "embed_tokens",
  output_norm: "norm",
  attn_norm: "input_layernorm",
  attn_q: "self_attn.q_proj",
  attn_k: "self_attn.k_proj",
  attn_v: "self_attn.v_proj",
  attn_q_norm: "self_attn.q_norm",
  attn_k_norm: "self_attn.k_norm",
  attn_output: "self_attn.o_proj",
  ffn_norm: "post_attention_layernorm",
  post_attention_norm: "post_attention_layernorm",
  ffn_gate: "mlp.gate_proj",
  ffn_up: "mlp.up_proj",
  ffn_down: "mlp.down_proj",
};

function ropeOf(get, tensor) {
  const rope = { rope_type: "default", rope_theta: get("rope.freq_base") ?? 1e4 };
  const original_max_position_embeddings = get("rope.scaling.original_context_length");
  if (get("rope.scaling.type") === "yarn") {
    const [factor, attention_factor] = ["factor", "yarn_attn_factor"].map((key) => get(`rope.scaling.${key}`));
    return { ...rope, rope_type: "yarn", factor, attention_factor, original_max_position_embeddings };
  }
  const [long_factor, short_factor] = ["long", "short"].map((set) => tensor(`rope_factors_${set}.weight`));
  if (!long_factor) return rope;
  return {
    ...rope,
    rope_type: "longrope",
    long_factor,
    short_factor,
    attention_factor: get("rope.scaling.attn_factor"),
  };
}

function restate(tensors, layout, get) {
  const { modules, parameters, heads = { output: "lm_head" }, prefix = "model.", layers = "layers" } = layout;
  const parsed = tensors.map(({ name, shape, data }) => {
    const [, layer, module, kind = ""] = /^(?:blk\.(\d+)\.)?(.+?)(\.weight|\.bias)?$/.exec(name);
    return { layer, module, kind, shape, data: layout.data?.({ module, data, shape }, get) ?? data };
  });
  const changed = (layout.tensors ?? []).reduce((all, change) => all.flatMap(change), parsed);
  return changed.map(({ layer, module, kind, expert, shape, data }) => {
    const path = parameters?.[module + kind] ?? `${modules?.[module] ?? LLAMA[module]}${kind}`.replace("*", expert);
    return {
      module,
      name: module in heads ? heads[module] + kind : `${prefix}${layer ? `${layers}.${layer}.` : ""}${path}`,
      dtype: "F32",
      shape: /conv(1d)?$/.test(module) && kind === ".weight" ? [shape[1], 1, shape[0]] : shape.toReversed(),
      bytes: bytesOf(data),
    };
  });
}

/** A model's config.json and its tensors, or others of the same names, as a checkpoint of this layout has them. */
export function inLayout({ metadata, tensors }, layout, restated = tensors) {
  const architecture = metadata["general.architecture"];
  const stated = { [`${architecture}.vocab_size`]: metadata["tokenizer.ggml.tokens"].length, ...metadata };
  const plain = (value) => value?.float ?? value;
  const get = (key) => plain(stated[`${architecture}.${key}`] ?? stated[`weft.${key}`]);
  const tensor = (wanted) => tensors.filter(({ name }) => name === wanted).map(({ data }) => Array.from(data))[0];

  const stored = restate(
    restated.filter(({ name }) => !name.startsWith("rope_")),
    layout,
    get,
  );
  const settings = {
    model_type: architecture,
    vocab_size: get("vocab_size"),
    hidden_size: get("embedding_length"),
    intermediate_size: [get("feed_forward_length")].flat()[0],
    num_hidden_layers: get("block_count"),
    num_attention_heads: get("attention.head_count"),
    num_key_value_heads: Math.max(...[get("attention.head_count_kv") ?? get("attention.head_count")].flat()),
    head_dim: get("attention.key_length"),
    max_position_embeddings: get("context_length"),
    rms_norm_eps: get("attention.layer_norm_rms_epsilon"),
    rope_parameters: ropeOf(get, tensor),
    tie_word_embeddings: !tensor("output.weight"),
    pad_token_id: null,
  };
  return {
    config: { ...settings, ...layout.config?.(get, tensor, settings) },
    stored,
    documents: layout.documents?.(get),
  };
}

/** Python reads 3 as an integer, which a setting that must be a float refuses. */
export const asJson = (content) => JSON.stringify(content).replace(/("final_logit_softcapping":\d+)(?![.\d])/, "$1.0");

/** GGUF's "llama" and "bert" each stand for several kinds of checkpoint. */
export const layoutOf = (name, { metadata }) =>
  LAYOUTS[/^(mixtral|roberta|distilbert)/.exec(name)?.[0] ?? metadata["general.architecture"]];

/** The files' contents by name, for one of `MODELS`. `changes` go into its config.json. */
export function asCheckpoint(name, changes, model = MODELS[name]()) {
  const { config, stored, documents: own } = inLayout(model, layoutOf(name, model));
  const dense = stored.filter(({ module }) => module.startsWith("dense_"));
  const denseFile = (matrix) => [
    `${matrix.module.slice(-1)}_Dense/model.safetensors`,
    weightFiles([{ ...matrix, name: "linear.weight" }], 1)["model.safetensors"],
  ];
  const documents = { "config.json": { ...config, ...changes }, "tokenizer.json": wordPieceTokenizer(), ...own };
  return {
    ...Object.fromEntries(Object.entries(documents).map(([file, content]) => [file, asJson(content)])),
    ...weightFiles(
      stored.filter((one) => !dense.includes(one)),
      1,
    ),
    ...Object.fromEntries(dense.map(denseFile)),
  };
}
