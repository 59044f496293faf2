//! OLMoE: Llama with experts, and with one norm over the queries of all heads and one over their keys.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, convert_experts};

pub const FAMILY: Family = Family::new("olmoe", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::AllHeads);
    g.lm_head(llama::layers(g, |_| Ok(attention))?)
}

const CONVERTER: Converter = Converter {
    model_types: &["olmoe"],
    defaults: r#"{"max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
    convert,
    names: &llama::NAMES_WITH_EXPERTS,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    convert_experts(config, config.is_on("norm_topk_prob")?, keys)?;
    llama::convert_layers(config, keys)
}
