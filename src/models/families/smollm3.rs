//! SmolLM3: Llama, but every fourth layer has no RoPE.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, layer_types};

pub const FAMILY: Family = Family::new("smollm3", forward, &[CONVERTER]).with_reorder(llama::reorder);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (rotary, plain) = (g.rotary_attention(Pairing::Adjacent)?, g.attention()?);
    let rotates = |layer: usize| {
        g.listed_for_layer("attention.rope_pattern").map(|flag| flag.map_or(layer % 4 != 3, |flag| flag != 0))
    };
    g.lm_head(llama::layers(g, |layer| Ok(if rotates(layer)? { rotary } else { plain }))?)
}

const CONVERTER: Converter = Converter {
    model_types: &["smollm3"],
    defaults: r#"{
        "max_position_embeddings": 32768, "num_key_value_heads": 4, "rms_norm_eps": 1e-6, "rope_theta": 2e6,
        "no_rope_layer_interval": 4, "tie_word_embeddings": true
    }"#,
    convert,
    names: &llama::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let (count, interval) =
        (layer_types(config, &["full_attention"], &|_| 0)?.len(), config.require("no_rope_layer_interval")?);
    // Despite its name, this has 1 for a layer with RoPE.
    let listed: Option<Vec<i32>> = config.get("no_rope_layers")?;
    let usual = || Vec::from_iter((1..=count).map(|nth| i32::from(!nth.is_multiple_of(interval))));
    keys.set("attention.rope_pattern", listed.unwrap_or_else(usual));
    llama::convert(config, keys)
}
