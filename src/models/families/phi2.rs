//! Phi-1, 1.5 and 2: GPT-NeoX whose two branches share one norm.

use super::family::Family;
use super::{gptneox, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu};

pub const FAMILY: Family = Family::new("phi2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let gelu = g.gelu(Gelu)?;
    gptneox::layers(g, g.rotary_attention(Pairing::Halves)?, true, &|x| x.feed_forward(gelu))
}

const CONVERTER: Converter = Converter {
    model_types: &["phi"],
    defaults: r#"{
        "max_position_embeddings": 2048, "layer_norm_eps": 1e-5, "hidden_act": "gelu_new", "rope_theta": 1e4,
        "partial_rotary_factor": 0.5
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[
    ("final_layernorm", "output_norm"),
    ("self_attn.dense", "attn_output"),
    ("mlp.fc1", "ffn_up"),
    ("mlp.fc2", "ffn_down"),
];

const NAMES: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.known_code = Some("modeling_phi.");
    keys.has_biases(ArchitectureKeys::ALL);
    keys.has_biases("output");
    keys.has_modules("ffn_norm", false);
    convert_gelu(config, "hidden_act", keys)?;
    gptneox::convert_layers(config, keys)
}
