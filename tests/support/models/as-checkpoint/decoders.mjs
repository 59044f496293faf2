// How each decoder's checkpoint differs from Llama's. index.mjs says what the fields mean.

import * as undo from "./rearranging.mjs";

const { eachExpert, fuseGates, normsLessOne, qwen35Data, separateHalves } = undo;

const expertsOf = (get) => ({
  num_local_experts: get("expert_count") ?? 0,
  num_experts_per_tok: get("expert_used_count") ?? 0,
  moe_intermediate_size: get("expert_feed_forward_length"),
});

/** The names of experts that have a tensor each. */
const numbered = (block, [gate, up, down]) => ({
  ffn_gate_inp: `${block}.gate`,
  ffn_gate_exps: `${block}.experts.*.${gate}`,
  ffn_up_exps: `${block}.experts.*.${up}`,
  ffn_down_exps: `${block}.experts.*.${down}`,
});

const granite = {
  config: (get) => ({
    embedding_multiplier: get("embedding_scale"),
    residual_multiplier: get("residual_scale"),
    logits_scaling: get("logit_scale"),
    attention_multiplier: get("attention.scale"),
  }),
  data: undo.graniteData,
};

const graniteMoe = {
  ...granite,
  config: (get) => ({ ...granite.config(get), ...expertsOf(get), moe_intermediate_size: undefined }),
  modules: {
    ffn_gate_inp: "block_sparse_moe.router.layer",
    ffn_gate_up_exps: "block_sparse_moe.input_linear",
    ffn_down_exps: "block_sparse_moe.output_linear",
    ...{ ffn_gate_up: "shared_mlp.input_linear", ffn_gate_up_shexp: "shared_mlp.input_linear" },
    ...{ ffn_down: "shared_mlp.output_linear", ffn_down_shexp: "shared_mlp.output_linear" },
    ...{ ssm_in: "mamba.in_proj", ssm_conv1d: "mamba.conv1d", ssm_norm: "mamba.norm", ssm_out: "mamba.out_proj" },
  },
  parameters: { ssm_a: "mamba.A_log", ssm_d: "mamba.D", "ssm_dt.bias": "mamba.dt_bias" },
  tensors: [
    fuseGates(),
    (tensor) => (/^ssm_(a|d|norm)$/.test(tensor.module) ? { ...tensor, shape: [tensor.data.length] } : tensor),
  ],
};

const lfm2 = {
  config: (get) => ({
    layer_types: get("attention.head_count_kv").map((heads) => (heads > 0 ? "full_attention" : "conv")),
    norm_eps: get("attention.layer_norm_rms_epsilon"),
    conv_L_cache: get("shortconv.l_cache"),
    block_auto_adjust_ff_dim: false,
  }),
  modules: {
    token_embd_norm: "embedding_norm",
    attn_norm: "operator_norm",
    attn_q_norm: "self_attn.q_layernorm",
    attn_k_norm: "self_attn.k_layernorm",
    attn_output: "self_attn.out_proj",
    "shortconv.in_proj": "conv.in_proj",
    "shortconv.conv": "conv.conv",
    "shortconv.out_proj": "conv.out_proj",
    ffn_norm: "ffn_norm",
    ffn_gate: "feed_forward.w1",
    ffn_up: "feed_forward.w3",
    ffn_down: "feed_forward.w2",
  },
};

const POST_NORMS = { ffn_norm: "pre_feedforward_layernorm", post_ffw_norm: "post_feedforward_layernorm" };

export const gemma2 = {
  config: (get) => ({
    sliding_window: get("attention.sliding_window"),
    query_pre_attn_scalar: get("attention.key_length"),
    attn_logit_softcapping: get("attn_logit_softcapping"),
    final_logit_softcapping: get("final_logit_softcapping"),
  }),
  modules: POST_NORMS,
  data: normsLessOne,
};

export const gemma4 = {
  config: (get, tensor) => ({
    model_type: "gemma4_text",
    layer_types: get("attention.sliding_window_pattern").map((slides) => `${slides ? "sliding" : "full"}_attention`),
    sliding_window: get("attention.sliding_window"),
    head_dim: get("attention.key_length_swa"),
    global_head_dim: get("attention.key_length"),
    attention_k_eq_v: !tensor("blk.1.attn_v.weight"),
    num_global_key_value_heads: Math.min(...[get("attention.head_count_kv")].flat()),
    num_kv_shared_layers: get("attention.shared_kv_layers"),
    use_double_wide_mlp: Array.isArray(get("feed_forward_length")),
    hidden_size_per_layer_input: get("embedding_length_per_layer_input"),
    vocab_size_per_layer_input: get("vocab_size"),
    final_logit_softcapping: get("final_logit_softcapping"),
    rope_parameters: {
      full_attention: { rope_type: "proportional", partial_rotary_factor: 0.25, rope_theta: get("rope.freq_base") },
      sliding_attention: { rope_type: "default", rope_theta: get("rope.freq_base_swa") },
    },
  }),
  modules: {
    ...POST_NORMS,
    per_layer_token_embd: "embed_tokens_per_layer",
    per_layer_model_proj: "per_layer_model_projection",
    per_layer_proj_norm: "per_layer_projection_norm",
    inp_gate: "per_layer_input_gate",
    proj: "per_layer_projection",
    post_norm: "post_per_layer_input_norm",
  },
  parameters: { "layer_output_scale.weight": "layer_scalar" },
};

/** The settings that GPT-NeoX's kin have. */
const withLayerNorms = (more) => (get, tensor) => ({
  layer_norm_eps: get("attention.layer_norm_epsilon"),
  partial_rotary_factor:
    ((get("rope.dimension_count") ?? 0) * get("attention.head_count")) / get("embedding_length") || undefined,
  ...more(get, tensor),
});

export const DECODERS = {
  llama: {
    config: (get) => ({ model_type: "mistral", sliding_window: get("attention.sliding_window") ?? null }),
    data: separateHalves,
  },
  mixtral: {
    config: (get) => ({ model_type: "mixtral", ...expertsOf(get) }),
    modules: numbered("block_sparse_moe", ["w1", "w3", "w2"]),
    tensors: [eachExpert],
    data: separateHalves,
  },
  mistral3: {
    config: (get, _, { rope_parameters }) => ({
      model_type: "ministral3",
      head_dim: get("embedding_length") / get("attention.head_count"),
      rope_parameters: {
        ...rope_parameters,
        mscale: 1,
        mscale_all_dim: 1,
        llama_4_scaling_beta: get("attention.temperature_scale"),
      },
    }),
    data: separateHalves,
  },
  ernie4_5: { config: (get) => ({ head_dim: get("embedding_length") / get("attention.head_count") }) },
  "hunyuan-dense": {
    config(get) {
      const [alpha, size] = [10, get("attention.key_length")];
      const rope_theta = get("rope.freq_base") / alpha ** (size / (size - 2));
      return {
        model_type: "hunyuan_v1_dense",
        rope_parameters: { rope_type: "dynamic", alpha, factor: 1, rope_theta },
      };
    },
    modules: { attn_q_norm: "self_attn.query_layernorm", attn_k_norm: "self_attn.key_layernorm" },
  },
  olmo2: { modules: POST_NORMS },
  exaone4: {
    config: () => ({ sliding_window: null, layer_types: ["full_attention", "full_attention"] }),
    modules: POST_NORMS,
  },
  qwen3moe: {
    config: (get) => ({ model_type: "qwen3_moe", ...expertsOf(get), norm_topk_prob: true }),
    modules: numbered("mlp", ["gate_proj", "up_proj", "down_proj"]),
    tensors: [eachExpert],
  },
  olmoe: {
    config: (get) => ({ num_experts: get("expert_count"), num_experts_per_tok: get("expert_used_count") }),
    modules: { ffn_gate_inp: "mlp.gate" },
    parameters: {
      "ffn_gate_up_exps.weight": "mlp.experts.gate_up_proj",
      "ffn_down_exps.weight": "mlp.experts.down_proj",
    },
    tensors: [fuseGates()],
  },
  "gpt-oss": {
    config: (get, _, { rope_parameters }) => ({
      model_type: "gpt_oss",
      ...expertsOf(get),
      sliding_window: get("attention.sliding_window"),
      rope_parameters: { ...rope_parameters, truncate: rope_parameters.factor && false },
    }),
    modules: { ffn_gate_inp: "mlp.router" },
    parameters: {
      "attn_sinks.weight": "self_attn.sinks",
      "ffn_gate_up_exps.weight": "mlp.experts.gate_up_proj",
      "ffn_gate_up_exps.bias": "mlp.experts.gate_up_proj_bias",
      "ffn_down_exps.weight": "mlp.experts.down_proj",
      "ffn_down_exps.bias": "mlp.experts.down_proj_bias",
    },
    tensors: [fuseGates({ interleaved: true }), undo.transposeExperts],
  },
  smollm3: {
    config: (get) => ({ no_rope_layers: get("attention.rope_pattern")?.map(Number) }),
    data: separateHalves,
  },
  granite,
  granitemoe: graniteMoe,
  granitehybrid: {
    ...graniteMoe,
    config: (get) => ({
      ...graniteMoe.config(get),
      model_type: "granitemoehybrid",
      layer_types: get("attention.head_count_kv").map((heads) => (heads > 0 ? "attention" : "mamba")),
      position_embedding_type: "nope",
      shared_intermediate_size: get("expert_shared_feed_forward_length") ?? get("feed_forward_length"),
      mamba_n_heads: get("ssm.time_step_rank"),
      mamba_d_state: get("ssm.state_size"),
      mamba_chunk_size: 32,
    }),
  },
  phi3: {
    config: (get) => ({
      sliding_window: get("attention.sliding_window"),
      original_max_position_embeddings: get("rope.scaling.original_context_length"),
      partial_rotary_factor: (get("rope.dimension_count") * get("attention.head_count")) / get("embedding_length"),
    }),
    modules: { attn_qkv: "self_attn.qkv_proj", ffn_up: "mlp.gate_up_proj" },
  },
  lfm2,
  lfm2moe: {
    config: (get) => ({
      ...lfm2.config(get),
      model_type: "lfm2_moe",
      ...{ ...expertsOf(get), num_local_experts: undefined, num_experts: get("expert_count") },
      num_dense_layers: get("leading_dense_block_count"),
    }),
    modules: { ...lfm2.modules, ...numbered("feed_forward", ["w1", "w3", "w2"]) },
    parameters: { "exp_probs_b.bias": "feed_forward.expert_bias" },
    tensors: [eachExpert],
  },
  lfm3: {
    config: (get) => ({
      ...lfm2.config(get),
      head_dim: get("embedding_length") / get("attention.head_count"),
      layer_types: lfm2
        .config(get)
        .layer_types.map((type, layer) =>
          get("attention.sliding_window_pattern")[layer] ? "sliding_attention" : type,
        ),
      sliding_window: get("attention.sliding_window"),
      rope_parameters: {
        full_attention: { rope_type: "proportional", partial_rotary_factor: 0.5, rope_theta: get("rope.freq_base") },
        sliding_attention: { rope_type: "default", rope_theta: get("rope.freq_base_swa") },
      },
    }),
    modules: {
      ...lfm2.modules,
      ...{ attn_q_norm: "self_attn.q_norm", attn_k_norm: "self_attn.k_norm", attn_output: "self_attn.o_proj" },
      output_norm: "embedding_norm",
      attn_gate: "self_attn.g_proj",
      post_attention_norm: "post_operator_norm",
      post_ffw_norm: "post_ffn_norm",
    },
  },
  qwen35: {
    config: (get) => ({
      model_type: "qwen3_5_text",
      layer_types: get("attention.recurrent_layers")?.map((recurs) => (recurs ? "linear_attention" : "full_attention")),
      full_attention_interval: get("full_attention_interval"),
      rope_parameters: {
        rope_theta: get("rope.freq_base"),
        partial_rotary_factor: get("rope.dimension_count") / get("attention.key_length"),
        mrope_section: get("rope.dimension_sections").slice(0, 3),
      },
      linear_conv_kernel_dim: get("ssm.conv_kernel"),
      linear_key_head_dim: get("ssm.state_size"),
      linear_value_head_dim: get("ssm.state_size"),
      linear_num_key_heads: get("ssm.group_count"),
      linear_num_value_heads: get("ssm.time_step_rank"),
    }),
    modules: {
      attn_qkv: "linear_attn.in_proj_qkv",
      attn_gate: "linear_attn.in_proj_z",
      ssm_alpha: "linear_attn.in_proj_a",
      ssm_beta: "linear_attn.in_proj_b",
      ssm_conv1d: "linear_attn.conv1d",
      ssm_norm: "linear_attn.norm",
      ssm_out: "linear_attn.out_proj",
    },
    parameters: { ssm_a: "linear_attn.A_log", "ssm_dt.bias": "linear_attn.dt_bias" },
    data: qwen35Data,
  },
  gemma: { config: () => ({ hidden_act: "gelu" }), data: normsLessOne },
  gemma2,
  gemma4,
  gptneox: {
    config: withLayerNorms((get) => ({
      model_type: "gpt_neox",
      ...{ rope_parameters: undefined, partial_rotary_factor: undefined, rotary_pct: 0.25, rotary_emb_base: 10000 },
      use_parallel_residual: get("use_parallel_residual"),
    })),
    prefix: "gpt_neox.",
    modules: {
      token_embd: "embed_in",
      output_norm: "final_layer_norm",
      attn_qkv: "attention.query_key_value",
      attn_output: "attention.dense",
      ffn_up: "mlp.dense_h_to_4h",
      ffn_down: "mlp.dense_4h_to_h",
    },
    heads: { output: "embed_out" },
    data: undo.interleaveHeads,
  },
  phi2: {
    config: withLayerNorms(() => ({ model_type: "phi" })),
    modules: { output_norm: "final_layernorm", attn_output: "self_attn.dense", ffn_up: "mlp.fc1", ffn_down: "mlp.fc2" },
  },
  stablelm: {
    config: withLayerNorms((_, tensor) => ({
      use_qkv_bias: true,
      use_parallel_residual: !tensor("blk.0.ffn_norm.weight"),
    })),
  },
  starcoder2: { config: () => ({ norm_epsilon: 1e-5 }), modules: { ffn_up: "mlp.c_fc", ffn_down: "mlp.c_proj" } },
};
