//! Reads a model's settings, which are its metadata under the architecture's prefix: "block_count" stands for
//! "llama.block_count".

use super::builder::Graph;
use weft_core::error::{Result, bail, ensure, error};
use weft_core::plan::{Activation, Op};
use weft_formats::keys::EXACT_GELU;
use weft_formats::{FromValue, Value};

const MAX_LAYERS: usize = 1024;

impl<'g> Graph<'g> {
    pub fn setting<T: FromValue<'g>>(&self, key: &str) -> Result<Option<T>> {
        self.read.borrow_mut().insert(key.into());
        let assumed = self.assumed.borrow().iter().find(|(its_key, _)| *its_key == key).map(|&(_, value)| value);
        Ok(self.manifest.metadata.get(&format!("{}.{key}", self.architecture))?.or(assumed.and_then(T::from_value)))
    }

    pub fn required<T: FromValue<'g>>(&self, key: &str) -> Result<T> {
        self.setting(key)?.map_or_else(|| self.manifest.metadata.require(&format!("{}.{key}", self.architecture)), Ok)
    }

    /// Gives a setting a value for files that lack it. llama.cpp has many such values built in, so GGUF files omit them.
    pub fn assume(&self, key: &'static str, value: &'static Value) {
        self.assumed.borrow_mut().push((key, value));
    }

    /// Marks a setting as one that changes nothing.
    pub fn ignore_setting(&self, key: &str) {
        self.read.borrow_mut().insert(key.into());
    }

    /// A setting that files leave out, or set to 0, where it does not apply.
    pub fn nonzero_setting(&self, key: &str) -> Result<Option<f32>> {
        Ok(self.setting(key)?.filter(|&factor| factor != 0.0))
    }

    pub(super) fn epsilon(&self, key: &str) -> Result<f32> {
        let epsilon = self.required(key)?;
        ensure!(epsilon >= 0.0, InvalidModel, "the model's {key} is {epsilon}");
        Ok(epsilon)
    }

    /// The form of GELU, exact or tanh, that a checkpoint states. GGUF files state none, and get the family's `usual`
    /// one.
    pub fn gelu(&self, usual: Activation) -> Result<Activation> {
        let stated = self.manifest.metadata.get(EXACT_GELU)?;
        Ok(stated.map_or(usual, |is_exact| if is_exact { Activation::ExactGelu } else { Activation::Gelu }))
    }

    /// The activation that a setting names, or else `usual`.
    pub fn activation(&self, key: &str, usual: Activation) -> Result<Activation> {
        self.setting(key)?.map_or(Ok(usual), activation_named)
    }

    /// Whether a flag is true. `key` is its whole name, without an implied prefix.
    pub(super) fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.manifest.metadata.get(key)? == Some(true))
    }

    /// The current layer's item of a setting that is a list. `None` if the setting is absent, or is no list.
    pub fn listed_for_layer(&self, key: &str) -> Result<Option<usize>> {
        let Ok(Some(list)) = self.setting::<&[i32]>(key) else { return Ok(None) };
        let layer = self.layer.get().unwrap_or(0);
        let number = list.get(layer).and_then(|&number| usize::try_from(number).ok());
        number.map(Some).ok_or_else(|| error!(InvalidModel, "the model's {key} has no number for layer {layer}"))
    }

    /// A number that is given for each layer, or once for all.
    pub fn per_layer(&self, key: &str) -> Result<Option<usize>> {
        self.listed_for_layer(key)?.map_or_else(|| self.setting(key), |number| Ok(Some(number)))
    }

    /// The number of layers. Trailing blocks for multi-token prediction do not count, and are loaded only if they are read.
    pub fn layer_count(&self) -> Result<usize> {
        let blocks: usize =
            self.required(if self.in_audio_encoder.get() { "enc.block_count" } else { "block_count" })?;
        let layers = blocks.saturating_sub(self.setting("nextn_predict_layers")?.unwrap_or(0));
        let usable = layers > 0 && blocks <= MAX_LAYERS;
        ensure!(usable, InvalidModel, "the model has {blocks} layers; Weft runs 1 to {MAX_LAYERS}");
        (layers..blocks).for_each(|block| self.ignore(&format!("blk.{block}")));
        Ok(layers)
    }

    /// Iterates over the layers. Meanwhile, "attn_q" means the current layer's "blk.N.attn_q". A layer's last operation must
    /// leave the residual stream.
    pub fn layers(&self) -> Result<impl Iterator<Item = usize>> {
        let mut layers = 0..self.layer_count()?;
        Ok(std::iter::from_fn(move || {
            if let Some(layer) = self.layer.get().filter(|_| self.marks_layers && !self.in_audio_encoder.get()) {
                let stream = self.plan.borrow().ops.last().and_then(Op::result);
                self.push(Op::EndLayer { target: stream.expect("a layer has a result"), layer: layer as u32 });
            }
            self.layer.set(layers.next());
            self.layer.get()
        }))
    }
}

/// Takes one of the names that `transformers` has for activations.
pub(super) fn activation_named(name: &str) -> Result<Activation> {
    Ok(match name {
        "gelu" | "gelu_python" => Activation::ExactGelu,
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::Gelu,
        "silu" | "swish" => Activation::Silu,
        "relu" => Activation::Relu,
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        "linear" => Activation::Identity,
        _ => bail!(Unsupported, "the activation \"{name:.100}\" is not supported"),
    })
}
