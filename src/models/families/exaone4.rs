//! EXAONE 4: OLMo 2 with a norm on each head's query and key. The large model, which has windows, is refused.

use super::family::Family;
use super::{llama, olmo2};
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter};

pub const FAMILY: Family = Family::new("exaone4", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    olmo2::layers(g, g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead))
}

const CONVERTER: Converter = Converter {
    model_types: &["exaone4"],
    defaults: r#"{"max_position_embeddings": 2048, "num_key_value_heads": 32, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
    convert,
    names: &olmo2::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let has_window = config.nullable("sliding_window", 4096)?.is_some();
    ensure!(!has_window, Unsupported, "an EXAONE 4 whose sliding_window is not null is not supported");
    config.ignore("sliding_window_pattern");
    llama::convert_layers(config, keys)
}
