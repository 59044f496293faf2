//! Phi-3, 3.5 and 4-mini: Llama with the gate and up projections in one matrix. A sliding window applies to every layer.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, rope};

pub const FAMILY: Family = Family::new("phi3", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // Early GGUF files state no window. Both models with a context of 4,096 tokens have this one.
    let usual_window = if g.required::<u32>("context_length")? == 4096 { 2047 } else { 0 };
    let attention = g.rotary_attention(Pairing::Halves)?.with_window(g.sliding_window(usual_window)?);

    let mut x = g.embed()?;
    for _ in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.rms_norm("ffn_norm")?.fused_feed_forward(Silu)?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["phi3"],
    defaults: r#"{
        "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
        "rope_theta": 1e4, "partial_rotary_factor": 1
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[("self_attn.qkv_proj", "attn_qkv"), ("mlp.gate_up_proj", "ffn_up")];
const NAMES: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.known_code = Some("modeling_phi3.");
    // Phi-4-mini has these, and no code reads them.
    config.ignore("full_attn_mod interpolate_factor");
    keys.set("attention.sliding_window", config.get::<u32>("sliding_window")?.unwrap_or(0));
    rope::convert_partial(&rope::parameters(config)?, llama::convert_blocks(config, keys)?, keys)
}
