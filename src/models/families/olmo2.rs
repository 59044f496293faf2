//! OLMo 2: Llama with a norm after each branch and none before, and with OLMoE's norms on queries and keys.

use super::family::Family;
use super::llama;
use crate::models::graph::{AttentionConfig, Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const FAMILY: Family = Family::new("olmo2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    layers(g, g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::AllHeads))
}

pub fn layers<'g>(g: &'g Graph<'g>, attention: AttentionConfig) -> Result<Tensor<'g>> {
    let mut x = g.embed()?;
    for _ in g.layers()? {
        x.add_in_place(x.attention(attention)?.rms_norm("post_attention_norm")?)?;
        x.add_in_place(x.gated_feed_forward(Silu)?.rms_norm("post_ffw_norm")?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["olmo2"],
    defaults: r#"{"max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames =
    &[("post_attention_layernorm", "post_attention_norm"), ("post_feedforward_layernorm", "post_ffw_norm")];

pub const NAMES: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    llama::convert_layers(config, keys)
}
