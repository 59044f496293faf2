//! StableLM and StableLM 2: GPT-NeoX with Llama's feed-forward network.

use super::family::Family;
use super::{gptneox, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter};

pub const FAMILY: Family = Family::new("stablelm", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // llama.cpp's converter has written true here for models that are not parallel. Those that are have one norm.
    g.ignore_setting("use_parallel_residual");
    gptneox::layers(g, g.rotary_attention(Pairing::Halves)?, !g.layers_have("ffn_norm")?, &|x| {
        x.gated_feed_forward(Silu)
    })
}

const CONVERTER: Converter = Converter {
    model_types: &["stablelm"],
    defaults: r#"{
        "max_position_embeddings": 4096, "num_key_value_heads": 32, "layer_norm_eps": 1e-5, "rope_theta": 1e4,
        "partial_rotary_factor": 0.25
    }"#,
    convert,
    names: &llama::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.known_code = Some("modeling_stablelm.");
    llama::require_silu(config, keys)?;
    keys.has_biases_if(config, "use_qkv_bias", "attn_q attn_k attn_v")?;
    keys.has_modules("ffn_norm", !config.is_on("use_parallel_residual")?);
    gptneox::convert_layers(config, keys)
}
