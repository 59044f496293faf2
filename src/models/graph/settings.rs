//! Reads a model's settings, which are its metadata under the architecture's prefix: "block_count" stands for
//! "llama.block_count".

use super::builder::Graph;
use weft_core::error::{Result, ensure, error};
use weft_core::plan::Activation;
use weft_formats::FromValue;
use weft_formats::keys::EXACT_GELU;

const MAX_LAYERS: usize = 1024;

impl<'g> Graph<'g> {
    pub fn setting<T: FromValue<'g>>(&self, key: &str) -> Result<Option<T>> {
        self.read.borrow_mut().insert(key.into());
        self.manifest.metadata.get(&format!("{}.{key}", self.architecture))
    }

    pub fn required<T: FromValue<'g>>(&self, key: &str) -> Result<T> {
        self.read.borrow_mut().insert(key.into());
        self.manifest.metadata.require(&format!("{}.{key}", self.architecture))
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
        let blocks: usize = self.required("block_count")?;
        let layers = blocks.saturating_sub(self.setting("nextn_predict_layers")?.unwrap_or(0));
        let usable = layers > 0 && blocks <= MAX_LAYERS;
        ensure!(usable, InvalidModel, "the model has {blocks} layers; Weft runs 1 to {MAX_LAYERS}");
        (layers..blocks).for_each(|block| self.ignore(&format!("blk.{block}")));
        Ok(layers)
    }

    /// Iterates over the layers. Meanwhile, "attn_q" means the current layer's "blk.N.attn_q".
    pub fn layers(&self) -> Result<impl Iterator<Item = usize>> {
        let mut layers = 0..self.layer_count()?;
        Ok(std::iter::from_fn(move || {
            self.layer.set(layers.next());
            self.layer.get()
        }))
    }

    pub(super) fn refuse_experts(&self) -> Result<()> {
        let experts = self.setting("expert_count")?.unwrap_or(0u32);
        ensure!(experts == 0, Unsupported, "the model is a mixture of {experts} experts; Weft runs dense models");
        Ok(())
    }
}
