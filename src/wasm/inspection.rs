//! Bindings that tell from a model's headers what it is, and how much memory it would take.

use super::backend::new_cpu;
use super::loading::Loader;
use super::model::Model;
use super::values::from_js;
use crate::context::ContextOptions;
use crate::tasks::generation::context_bytes;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;

#[wasm_bindgen]
impl Loader {
    /// The memory that the weights would take on the CPU, with those of the image encoder.
    #[wasm_bindgen(js_name = weightBytes)]
    pub fn weight_bytes(&self) -> f64 {
        let mut shapes = self.loader.weights.shapes();
        shapes.extend(self.encoder.iter().flat_map(|encoder| encoder.weights.shapes()));
        new_cpu().bytes_for(&shapes) as f64
    }

    #[wasm_bindgen(js_name = withoutWeights)]
    pub fn without_weights(self) -> Result<Model> {
        let inner = self.loader.without_weights()?.into();
        Ok(Model { inner, draft: None, encoder: None, adapters: Default::default() })
    }
}

#[wasm_bindgen]
impl Model {
    /// The memory that the context behind its chats or embeddings takes when it is full.
    #[wasm_bindgen(js_name = contextBytes)]
    pub fn context_bytes(&self, options: JsValue) -> Result<f64> {
        let options: ContextOptions = from_js("the context's options", options)?;
        let cells = options.context_size.unwrap_or(self.inner.traits().default_context_size());
        Ok(context_bytes(&self.inner.plan, cells, options) as f64)
    }
}
