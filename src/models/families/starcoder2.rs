//! StarCoder2: GPT-NeoX with one branch after the other, RoPE on whole heads, and a sliding window.

use super::family::Family;
use super::{gptneox, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu, rope};

pub const FAMILY: Family = Family::new("starcoder2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // GGUF files state no window, and all three models have this one.
    let (attention, gelu) = (g.rotary_attention(Pairing::Halves)?.with_window(g.sliding_window(4096)?), g.gelu(Gelu)?);
    gptneox::layers(g, attention, false, &|x| x.feed_forward(gelu))
}

const CONVERTER: Converter = Converter {
    model_types: &["starcoder2"],
    defaults: r#"{
        "max_position_embeddings": 4096, "num_key_value_heads": 2, "norm_epsilon": 1e-5, "rope_theta": 1e4,
        "partial_rotary_factor": 1, "hidden_act": "gelu_pytorch_tanh", "use_bias": true, "tie_word_embeddings": true
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[("mlp.c_fc", "ffn_up"), ("mlp.c_proj", "ffn_down")];
const NAMES: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("norm_type", "layer_norm")?;
    rope::parameters(config)?.refuse_unless("partial_rotary_factor", 1)?;
    keys.set("attention.sliding_window", config.get::<u32>("sliding_window")?.unwrap_or(0));
    keys.has_biases_if(config, "use_bias", ArchitectureKeys::ALL)?;
    convert_gelu(config, "hidden_act", keys)?;
    gptneox::convert_layers(&config.renamed(&[("norm_epsilon", "layer_norm_eps")]), keys)
}
