//! For each `model_type`, how its settings and tensors are restated.

mod bert;
mod gemma3;
mod gpt2;
mod llama;

use super::config::{Config, Keys};
use super::names::Names;
use crate::error::{Result, bail};
use crate::format::EXACT_GELU;

pub struct Family {
    pub architecture: &'static str,
    /// The defaults of `transformers`, as JSON.
    pub defaults: &'static str,
    /// Writes the settings as GGUF's keys, and says how the tensors are named.
    pub restate: fn(&Config, &mut Keys<'_>) -> Result<&'static Names>,
}

pub fn find(model_type: &str) -> Result<&'static Family> {
    Ok(match model_type {
        "llama" => &llama::LLAMA,
        "qwen2" => &llama::QWEN2,
        "qwen3" => &llama::QWEN3,
        "gemma3" | "gemma3_text" => &gemma3::GEMMA3,
        "gpt2" => &gpt2::GPT2,
        "bert" => &bert::BERT,
        _ => bail!(
            Unsupported,
            "the architecture \"{model_type}\" is not supported in a checkpoint; Weft reads llama, qwen2, qwen3, \
             gemma3, gpt2 and bert, and further families from GGUF files"
        ),
    })
}

/// The sizes that most families name alike.
const SIZES: &[(&str, &str)] = &[
    ("num_hidden_layers", "block_count"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("max_position_embeddings", "context_length"),
    ("num_attention_heads", "attention.head_count"),
];

/// `setting` names the activation, which must be one of GELU's two forms.
fn gelu(config: &Config, setting: &str, keys: &mut Keys<'_>) -> Result<()> {
    match config.require::<String>(setting)?.as_str() {
        "gelu" | "gelu_python" => _ = keys.metadata.set(EXACT_GELU, true),
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => {}
        other => bail!(Unsupported, "the activation \"{other}\" is not supported in a {} model", keys.architecture),
    }
    Ok(())
}
