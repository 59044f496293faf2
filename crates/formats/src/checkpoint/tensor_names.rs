//! From the names of a checkpoint's tensors to GGUF's.

use crate::TensorLayout;

/// A module's path in `transformers`, within its layer if it is in one, and its name in GGUF.
pub type ModuleNames = &'static [(&'static str, &'static str)];

pub struct TensorNames {
    /// The modules that may wrap the model, each with its dot.
    pub wrappers: &'static [&'static str],
    /// What comes before a layer's number.
    pub layers: &'static str,
    /// The lists of modules. Where two have the same path, the earlier one counts.
    pub modules: &'static [ModuleNames],
    /// The layout of a module's weight, by its GGUF name.
    pub layout: fn(&str) -> TensorLayout,
}

impl TensorNames {
    /// A tensor's GGUF name and layout. Like `transformers`, Weft passes over a tensor that the model has no place for,
    /// such as a buffer, or a head or a tower for another task.
    pub fn rename(&self, name: &str) -> Option<(String, TensorLayout)> {
        let path = self.wrappers.iter().fold(name, |path, wrapper| path.strip_prefix(wrapper).unwrap_or(path));
        let (layer, path) = match path.strip_prefix(self.layers).and_then(|rest| rest.split_once('.')) {
            Some((layer, path)) => (format!("blk.{layer}."), path),
            None => (String::new(), path),
        };
        let (module, parameter) = path.rsplit_once('.')?;
        let (_, module) = self.modules.iter().copied().flatten().find(|(theirs, _)| *theirs == module)?;
        // "gamma" and "beta" are TensorFlow's names, which old BERT checkpoints still have.
        match parameter {
            "weight" | "gamma" => Some((format!("{layer}{module}.weight"), (self.layout)(module))),
            "bias" | "beta" => Some((format!("{layer}{module}.bias"), TensorLayout::Plain)),
            _ => None,
        }
    }
}
