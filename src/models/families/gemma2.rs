//! Gemma 2: a norm before and after each branch, a window in every other layer, and soft caps on scores and logits.

use super::family::Family;
use super::{gemma, llama};
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Pairing;
use weft_formats::Value;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu, convert_windowed_layers, rope,
};

pub const FAMILY: Family = Family::new("gemma2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("attn_logit_softcapping", &Value::Float(50.0));
    g.assume("final_logit_softcapping", &Value::Float(30.0));
    let mut global = scaled_by_depth(g, g.rotary_attention(Pairing::Halves)?, 46)?;
    global.scores.cap = g.nonzero_setting("attn_logit_softcapping")?;
    layers(g, [global, global.with_window(g.sliding_window(4096)?)], 2)
}

/// GGUF files do not say that the 27B models scale their scores differently. They are known by their number of layers.
pub fn scaled_by_depth(g: &Graph<'_>, mut attention: AttentionConfig, layers: usize) -> Result<AttentionConfig> {
    if g.layer_count()? == layers && g.nonzero_setting("attention.scale")?.is_none() {
        attention.scores.scale = (g.query_heads()? as f32 / g.required::<u32>("embedding_length")? as f32).sqrt();
    }
    Ok(attention)
}

/// Goes from tokens to logits. Unless the file says otherwise, one of each `period` layers is global.
pub fn layers<'g>(g: &'g Graph<'g>, [global, windowed]: [AttentionConfig; 2], period: usize) -> Result<Tensor<'g>> {
    let mut x = g.embed_scaled(f32::sqrt)?;
    for _ in g.layers()? {
        let attention = if g.is_windowed(period)? { windowed } else { global };
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?.rms_norm("post_attention_norm")?)?;
        x.add_in_place(feed_forward(g, &x)?)?;
    }
    norm_and_lm_head(g, x)
}

pub fn feed_forward<'g>(g: &Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    x.rms_norm("ffn_norm")?.gated_feed_forward(g.gelu(Gelu)?)?.rms_norm("post_ffw_norm")
}

pub fn norm_and_lm_head<'g>(g: &'g Graph<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    g.lm_head_scaled(x.rms_norm("output_norm")?, 1.0, g.nonzero_setting("final_logit_softcapping")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["gemma2"],
    defaults: r#"{
        "max_position_embeddings": 8192, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "sliding_window": 4096, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "hidden_activation": "gelu_pytorch_tanh",
        "tie_word_embeddings": true
    }"#,
    convert,
    names: &NAMES,
};

pub const MODULES: ModuleNames = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
];

pub const NAMES: TensorNames = TensorNames { modules: &[MODULES, llama::MODULES], ..gemma::NAMES };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    for (cap, usual) in [("attn_logit_softcapping", 50f32), ("final_logit_softcapping", 30.0)] {
        keys.set(cap, config.nullable(cap, usual)?.unwrap_or(0.0));
    }
    config.ignore("sliding_window_size");
    convert_windowed_layers(config, keys, &|layer| layer % 2 == 0)?;
    keys.set("attention.scale", config.require::<f32>("query_pre_attn_scalar")?.sqrt().recip());
    rope::convert(&rope::parameters(config)?, convert_blocks(config, keys)?, keys)
}

/// Converts what the layers of Gemma 2 to 4 have. Returns the size of a head.
pub fn convert_blocks(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<u32> {
    convert_gelu(config, "hidden_activation", keys)?;
    keys.copy(config, &[("sliding_window", "attention.sliding_window")])?;
    gemma::convert_blocks(config, keys)
}
