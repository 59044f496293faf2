//! Llama, Mistral, SmolLM 1 and 2: pre-norm blocks of grouped-query attention and a gated feed-forward network.
//!
//! The checkpoints of Qwen and Gemma name most settings and tensors as Llama's do, so their converters build on this
//! one.

use super::family::Family;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, COMMON_SIZES, Config, Converter, ModuleNames, TensorNames, rope};
use weft_formats::keys::ROTATES_HALVES;

pub const FAMILY: Family = Family::new("llama", forward, Some(CONVERTER));

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = AttentionConfig { window: g.sliding_window(0)?, ..g.rotary_attention(Pairing::Adjacent)? };
    g.lm_head(layers(g, |_| Ok(attention))?)
}

/// Goes from tokens to the final hidden state. Families that differ from Llama only in their attention share this.
pub fn layers<'g>(g: &'g Graph<'g>, attention: impl Fn(usize) -> Result<AttentionConfig>) -> Result<Tensor<'g>> {
    let mut x = g.embed()?;
    for layer in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention(layer)?)?)?;
        x.add_in_place(x.rms_norm("ffn_norm")?.gated_feed_forward(Silu)?)?;
    }
    x.rms_norm("output_norm")
}

const CONVERTER: Converter = Converter {
    model_types: &["llama"],
    defaults: r#"{"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    convert,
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

const NAMES: TensorNames =
    TensorNames { wrappers: &["model."], layers: "layers.", modules: &[MODULES], layout: |_| TensorLayout::Plain };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames> {
    keys.metadata.set(ROTATES_HALVES, true);
    config.ignore("max_window_layers");
    // Llama has no sliding window in `transformers`, but its KV cache drops what lies outside one that is stated.
    let trained: u32 = config.require("max_position_embeddings")?;
    if config.get("sliding_window")?.is_some_and(|window: u32| window < trained) {
        config.refuse_any("sliding_window")?;
    }
    convert_layers(config, keys)
}

/// Converts the settings that Qwen's checkpoints have in common with Llama's.
pub fn convert_layers(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames> {
    let activation = config.get("hidden_act")?.unwrap_or_else(|| String::from("silu"));
    let (known, family) = (matches!(activation.as_str(), "silu" | "swish"), keys.architecture);
    ensure!(known, Unsupported, "the activation \"{activation}\" is not supported in a {family} model");
    config.refuse_unless("rope_interleaved", false)?;
    convert_decoder(config, &rope::parameters(config)?, keys)?;
    Ok(&NAMES)
}

/// Converts the settings that most decoders have: the sizes, the heads, the norms and RoPE.
pub fn convert_decoder(config: &Config, rope: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.copy(config, COMMON_SIZES)?;
    let (width, heads): (u32, u32) = (config.require("hidden_size")?, config.require("num_attention_heads")?);
    let head_size = config.get("head_dim")?.unwrap_or(width / heads.max(1));
    keys.set("attention.head_count_kv", config.get("num_key_value_heads")?.unwrap_or(heads));
    keys.set("attention.key_length", head_size);
    keys.set("attention.value_length", head_size);
    keys.set("attention.layer_norm_rms_epsilon", config.require::<f32>("rms_norm_eps")?);
    rope::convert(rope, head_size, keys)
}
