//! Llama, SmolLM 1 and 2, and MiniCPM5: pre-norm blocks of grouped-query attention and a gated feed-forward network.
//!
//! Most decoders' checkpoints name their settings and tensors as Llama's do, so their converters build on this one.

use super::family::{Family, Transposition};
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::Silu;
use weft_core::plan::{Pairing, Plan};
use weft_formats::Value;
use weft_formats::checkpoint::{ArchitectureKeys, COMMON_SIZES, Config, Converter, ModuleNames, TensorNames, rope};
use weft_formats::keys::ROTATES_HALVES;

pub const FAMILY: Family = Family::new("llama", forward, &[CONVERTER, SMOLVLM]).with_reorder(reorder);

pub fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_weights_norm", &Value::Bool(true));
    let global = g.rotary_attention(Pairing::Adjacent)?;
    let windowed = global.with_window(g.sliding_window(0)?);
    g.lm_head(layers(g, |_| Ok(if g.is_windowed(0)? { windowed } else { global }))?)
}

/// Goes from tokens to the final hidden state. Families that differ from Llama only in their attention share this.
pub fn layers<'g>(g: &'g Graph<'g>, attention: impl Fn(usize) -> Result<AttentionConfig>) -> Result<Tensor<'g>> {
    let mut x = g.embed()?;
    for layer in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention(layer)?)?)?;
        x.add_in_place(feed_forward(g, &x.rms_norm("ffn_norm")?)?)?;
    }
    x.rms_norm("output_norm")
}

pub fn feed_forward<'g>(g: &Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    if g.has_experts() { x.gated_experts(Silu) } else { x.gated_feed_forward(Silu) }
}

/// GGUF puts the two dimensions that RoPE rotates together side by side.
pub fn reorder(module: &str, plan: &Plan) -> Option<Transposition> {
    let layer = plan.kv_layers.first().filter(|_| matches!(module, "attn_q" | "attn_k"))?;
    Some(Transposition::of_rows(2, layer.head_size / 2, 1))
}

const CONVERTER: Converter = Converter {
    model_types: &["llama"],
    defaults: r#"{"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    convert,
    names: &NAMES,
};

const SMOLVLM: Converter = Converter {
    model_types: &["idefics3", "smolvlm"],
    convert: convert_smolvlm,
    names: &TensorNames { wrappers: &["model.", "text_model."], ..NAMES },
    ..CONVERTER
};

pub const MODULES: ModuleNames = &[
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Experts are saved one by one, or all in one tensor.
pub const EXPERTS: ModuleNames = &[
    ("mlp.gate", "ffn_gate_inp"),
    ("mlp.experts.*.gate_proj", "ffn_gate_exps"),
    ("mlp.experts.*.up_proj", "ffn_up_exps"),
    ("mlp.experts.*.down_proj", "ffn_down_exps"),
    ("mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"),
    ("mlp.experts.down_proj", "ffn_down_exps.weight"),
];

pub const NAMES: TensorNames = TensorNames::plain(&[MODULES]);
pub const NAMES_WITH_EXPERTS: TensorNames = TensorNames::plain(&[MODULES, EXPERTS]);

pub fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.metadata.set(ROTATES_HALVES, true);
    config.ignore("max_window_layers");
    // Llama has no sliding window in `transformers`, but its KV cache drops what lies outside one that is stated.
    let trained: u32 = config.require("max_position_embeddings")?;
    if config.get("sliding_window")?.is_some_and(|window: u32| window < trained) {
        config.refuse_any("sliding_window")?;
    }
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    keys.has_biases_if(config, "mlp_bias", ArchitectureKeys::FEED_FORWARD)?;
    convert_layers(config, keys)
}

fn convert_smolvlm(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("model_type", "llama")?;
    config.ignore("scale_factor pixel_shuffle_factor");
    convert(config, keys)
}

/// Converts the settings of layers that are like Llama's, but for their biases and windows.
pub fn convert_layers(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let head_size = convert_blocks(config, keys)?;
    rope::convert(&rope::parameters(config)?, head_size, keys)
}

/// Like [`convert_layers`], without RoPE. Returns the size of a head.
pub fn convert_blocks(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<u32> {
    require_silu(config, keys)?;
    config.refuse_unless("rope_interleaved", false)?;
    keys.copy_floats(config, &[("rms_norm_eps", "attention.layer_norm_rms_epsilon")])?;
    convert_sizes(config, keys)
}

pub fn require_silu(config: &Config, keys: &ArchitectureKeys<'_>) -> Result<()> {
    let activation = config.get("hidden_act")?.unwrap_or_else(|| String::from("silu"));
    let (known, family) = (matches!(activation.as_str(), "silu" | "swish"), keys.architecture);
    ensure!(known, Unsupported, "the activation \"{activation}\" is not supported in a {family} model");
    Ok(())
}

/// Converts the sizes that every decoder has, and returns that of a head.
pub fn convert_sizes(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<u32> {
    keys.copy(config, COMMON_SIZES)?;
    let (width, heads): (u32, u32) = (config.require("hidden_size")?, config.require("num_attention_heads")?);
    let head_size = config.get("head_dim")?.unwrap_or(width / heads.max(1));
    keys.set("attention.head_count_kv", config.get("num_key_value_heads")?.unwrap_or(heads));
    keys.set("attention.key_length", head_size);
    keys.set("attention.value_length", head_size);
    Ok(head_size)
}

/// Marks the layers that do not attend, in a hybrid model. Like GGUF, it gives them no key heads.
pub fn convert_hybrid(config: &Config, attends: &[usize], keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let heads: i32 = config.get("num_key_value_heads")?.unwrap_or(config.require("num_attention_heads")?);
    keys.set("attention.head_count_kv", Vec::from_iter(attends.iter().map(|&kind| if kind > 0 { heads } else { 0 })));
    Ok(())
}
