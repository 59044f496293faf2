//! Adapters as llama.cpp's `convert_lora_to_gguf.py` writes them.

use super::pairs::{AdapterFile, pair_up};
use crate::models::Model;
use weft_core::error::{Result, bail, ensure};
use weft_formats::Manifest;

/// The last two only tell a program what the adapter is for.
const KEYS: [&str; 4] = ["adapter.type", "adapter.lora.alpha", "adapter.lora.task_name", "adapter.lora.prompt_prefix"];

pub fn read<B>(Manifest { metadata, tensors }: Manifest, model: &Model<B>) -> Result<AdapterFile> {
    let architecture: &str = metadata.require("general.architecture")?;
    ensure!(
        architecture != "controlvector",
        InvalidModel,
        "the file is a control vector; give it to loadControlVector"
    );
    let kind = metadata.get("general.type")?.unwrap_or("model");
    ensure!(kind == "adapter", InvalidModel, "the file is no adapter: its general.type is \"{kind:.100}\"");
    let method: &str = metadata.require("adapter.type")?;
    ensure!(method == "lora", Unsupported, "the adapter.type \"{method:.100}\" is not supported, only \"lora\"");
    if let Some((key, _)) = metadata.iter().find(|(key, _)| key.starts_with("adapter.") && !KEYS.contains(key)) {
        bail!(Unsupported, "the adapter sets {key:.200}, which is not supported");
    }
    ensure!(
        architecture == model.architecture,
        InvalidModel,
        "the adapter belongs to another model than {}: it is for a {architecture:.100}, and that is a {}",
        model.traits().name,
        model.architecture
    );
    // Its matrices have another layout than the others, so the shapes would be blamed.
    let has_table = tensors.iter().any(|tensor| tensor.name.starts_with("token_embd."));
    ensure!(!has_table, Unsupported, "the adapter changes token_embd; Weft adapts only the matrices of dense layers");
    let mut pairs = pair_up(&tensors, [".weight.lora_a", ".weight.lora_b"])?;
    // As in llama.cpp, an alpha of 0 stands for a scale of 1.
    if let Some(alpha) = metadata.get::<f32>("adapter.lora.alpha")?.filter(|&alpha| alpha != 0.0) {
        pairs.iter_mut().for_each(|pair| pair.scale = alpha / pair.rank as f32);
    }
    let base_model = metadata.get::<&str>("general.base_model.0.name")?.map(String::from);
    Ok(AdapterFile { pairs, tensors, is_from_checkpoint: false, base_model })
}
