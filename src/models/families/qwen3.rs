//! Qwen 3: Qwen 2 with a norm on each head's query and key, dense or with experts. Its rerankers end in a classifier.

use super::family::Family;
use super::{llama, qwen2};
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Pairing;
use weft_formats::Value;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, convert_experts};

pub const FAMILY: Family = Family::new("qwen3", forward, &[CONVERTER]);
pub const WITH_EXPERTS: Family = Family::new("qwen3moe", forward, &[EXPERTS_CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_weights_norm", &Value::Bool(true));
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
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
    convert,
    names: &llama::NAMES,
};

const EXPERTS_CONVERTER: Converter = Converter {
    model_types: &["qwen3_moe"],
    defaults: r#"{"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "num_key_value_heads": 4}"#,
    convert: convert_with_experts,
    names: &llama::NAMES_WITH_EXPERTS,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    qwen2::refuse_window(config)?;
    llama::convert_layers(config, keys)
}

fn convert_with_experts(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("use_sliding_window", false)?;
    // The tensors show which layers have experts.
    config.ignore("decoder_sparse_step");
    convert_experts(config, config.is_on("norm_topk_prob")?, keys)?;
    convert(config, keys)
}
