//! From the names of a checkpoint's tensors to GGUF's.

use crate::keys::ENCODER;
use crate::{TensorInfo, TensorLayout};

/// A module's path in `transformers`, within its layer if it is in one, and its name in GGUF. `*` stands for the number
/// of an expert, or of a module in a list. A parameter that is no module's `weight` or `bias` is listed
/// by its whole path and its whole name.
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
    /// The names of a model that is wrapped and numbered as Llama is, and whose tensors all have GGUF's layout.
    pub const fn plain(modules: &'static [ModuleNames]) -> Self {
        Self { wrappers: &["model."], layers: "layers.", modules, layout: |_| TensorLayout::Plain }
    }

    /// Like [`Self::plain`], for a model that may also be the language model within one that sees.
    pub const fn tower(modules: &'static [ModuleNames]) -> Self {
        Self { wrappers: &["model.", "language_model.", "model."], ..Self::plain(modules) }
    }

    /// A tensor's GGUF name and layout. Like `transformers`, Weft passes over a tensor that the model has no place for,
    /// such as a buffer, or a head or a tower for another task.
    pub fn rename(&self, name: &str) -> Option<(String, TensorLayout)> {
        let path = self.wrappers.iter().fold(name, |path, wrapper| path.strip_prefix(wrapper).unwrap_or(path));
        // An encoder beside a decoder names its modules as that does.
        let in_encoder = path.strip_prefix("encoder.").filter(|_| self.wrappers.contains(&"decoder."));
        let (scope, path) = in_encoder.map_or(("", path), |path| (ENCODER, path));
        let (layer, path) = match path.strip_prefix(self.layers).and_then(|rest| rest.split_once('.')) {
            Some((layer, path)) => (format!("{scope}blk.{layer}."), path),
            None => (scope.into(), path),
        };
        let find =
            |path: &str| self.modules.iter().copied().flatten().find(|(theirs, _)| *theirs == path).map(|pair| pair.1);
        if let Some(name) = find(path) {
            let is_bias = name.ends_with(".bias");
            let layout = if is_bias { TensorLayout::Plain } else { (self.layout)(name.trim_end_matches(".weight")) };
            return Some((layer + name, layout));
        }
        if let Some(name) = path.strip_suffix("_blocks").and_then(find) {
            return Some((layer + name, TensorLayout::Codes));
        }
        if let Some(name) = path.strip_suffix("_scales").and_then(find) {
            return Some((layer + name + TensorInfo::SCALES, TensorLayout::Scales));
        }

        // Gemma 4 wraps a matrix in a module that clamps it.
        let (module, parameter) =
            path.strip_suffix(".linear.weight").map(|module| (module, "weight")).or(path.rsplit_once('.'))?;
        let (module, number) = match module.split('.').find(|part| part.parse::<u32>().is_ok()) {
            Some(number) if find(module).is_none() => {
                (find(&module.replacen(&format!(".{number}."), ".*.", 1))?, format!(".{number}"))
            }
            _ => (find(module)?, String::new()),
        };
        // "gamma" and "beta" are TensorFlow's names, which old BERT checkpoints still have.
        match parameter {
            "weight" | "gamma" => Some((format!("{layer}{module}{number}.weight"), (self.layout)(module))),
            "bias" | "beta" => Some((format!("{layer}{module}{number}.bias"), TensorLayout::Plain)),
            "input_min" | "input_max" | "output_min" | "output_max" => {
                Some((format!("{layer}{module}.{parameter}"), TensorLayout::Plain))
            }
            _ => None,
        }
    }
}
