//! The parts of a file's metadata that a loaded model keeps.

use weft_formats::{Metadata, Value};

/// The keys of [`Model::sampling`](crate::models::Model::sampling).
pub fn sampling_defaults(metadata: &Metadata) -> Metadata {
    let mut defaults = Metadata::default();
    for (key, value) in metadata.iter() {
        match (key.strip_prefix("general.sampling."), value) {
            (None, Value::Ints(_)) if key == "tokenizer.ggml.suppress_tokens" => {
                defaults.set("suppress_tokens", value.clone())
            }
            (Some(name @ ("sequence" | "unsupported")), _) | (Some(name), Value::Int(_) | Value::Float(_)) => {
                defaults.set(name, value.clone())
            }
            // llama.cpp reads these settings as text, so a number may be a string, and anything else is passed over.
            (Some(name), Value::String(text)) => {
                text.trim().parse().is_ok_and(|number: f32| defaults.set(name, number))
            }
            _ => continue,
        };
    }
    defaults
}

/// The keys of [`Model::metadata`](crate::models::Model::metadata).
pub fn public_metadata(metadata: &Metadata) -> Metadata {
    let mut kept = Metadata::default();
    for (key, value) in metadata.iter() {
        let is_list = matches!(value, Value::Ints(_) | Value::Floats(_) | Value::Strings(_));
        if !(key.starts_with("weft.") || is_list && key.starts_with("tokenizer.ggml.")) {
            kept.set(key, value.clone());
        }
    }
    kept
}
