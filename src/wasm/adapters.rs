//! Bindings for loading adapters and control vectors, and for naming them in a call.

use super::loading::{Headers, STAGING_BYTES};
use super::model::Model;
use super::values::to_js;
use crate::models::{AdapterLoader, ControlVectorLoader};
use js_sys::{Float32Array, Uint8Array};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wasm_bindgen::prelude::*;
use weft_core::error::{Result, error};
use weft_core::heap::zeroed;
use weft_core::{Adapters, Steering};

enum Contents {
    Adapter(AdapterLoader),
    /// The array takes the vectors, one after another.
    ControlVector(ControlVectorLoader, Float32Array),
}

#[wasm_bindgen]
pub struct AdapterReader(Contents);

#[wasm_bindgen]
impl AdapterReader {
    /// `settings` is the text of a PEFT folder's `adapter_config.json`.
    #[wasm_bindgen(constructor)]
    pub fn new(
        model: &Model,
        headers: &mut Headers,
        settings: Option<String>,
        is_control_vector: bool,
    ) -> Result<Self> {
        let (model, mut headers) = (&model.inner, std::mem::take(headers));
        Ok(Self(match settings.zip(headers.shards.pop()) {
            Some((settings, shard)) => Contents::Adapter(AdapterLoader::from_peft(settings.as_bytes(), shard, model)?),
            None if is_control_vector => {
                let loader = ControlVectorLoader::new(headers.gguf.join()?, model)?;
                let vectors = Float32Array::new_with_length((loader.layers.len() * model.plan.embedding_size()) as u32);
                Contents::ControlVector(loader, vectors)
            }
            None => Contents::Adapter(AdapterLoader::from_gguf(headers.gguf.join()?, model)?),
        }))
    }

    /// `AdapterFacts` in `pkg/src/shared/protocol.ts`.
    pub fn facts(&self) -> JsValue {
        let (stream, rank, base_model, layers) = match &self.0 {
            Contents::Adapter(loader) => (&loader.stream, loader.rank(), &loader.base_model, &[][..]),
            Contents::ControlVector(loader, _) => (&loader.stream, 0, &None, &loader.layers[..]),
        };
        let checksum = format!("{:016x}", stream.hash.digest());
        to_js(
            &json!({ "end": stream.end(), "checksum": checksum, "rank": rank, "baseModel": base_model, "layers": layers }),
        )
    }

    /// Takes the file's next piece.
    pub fn write(&mut self, piece: &Uint8Array) -> Result<()> {
        let mut staging = zeroed(piece.length().min(STAGING_BYTES).into(), "loading")?;
        for start in (0..piece.length()).step_by(STAGING_BYTES as usize) {
            let part = piece.subarray(start, start.saturating_add(STAGING_BYTES));
            let staged = &mut staging[..part.length() as usize];
            part.copy_to(staged);
            match &mut self.0 {
                Contents::Adapter(loader) => loader.write(staged)?,
                Contents::ControlVector(loader, vectors) => loader.stream.write(staged, &mut |index, numbers| {
                    let [start, end] = [index, index + 1].map(|row| (row * numbers.len()) as u32);
                    vectors.subarray(start, end).copy_from(&numbers);
                    Ok(())
                })?,
            }
        }
        Ok(())
    }

    /// Gives the model an adapter under this id, or returns a control vector's numbers.
    pub fn finish(self, model: &Model, id: u32) -> Result<Option<Float32Array>> {
        match self.0 {
            Contents::Adapter(loader) => model.adapters.borrow_mut().push((id, Arc::new(loader.finish()?))),
            Contents::ControlVector(loader, vectors) => return loader.stream.require_whole().map(|()| Some(vectors)),
        }
        Ok(None)
    }
}

#[wasm_bindgen]
impl Model {
    /// Its memory is freed when the last sequence or reply lets go of it.
    #[wasm_bindgen(js_name = disposeAdapter)]
    pub fn dispose_adapter(&self, id: u32) {
        let mut adapters = self.adapters.borrow_mut();
        if let Some(index) = adapters.iter().position(|(its_id, _)| *its_id == id) {
            adapters.swap_remove(index).1.is_disposed.store(true, Relaxed);
        }
    }
}

/// The package has checked the vectors, and has scaled them and summed those of one layer.
pub fn read_steering(layers: &[u32], vectors: &Float32Array) -> Result<Steering> {
    let read = |(&layer, row): (&u32, u32)| {
        let size = vectors.length() / layers.len() as u32;
        let mut numbers = zeroed(size.into(), "the steering")?;
        vectors.subarray(row * size, (row + 1) * size).copy_to(&mut numbers);
        Ok((layer, numbers))
    };
    layers.iter().zip(0..).map(read).collect::<Result<Vec<_>>>().map(Steering::from)
}

/// `uses` has an id and a scale for each.
pub fn read_adapters(model: &Model, uses: &[f64]) -> Result<Adapters> {
    let read = |&[id, scale]: &[f64; 2]| {
        let found = model.adapters.borrow().iter().find(|(its_id, _)| *its_id == id as u32).map(|(_, one)| one.clone());
        let missing = || error!(InvalidArgument, "adapter {} is not loaded any more", id as u32);
        Ok((found.ok_or_else(missing)?, scale as f32))
    };
    uses.as_chunks().0.iter().map(read).collect()
}
