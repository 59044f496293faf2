//! Bindings for loading an image encoder, and for running it on a tile.

use super::backend::active_backend;
use super::loading::{Headers, Loader};
use super::model::Model;
use super::task::Task;
use super::values::{from_js, to_js};
use crate::models::Tile;
use js_sys::{Float32Array, Function};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_formats::Metadata;

/// `EncoderFacts` in `pkg/src/shared/protocol.ts`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EncoderFacts<'a> {
    metadata: &'a Metadata,
    vector_size: usize,
    work: [f64; 4],
}

#[wasm_bindgen]
impl Loader {
    /// Adds an image encoder to the model, in place of any that it had, and returns its `EncoderFacts`.
    #[wasm_bindgen(js_name = addEncoder)]
    pub fn add_encoder(&mut self, headers: Headers, checkpoint: JsValue, quantize: JsValue) -> Result<JsValue> {
        self.encoder = None;
        let (manifest, text) = (headers.into_encoder(checkpoint)?, self.loader.plans()?);
        let encoder = self.encoder.insert(self.loader.load_encoder(
            manifest,
            from_js("quantize", quantize)?,
            active_backend(),
        )?);
        let [patches, projector] = &encoder.plans;
        Ok(to_js(&EncoderFacts {
            metadata: &encoder.file.manifest.metadata,
            vector_size: text[0].patch_size(),
            work: [patches.entry_work(), patches.key_work(), projector.entry_work(), text[0].entry_work()],
        }))
    }
}

#[wasm_bindgen]
impl Model {
    #[wasm_bindgen(js_name = encoderFingerprint)]
    pub fn encoder_fingerprint(&self) -> Option<String> {
        self.encoder.as_ref().map(|encoder| format!("{:016x}", encoder.fingerprint))
    }

    /// Writes a tile's vectors to `out`. `report` gets the share that is done.
    #[wasm_bindgen(js_name = encodeTile)]
    pub fn encode_tile(
        &self,
        pixels: Vec<u8>,
        width: usize,
        levels: Vec<f32>,
        out: Float32Array,
        report: Function,
    ) -> Task {
        let encoder = self.encoder.clone().expect("the package has checked that there is one");
        Task::new(async move {
            let report = |share: f32| drop(report.call1(&JsValue::NULL, &share.into()));
            let mut take =
                |at: usize, numbers: &[f32]| out.subarray(at as u32, (at + numbers.len()) as u32).copy_from(numbers);
            encoder.encode(&Tile { pixels, width, levels }, &report, &mut take).await.map(|()| JsValue::NULL)
        })
    }
}
