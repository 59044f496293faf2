//! Qwen 2 and 2.5: Llama, but RoPE pairs the two halves of a head. The graph finds the biases of its queries, keys and
//! values by itself.
//!
//! A checkpoint is named as Llama's is. One that turns its sliding window on is refused.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter};

pub const FAMILY: Family = Family::new("qwen2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?;
    g.lm_head(llama::layers(g, |_| Ok(attention))?)
}

const CONVERTER: Converter = Converter {
    model_types: &["qwen2"],
    defaults: r#"{"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    convert,
    names: &llama::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.has_biases("attn_q attn_k attn_v");
    refuse_window(config)?;
    llama::convert_layers(config, keys)
}

pub fn refuse_window(config: &Config) -> Result<()> {
    // The window applies only from this layer on.
    let first_windowed: u32 = config.get("max_window_layers")?.unwrap_or(28);
    let listed = config.get::<Vec<String>>("layer_types")?;
    let windowed = listed.map(|types| types.iter().any(|kind| kind != "full_attention"));
    if windowed.unwrap_or(first_windowed < config.require("num_hidden_layers")?) {
        config.refuse_unless("use_sliding_window", false)?;
    }
    config.ignore("use_sliding_window sliding_window");
    Ok(())
}
