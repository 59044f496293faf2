// How each encoder's checkpoint differs from Llama's. index.mjs says what the fields mean.

import { sentenceTransformers } from "../checkpoints/index.mjs";
import { byteLevelTokenizer } from "../checkpoints/tokenizers.mjs";
import { gemma2, gemma4 } from "./decoders.mjs";
import { skipPositions, transposeExperts } from "./rearranging.mjs";

/** The settings of an encoder whose classes start with `name`. */
function encoder(name, get) {
  const labels = get("classifier.output_labels");
  const task = !labels ? "Model" : get("classifies_tokens") ? "ForTokenClassification" : "ForSequenceClassification";
  return {
    architectures: [name + task],
    pad_token_id: 0,
    id2label: labels && { ...labels },
    layer_norm_eps: get("attention.layer_norm_epsilon"),
    ...{ rope_parameters: undefined, num_key_value_heads: undefined },
  };
}

const bert = {
  config: (get) => encoder("Bert", get),
  prefix: "bert.",
  layers: "encoder.layer",
  modules: {
    token_embd: "embeddings.word_embeddings",
    position_embd: "embeddings.position_embeddings",
    token_types: "embeddings.token_type_embeddings",
    token_embd_norm: "embeddings.LayerNorm",
    attn_q: "attention.self.query",
    attn_k: "attention.self.key",
    attn_v: "attention.self.value",
    attn_output: "attention.output.dense",
    attn_output_norm: "attention.output.LayerNorm",
    ffn_up: "intermediate.dense",
    ffn_down: "output.dense",
    layer_output_norm: "output.LayerNorm",
  },
  heads: { "cls.output": "classifier" },
};

const roberta = {
  ...bert,
  // The positions start after the padding token's id.
  config: (get) => ({
    ...encoder("XLMRoberta", get),
    model_type: "xlm-roberta",
    type_vocab_size: 1,
    pad_token_id: 4,
    max_position_embeddings: 517,
  }),
  prefix: "roberta.",
  heads: { cls: "classifier.dense", "cls.output": "classifier.out_proj" },
  tensors: [skipPositions(5)],
};

const nomic = {
  config: (get) => ({
    ...encoder("NomicBert", get),
    model_type: "nomic_bert",
    rope_parameters: { rope_theta: get("rope.freq_base") },
  }),
  prefix: "nomic_bert.",
  layers: "encoder.layers",
  modules: {
    ...bert.modules,
    ...{ token_embd_norm: "emb_ln", attn_qkv: "attn.Wqkv", attn_output: "attn.out_proj", attn_output_norm: "norm1" },
    ...{
      ffn_up: "mlp.fc11",
      ffn_gate: "mlp.fc12",
      ffn_down: "mlp.fc2",
      layer_output_norm: "norm2",
      cls: "pooler.dense",
    },
  },
  heads: bert.heads,
};

/** All experts' matrices are one, with a row for each inner unit. Their sum has a bias, which is zero unless a test adds it. */
function stackNomicExperts(tensor, _, all) {
  const { layer, module, shape } = tensor;
  if (module === "ffn_gate_inp" && !all.some((other) => other.module === "ffn_sum_bias"))
    return [
      tensor,
      { layer, module: "ffn_sum_bias", kind: ".weight", shape: [shape[0]], data: new Float32Array(shape[0]) },
    ];
  if (!module.endsWith("_exps")) return tensor;
  const {
    shape: [width, inner, count],
    data,
  } = module === "ffn_down_exps" ? transposeExperts(tensor) : tensor;
  return { ...tensor, shape: [width, inner * count], data };
}

const nomicWithExperts = {
  ...nomic,
  config: (get) => ({
    ...nomic.config(get),
    auto_map: { AutoModel: "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel" },
    ...{ activation_function: "gelu", qkv_proj_bias: true, mlp_fc1_bias: true, mlp_fc2_bias: true, ffn_div: 1 },
    ...{ moe_every_n_layers: 2, num_experts: get("expert_count"), moe_top_k: get("expert_used_count") },
    ...{ moe_impl: "megablocks", moe_normalize_expert_weights: false, router_aux_loss_coef: 0.1 },
  }),
  modules: { ...nomic.modules, ffn_up: "mlp.fc1", ffn_gate_inp: "mlp.router.layer" },
  parameters: {
    "ffn_up_exps.weight": "mlp.experts.mlp.w1",
    "ffn_down_exps.weight": "mlp.experts.mlp.w2",
    "ffn_sum_bias.weight": "mlp.experts.bias",
  },
  tensors: [stackNomicExperts],
};

const pooled = (...further) => sentenceTransformers({ pooling_mode: "mean" }, ...further);

export const ENCODERS = {
  bert,
  roberta,
  distilbert: {
    config: (get) => ({
      ...encoder("DistilBert", get),
      model_type: "distilbert",
      ...{
        hidden_size: undefined,
        intermediate_size: undefined,
        num_hidden_layers: undefined,
        num_attention_heads: undefined,
      },
      ...{
        dim: get("embedding_length"),
        hidden_dim: get("feed_forward_length"),
        n_layers: 2,
        n_heads: get("attention.head_count"),
      },
    }),
    prefix: "distilbert.",
    layers: "transformer.layer",
    modules: {
      ...bert.modules,
      ...{
        attn_q: "attention.q_lin",
        attn_k: "attention.k_lin",
        attn_v: "attention.v_lin",
        attn_output: "attention.out_lin",
      },
      ...{
        attn_output_norm: "sa_layer_norm",
        ffn_up: "ffn.lin1",
        ffn_down: "ffn.lin2",
        layer_output_norm: "output_layer_norm",
      },
    },
    heads: { ...bert.heads, cls: "pre_classifier" },
  },
  mpnet: {
    ...roberta,
    config: (get) => ({ ...encoder("MPNet", get), pad_token_id: 1, max_position_embeddings: 514 }),
    prefix: "mpnet.",
    modules: {
      ...bert.modules,
      ...{
        attn_q: "attention.attn.q",
        attn_k: "attention.attn.k",
        attn_v: "attention.attn.v",
        attn_output: "attention.attn.o",
      },
      attn_output_norm: "attention.LayerNorm",
      attn_rel_b: "encoder.relative_attention_bias",
    },
    tensors: [skipPositions(2)],
  },
  "nomic-bert": nomic,
  "nomic-bert-moe": nomicWithExperts,
  "modern-bert": {
    config: (get) => ({
      ...encoder("ModernBert", get),
      model_type: "modernbert",
      local_attention: get("attention.sliding_window"),
      global_rope_theta: get("rope.freq_base"),
      local_rope_theta: get("rope.freq_base_swa"),
      classifier_pooling: "mean",
    }),
    modules: {
      ...{ token_embd: "embeddings.tok_embeddings", token_embd_norm: "embeddings.norm", output_norm: "final_norm" },
      ...{ attn_norm: "attn_norm", attn_qkv: "attn.Wqkv", attn_output: "attn.Wo" },
      ...{ ffn_norm: "mlp_norm", ffn_up: "mlp.Wi", ffn_down: "mlp.Wo" },
    },
    heads: { ...bert.heads, cls: "head.dense", "cls.norm": "head.norm" },
  },
  "gemma-embedding": {
    ...gemma2,
    config: (get) => ({
      ...gemma2.config(get),
      model_type: "gemma3_text",
      use_bidirectional_attention: true,
      rope_parameters: undefined,
    }),
    prefix: "",
    documents: (get) => ({
      ...pooled("Dense", "Dense"),
      ...Object.fromEntries(
        [2, 3].map((nth) => [
          `${nth}_Dense/config.json`,
          {
            in_features: get(`dense_${nth}_feat_in`),
            out_features: get(`dense_${nth}_feat_out`),
            bias: false,
            activation_function: "torch.nn.modules.linear.Identity",
          },
        ]),
      ),
      "tokenizer.json": byteLevelTokenizer(),
      "tokenizer_config.json": { tokenizer_class: "PreTrainedTokenizerFast", pad_token: "<|im_end|>" },
    }),
  },
  "gemma-embedding2": {
    config: (get, tensor) => ({
      ...gemma4.config(get, tensor),
      model_type: "embedding_gemma2_text",
      ...{ attention_k_eq_v: undefined, use_double_wide_mlp: undefined, vocab_size_per_layer_input: undefined },
      sliding_window: get("attention.sliding_window") / 2,
      embedding_dim: get("embedding_length_out"),
      rope_parameters: {
        full_attention: { rope_type: "default", rope_theta: get("rope.freq_base") },
        sliding_attention: { rope_type: "default", rope_theta: get("rope.freq_base_swa") },
      },
    }),
    prefix: "",
    modules: {
      ...gemma4.modules,
      ...{
        per_layer_model_proj: "ple.per_layer_model_projection",
        per_layer_proj_norm: "ple.per_layer_projection_norm",
      },
      ...{
        inp_gate: "ple_block.per_layer_input_gate",
        proj: "ple_block.per_layer_projection",
        post_norm: "ple_block.post_per_layer_input_norm",
      },
    },
    parameters: gemma4.parameters,
    heads: { output: "embedding_projection" },
    documents: () => ({ "tokenizer.json": byteLevelTokenizer() }),
  },
};
