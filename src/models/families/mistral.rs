//! Mistral, Ministral and Mixtral, which are Llama with a sliding window or with experts. GGUF files call them "llama".
//!
//! Ministral 3 has an architecture of its own, for the factor by which its queries grow in long contexts.

use super::family::Family;
use super::llama;
use weft_core::error::Result;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_experts, convert_windowed_layers, rope,
};
use weft_formats::keys::ROTATES_HALVES;

pub const FAMILY: Family = Family::new("mistral3", llama::forward, &[THIRD]).with_reorder(llama::reorder);

pub const CONVERTER: Converter = Converter {
    model_types: &["mistral", "ministral"],
    defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    convert,
    names: &NAMES,
};

pub const MIXTRAL: Converter = Converter {
    model_types: &["mixtral"],
    defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6}"#,
    convert: convert_mixtral,
    names: &MIXTRAL_NAMES,
};

/// "mistral3" also sees. Its language model is a Ministral 3 or a Mistral.
const THIRD: Converter = Converter {
    model_types: &["ministral3", "mistral3"],
    defaults: r#"{"max_position_embeddings": 262144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5}"#,
    convert,
    names: &NAMES,
};

const EXPERTS: ModuleNames = &[
    ("block_sparse_moe.gate", "ffn_gate_inp"),
    ("block_sparse_moe.experts.*.w1", "ffn_gate_exps"),
    ("block_sparse_moe.experts.*.w2", "ffn_down_exps"),
    ("block_sparse_moe.experts.*.w3", "ffn_up_exps"),
];

const NAMES: TensorNames = TensorNames::tower(&[llama::MODULES]);
const MIXTRAL_NAMES: TensorNames = TensorNames::plain(&[llama::MODULES, llama::EXPERTS, EXPERTS]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.metadata.set(ROTATES_HALVES, true);
    config.ignore("projector_hidden_act multimodal_projector_bias");
    let (model_type, rope): (String, _) = (config.require("model_type")?, rope::parameters(config)?);
    let has_usual_window = matches!(model_type.as_str(), "mistral" | "ministral");
    let window: Option<u32> = config.nullable("sliding_window", if has_usual_window { 4096 } else { 0 })?;
    keys.set("attention.sliding_window", window.unwrap_or(0));
    if has_usual_window {
        convert_windowed_layers(config, keys, &|_| true)?;
    } else if model_type == "ministral3" {
        keys.copy_floats(&rope, &[("llama_4_scaling_beta", "attention.temperature_scale")])?;
        keys.copy(&rope, &[("original_max_position_embeddings", "rope.scaling.original_context_length")])?;
    }
    rope::convert(&rope, llama::convert_blocks(config, keys)?, keys)
}

fn convert_mixtral(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    convert(config, keys)?;
    convert_experts(config, true, keys)
}
