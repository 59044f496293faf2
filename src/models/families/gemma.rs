//! Gemma and CodeGemma: Llama with GELU, and with a factor on its embeddings.
//!
//! The checkpoints of Gemma 1 to 3 store the gains of their norms less 1.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Pairing;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, TensorNames, convert_gelu, rope};

pub const FAMILY: Family = Family::new("gemma", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?;
    let mut x = g.embed_scaled(f32::sqrt)?;
    for _ in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.rms_norm("ffn_norm")?.gated_feed_forward(Gelu)?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["gemma"],
    defaults: r#"{
        "max_position_embeddings": 8192, "num_key_value_heads": 16, "head_dim": 256, "rms_norm_eps": 1e-6,
        "rope_theta": 1e4, "hidden_act": "gelu", "tie_word_embeddings": true
    }"#,
    convert,
    names: &NAMES,
};

pub const NAMES: TensorNames = TensorNames {
    layout: |module| if module.ends_with("norm") { TensorLayout::MinusOne } else { TensorLayout::Plain },
    ..TensorNames::tower(&[llama::MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    // Google's files say "gelu", and mean its tanh form. So this only refuses other activations.
    convert_gelu(config, "hidden_act", keys)?;
    rope::convert(&rope::parameters(config)?, convert_blocks(config, keys)?, keys)
}

/// Converts what the layers of every Gemma have. Returns the size of a head.
pub fn convert_blocks(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<u32> {
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    keys.copy_floats(config, &[("rms_norm_eps", "attention.layer_norm_rms_epsilon")])?;
    llama::convert_sizes(config, keys)
}
