//! SmolLM3: Llama, but every fourth layer has no RoPE.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;

pub const FAMILY: Family = Family::new("smollm3", forward, None);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (rotary, plain) = (g.rotary_attention(Pairing::Adjacent)?, g.attention()?);
    let rotates = |layer: usize| {
        g.listed_for_layer("attention.rope_pattern").map(|flag| flag.map_or(layer % 4 != 3, |flag| flag != 0))
    };
    g.lm_head(llama::layers(g, |layer| Ok(if rotates(layer)? { rotary } else { plain }))?)
}
