//! How one family's checkpoints are converted to GGUF's keys and tensor names, as llama.cpp's converter would do it.
//! Each family has its `Converter` in `src/models/families`. This file has what they share.

use super::config::{ArchitectureKeys, Config};
use super::tensor_names::TensorNames;
use crate::TensorInfo;
use crate::keys::EXACT_GELU;
use serde_json::{Map, Value as Json};
use weft_core::error::{Result, bail};

pub struct Converter {
    /// The values of `model_type` in `config.json` that it reads.
    pub model_types: &'static [&'static str],
    /// What `transformers` takes for settings that `config.json` leaves out, as JSON.
    pub defaults: &'static str,
    /// Writes the settings as GGUF's keys, and says how the tensors are named.
    pub convert: fn(&Config, &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames>,
}

/// Finds the GGUF architecture and the converter for a `model_type`.
pub type FindConverter = fn(model_type: &str) -> Result<(&'static str, &'static Converter)>;

/// Converts or refuses the settings that `transformers` reads in every family.
pub fn convert_common(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_any("quantization_config per_layer_config is_encoder_decoder add_cross_attention")?;
    config.refuse_unless("use_bidirectional_attention", false)?;
    let classes: Map<String, Json> = config.get("auto_map")?.unwrap_or_default();
    let own_code = classes.keys().find(|class| class.starts_with("AutoModel"));
    if let Some(class) = own_code {
        bail!(Unsupported, "config.json names code of its own for {class:.100} in auto_map, which Weft cannot run");
    }
    if keys.architecture == "bert" {
        config.refuse_unless("is_causal", false)?;
    } else if config.get("is_causal")? == Some(false) {
        keys.set("attention.causal", false);
    }
    Ok(())
}

/// Drops each bias that the settings do not provide for. `transformers` ignores it, and Weft's graph would add it.
pub fn drop_stray_biases(config: &Config, architecture: &str, tensors: &mut Vec<TensorInfo>) -> Result<()> {
    let [in_attention, in_mlp] = [config.get("attention_bias")?, config.get("mlp_bias")?].map(|set| set == Some(true));
    tensors.retain(|TensorInfo { name, .. }| {
        match (architecture, name.strip_suffix(".bias").and_then(|path| path.rsplit('.').next())) {
            (_, None) => true,
            _ if name == "output.bias" => false,
            ("bert" | "gpt2", _) | ("qwen2", Some("attn_q" | "attn_k" | "attn_v")) => true,
            (_, Some("attn_q" | "attn_k" | "attn_v" | "attn_output")) => in_attention && architecture != "qwen2",
            (_, Some("ffn_gate" | "ffn_up" | "ffn_down")) => in_mlp && architecture == "llama",
            _ => false,
        }
    });
    Ok(())
}

/// The sizes that most families name alike.
pub const COMMON_SIZES: &[(&str, &str)] = &[
    ("num_hidden_layers", "block_count"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("max_position_embeddings", "context_length"),
    ("num_attention_heads", "attention.head_count"),
];

/// Converts the activation that `setting` names, which must be one of GELU's two forms.
pub fn convert_gelu(config: &Config, setting: &str, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let is_exact = match config.require::<String>(setting)?.as_str() {
        "gelu" | "gelu_python" => true,
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => false,
        other => bail!(Unsupported, "the activation \"{other}\" is not supported in a {} model", keys.architecture),
    };
    keys.metadata.set(EXACT_GELU, is_exact);
    Ok(())
}
