//! EmbeddingGemma 2, text: Gemma 4 as an encoder, whose layers' own inputs come from no table, and which ends in a projection.

use super::family::Family;
use super::{gemma2, gemma4, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_encoder};

pub const FAMILY: Family = Family::new("gemma-embedding2", forward, &[CONVERTER]).with_pooled_head(pooled_head);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    gemma4::layers(g, gemma4::per_layer_projection)?.rms_norm("output_norm")
}

/// The publisher projects each token. That is linear, so it can wait until they are pooled.
fn pooled_head<'g>(g: &'g Graph<'g>) -> Result<Option<Tensor<'g>>> {
    g.ignore_setting("embedding_length_out");
    g.pooled()?.dense("output").map(Some)
}

const CONVERTER: Converter = Converter {
    model_types: &["embedding_gemma2", "embedding_gemma2_text"],
    defaults: r#"{
        "max_position_embeddings": 262144, "num_key_value_heads": 2, "num_global_key_value_heads": 1, "head_dim": 256,
        "global_head_dim": 512, "sliding_window": 512, "sliding_window_pattern": 6, "hidden_size_per_layer_input": 512,
        "rms_norm_eps": 1e-6, "hidden_activation": "gelu_pytorch_tanh", "rope_theta": 1e6
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[
    ("ple.per_layer_model_projection", "per_layer_model_proj"),
    ("ple.per_layer_projection_norm", "per_layer_proj_norm"),
    ("ple_block.per_layer_input_gate", "inp_gate"),
    ("ple_block.per_layer_projection", "proj"),
    ("ple_block.post_per_layer_input_norm", "post_norm"),
    ("embedding_projection", "output"),
];

const NAMES: TensorNames = TensorNames::tower(&[MODULES, gemma4::MODULES, gemma2::MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    convert_encoder(config, keys)?;
    gemma4::convert_layers(
        config,
        config.require("sliding_window_pattern")?,
        config.get("num_global_key_value_heads")?,
        keys,
    )?;
    // The checkpoint states one side of the window.
    keys.set("attention.sliding_window", config.require::<u32>("sliding_window")?.saturating_mul(2));
    Ok(())
}
