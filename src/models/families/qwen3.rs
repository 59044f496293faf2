//! Qwen 3: Qwen 2 with a norm on each head's query and key. Its rerankers end in a classifier.
//!
//! A checkpoint is converted as Qwen 2's is.

use super::family::Family;
use super::{llama, qwen2};
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Pairing;
use weft_formats::checkpoint::Converter;

pub const FAMILY: Family = Family::new("qwen3", forward, Some(CONVERTER));

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = AttentionConfig { qk_norm: true, ..g.rotary_attention(Pairing::Halves)? };
    let hidden = llama::layers(g, |_| Ok(attention))?;
    if !g.is_classifier() {
        return g.lm_head(hidden);
    }
    ensure!(!g.is_bidirectional(), Unsupported, "a Qwen 3 reranker whose attention.causal is false is not supported");
    g.ignore("output");
    g.classify(&hidden)?;
    Ok(hidden)
}

const CONVERTER: Converter = Converter {
    model_types: &["qwen3"],
    defaults: r#"{"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "head_dim": 128}"#,
    convert: qwen2::convert,
};
