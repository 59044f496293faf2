//! ERNIE 4.5, dense: Llama, whose RoPE pairs neighbours in its checkpoints too.

use super::family::Family;
use super::llama;
use weft_core::error::Result;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter};

pub const FAMILY: Family = Family::new("ernie4_5", llama::forward, &[CONVERTER]);

const CONVERTER: Converter = Converter {
    model_types: &["ernie4_5"],
    defaults: r#"{
        "max_position_embeddings": 131072, "num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1e-5,
        "rope_theta": 5e5, "tie_word_embeddings": true
    }"#,
    convert,
    names: &llama::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.known_code = Some("modeling_ernie4_5.");
    keys.has_biases_if(config, "use_bias", ArchitectureKeys::ATTENTION)?;
    keys.has_biases_if(config, "use_bias", ArchitectureKeys::FEED_FORWARD)?;
    llama::convert_layers(config, keys)
}
