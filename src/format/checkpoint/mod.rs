//! Hugging Face checkpoints, restated as the metadata and tensors that a GGUF file of the model would have.

mod config;
mod safetensors;
mod vocabulary;

pub use safetensors::read_header;
pub use vocabulary::read_vocabulary;

use super::{Manifest, Metadata, TensorInfo};
use crate::error::{Result, error};
use serde::de::DeserializeOwned;

/// The small files of a checkpoint, without byte-order marks.
#[derive(Clone, Copy, Default)]
pub struct Documents<'a> {
    pub config: &'a [u8],
    pub tokenizer: &'a [u8],
    pub tokenizer_config: Option<&'a [u8]>,
    pub generation_config: Option<&'a [u8]>,
    pub chat_template: Option<&'a str>,
}

/// `shards` has the tensors of each safetensors file.
pub fn manifest(name: &str, documents: Documents<'_>, shards: Vec<Vec<TensorInfo>>) -> Result<Manifest> {
    let mut metadata = Metadata::default();
    metadata.set("general.name", name);
    let config = config::read(documents, &mut metadata)?;
    read_vocabulary(documents, config.vocab_size, &mut metadata)?;
    if let Some(template) = documents.chat_template {
        metadata.set("tokenizer.chat_template", template);
    }
    let tensors = shards.into_iter().enumerate().flat_map(|(file, tensors)| {
        let config = &config;
        tensors
            .into_iter()
            .filter_map(move |tensor| Some(TensorInfo { name: config.rename(&tensor.name)?, file, ..tensor }))
    });
    let tensors: Vec<_> = tensors.collect();
    config.check(&tensors)?;
    Ok(Manifest { metadata, tensors })
}

fn parse<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| error!(InvalidModel, "cannot read {file}: {cause}"))
}
