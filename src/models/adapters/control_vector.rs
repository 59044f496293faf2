//! llama.cpp's control vectors: a GGUF file whose tensor "direction.N" is added after layer N.

use super::stream::TensorStream;
use crate::models::{Model, families};
use weft_core::error::{Result, ensure, error};
use weft_formats::{Manifest, TensorInfo};

pub struct ControlVectorLoader {
    /// It gives the vector of each of `layers` in turn.
    pub stream: TensorStream,
    pub layers: Vec<u32>,
}

impl ControlVectorLoader {
    pub fn new<B>(Manifest { metadata, tensors }: Manifest, model: &Model<B>) -> Result<Self> {
        let is_one = metadata.require::<&str>("general.architecture")? == "controlvector" && !tensors.is_empty();
        ensure!(is_one, InvalidModel, "the file is no control vector");
        let other = format!("the control vector belongs to another model than {}", model.traits().name);
        // llama.cpp's generator writes an architecture here, and repeng a checkpoint's `model_type`.
        let hint = metadata.get("controlvector.model_hint")?.unwrap_or("");
        let named = families::named(hint).map(|family| family.architecture);
        let architecture = named.or_else(|_| families::find_converter(hint).map(|(architecture, _)| architecture));
        let (own, size, count) = (&model.architecture, model.plan.embedding_size(), model.layer_count());
        let fits = architecture.ok().is_none_or(|its| its == own);
        ensure!(fits, InvalidModel, "{other}: it is for a {hint}, and that is a {own}");
        ensure!(
            tensors.len() <= count as usize,
            InvalidModel,
            "{other}: it has {} layers, and that has {count}",
            tensors.len()
        );
        let layer_of = |TensorInfo { name, rows, columns, .. }: &TensorInfo| {
            let layer = name.strip_prefix("direction.").and_then(|number| number.parse().ok());
            let layer = layer.ok_or_else(|| error!(InvalidModel, "tensor {name:.200} is no direction of a layer"))?;
            ensure!(layer < count, InvalidModel, "{other}: it has layer {layer}, and that has {count} layers");
            let fits = [*rows, *columns] == [1, size];
            ensure!(fits, InvalidModel, "{other}: its vectors have {columns} numbers, and that takes {size}");
            Ok(layer)
        };
        Ok(Self { layers: tensors.iter().map(layer_of).collect::<Result<_>>()?, stream: TensorStream::new(tensors)? })
    }
}
