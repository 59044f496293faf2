//! LFM2, dense or with experts: most layers mix tokens with a short gated convolution, and the others use attention.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Identity;
use weft_core::plan::Pairing;
use weft_formats::Value;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_experts, layer_types, rope,
};

pub const FAMILY: Family = Family::new(
    "lfm2",
    forward,
    &[Converter { model_types: &["lfm2", "lfm2_vl"], defaults: DEFAULTS, convert, names: &NAMES }],
);
pub const WITH_EXPERTS: Family = Family::new(
    "lfm2moe",
    forward,
    &[Converter {
        model_types: &["lfm2_moe"],
        defaults: DEFAULTS,
        convert: convert_with_experts,
        names: &NAMES_WITH_EXPERTS,
    }],
);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_gating_func", &SIGMOID_GATING);
    g.assume("expert_weights_norm", &Value::Bool(true));
    let attention =
        g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead).with_window(g.sliding_window(0)?);

    let mut x = g.embed()?;
    for _ in g.layers()? {
        let normed = x.rms_norm("attn_norm")?;
        x.add_in_place(if g.attends()? { normed.attention(attention)? } else { short_convolution(g, &normed)? })?;
        x.add_in_place(llama::feed_forward(g, &x.rms_norm("ffn_norm")?)?)?;
    }
    // Despite its name, this is the final norm.
    g.lm_head(x.rms_norm("token_embd_norm")?)
}

pub fn short_convolution<'g>(g: &Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    let [before, after, input] = x.linear("shortconv.in_proj")?.split()?;
    let mixed = input.gate(Identity, &before)?.convolve("shortconv.conv", g.required("shortconv.l_cache")?)?;
    mixed.gate(Identity, &after)?.linear("shortconv.out_proj")
}

static SIGMOID_GATING: Value = Value::Int(2);

const DEFAULTS: &str = r#"{
    "max_position_embeddings": 128000, "intermediate_size": 12288, "num_key_value_heads": 8, "norm_eps": 1e-5,
    "rope_theta": 1e6, "conv_L_cache": 3, "tie_word_embeddings": true
}"#;

pub const MODULES: ModuleNames = &[
    ("embedding_norm", "token_embd_norm"),
    ("operator_norm", "attn_norm"),
    ("self_attn.q_layernorm", "attn_q_norm"),
    ("self_attn.k_layernorm", "attn_k_norm"),
    ("self_attn.out_proj", "attn_output"),
    ("conv.in_proj", "shortconv.in_proj"),
    ("conv.conv", "shortconv.conv"),
    ("conv.out_proj", "shortconv.out_proj"),
    ("ffn_norm", "ffn_norm"),
    ("feed_forward.w1", "ffn_gate"),
    ("feed_forward.w2", "ffn_down"),
    ("feed_forward.w3", "ffn_up"),
];

const EXPERTS: ModuleNames = &[
    ("feed_forward.gate", "ffn_gate_inp"),
    ("feed_forward.expert_bias", "exp_probs_b.bias"),
    ("feed_forward.experts.*.w1", "ffn_gate_exps"),
    ("feed_forward.experts.*.w2", "ffn_down_exps"),
    ("feed_forward.experts.*.w3", "ffn_up_exps"),
    ("feed_forward.experts.gate_up_proj", "ffn_gate_up_exps.weight"),
    ("feed_forward.experts.down_proj", "ffn_down_exps.weight"),
];

const NAMES: TensorNames = TensorNames::tower(&[MODULES, llama::MODULES]);
const NAMES_WITH_EXPERTS: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES, EXPERTS]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let attending: Option<Vec<usize>> = config.get("full_attn_idxs")?;
    let usual = |layer| attending.as_ref().is_none_or(|layers| layers.contains(&layer)).into();
    let (head_size, rope) = (convert_layers(config, keys)?, rope::parameters(config)?);
    llama::convert_hybrid(config, &layer_types(config, &["conv", "full_attention"], &usual)?, keys)?;
    // Early checkpoints have these settings under two names.
    config.refuse_unless("theta", rope.require::<f64>("rope_theta")?)?;
    config.refuse_unless("tie_embedding", config.is_on("tie_word_embeddings")?)?;
    config.ignore("block_norm_eps block_ffn_dim_multiplier");
    if keys.is_tower {
        config.refuse_unless("model_type", "lfm2")?;
        config.ignore("downsample_factor projector_bias projector_hidden_act projector_use_layernorm");
    }
    rope::convert(&rope, head_size, keys)
}

fn convert_with_experts(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    convert(config, keys)?;
    convert_experts(config, config.get("norm_topk_prob")? != Some(false), keys)?;
    keys.set("expert_weights_scale", config.get("routed_scaling_factor")?.unwrap_or(1f32));
    keys.has_biases("exp_probs_b");
    keys.has_modules("exp_probs_b", config.get("use_expert_bias")? != Some(false));
    Ok(())
}

/// Converts the sizes, the norms and the convolutions. Returns the size of a head.
pub fn convert_layers(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<u32> {
    keys.copy(config, &[("conv_L_cache", "shortconv.l_cache")])?;
    keys.copy_floats(config, &[("norm_eps", "attention.layer_norm_rms_epsilon")])?;
    keys.has_biases_if(config, "conv_bias", "shortconv.in_proj shortconv.conv shortconv.out_proj")?;
    llama::convert_sizes(config, keys)
}
