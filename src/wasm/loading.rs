//! Bindings for loading. The worker first gives each file's start to [`Headers`], and then all bytes to a [`Loader`].

use super::backend::{ActiveBackend, active_backend};
use super::model::Model;
use super::values::from_js;
use crate::models;
use crate::models::Quantize;
use js_sys::{Function, Uint8Array};
use serde::Deserialize;
use std::collections::BTreeMap;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_formats::checkpoint::{Files, Shard};
use weft_formats::{Header, Manifest, checkpoint, gguf};

/// Pieces are copied in through a buffer that stays in the processor's cache.
const STAGING_BYTES: u32 = 256 << 10;

/// Collects the headers of a model's files. Each `read` method takes the start of a file. It returns 0 if that held the
/// whole header, and otherwise how many bytes it needs at least.
#[wasm_bindgen]
#[derive(Default)]
pub struct Headers {
    gguf: gguf::Parts,
    shards: Vec<Shard>,
}

#[derive(Deserialize)]
struct CheckpointFiles {
    name: String,
    /// The texts of its small files, by their paths.
    documents: BTreeMap<String, String>,
    #[serde(default)]
    unties: bool,
}

/// Gives a complete header to `keep` and returns 0, or returns how many bytes an incomplete one needs.
fn bytes_needed<T>(header: Header<T>, keep: impl FnOnce(T) -> Result<()>) -> Result<usize> {
    match header {
        Header::Needs(bytes) => Ok(bytes),
        Header::Complete(header) => keep(header).map(|()| 0),
    }
}

#[wasm_bindgen]
impl Headers {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[wasm_bindgen(js_name = readGguf)]
    pub fn read_gguf(&mut self, name: &str, start: &[u8]) -> Result<usize> {
        let header = gguf::read_header(start).map_err(|error| error.about(name))?;
        bytes_needed(header, |manifest| self.gguf.add(name, manifest))
    }

    /// For each part of a split GGUF model in turn, the index of its file among those that were read.
    #[wasm_bindgen(js_name = partOrder)]
    pub fn part_order(&self) -> Vec<usize> {
        self.gguf.order()
    }

    #[wasm_bindgen(js_name = readShard)]
    pub fn read_shard(&mut self, name: &str, start: &[u8]) -> Result<usize> {
        let header = checkpoint::read_header(start).map_err(|error| error.about(name))?;
        bytes_needed(header, |tensors| {
            self.shards.push(tensors);
            Ok(())
        })
    }

    #[wasm_bindgen(js_name = loadGguf)]
    pub fn load_gguf(self) -> Result<Loader> {
        Loader::new(self.gguf.join()?, Quantize::None)
    }

    #[wasm_bindgen(js_name = loadCheckpoint)]
    pub fn load_checkpoint(self, checkpoint: JsValue, quantize: JsValue) -> Result<Loader> {
        let CheckpointFiles { name, documents, unties } = from_js("the checkpoint", checkpoint)?;
        let mut files = Files::from_iter(documents);
        files.unties = unties;
        let manifest = checkpoint::manifest(&name, &files, self.shards, models::find_converter)?;
        drop(files);
        Loader::new(manifest, from_js("quantize", quantize)?)
    }
}

#[wasm_bindgen]
pub struct Loader {
    pub(super) loader: models::Loader<ActiveBackend>,
    staging: Box<[u8]>,
}

impl Loader {
    fn new(manifest: Manifest, quantize: Quantize) -> Result<Self> {
        let staging = zeroed(STAGING_BYTES.into(), "loading")?;
        Ok(Self { loader: models::Loader::new(manifest, quantize, active_backend())?, staging })
    }
}

#[wasm_bindgen]
impl Loader {
    pub fn end(&self, file: usize) -> f64 {
        self.loader.end(file) as f64
    }

    pub fn write(&mut self, file: usize, offset: f64, piece: &Uint8Array) -> Result<()> {
        for start in (0..piece.length()).step_by(STAGING_BYTES as usize) {
            let part = piece.subarray(start, start.saturating_add(STAGING_BYTES));
            let staged = &mut self.staging[..part.length() as usize];
            part.copy_to(staged);
            self.loader.write(file, offset as u64 + u64::from(start), staged)?;
        }
        Ok(())
    }

    pub fn checksum(&self) -> String {
        self.loader.checksum()
    }

    #[wasm_bindgen(js_name = discardWeights)]
    pub fn discard_weights(&mut self) {
        self.loader.discard_weights();
    }

    #[wasm_bindgen(js_name = checkAsDraft)]
    pub fn check_as_draft(&self, model: &Model) -> Result<()> {
        self.loader.check_as_draft(&model.inner)
    }

    #[wasm_bindgen(js_name = finishAsDraft)]
    pub fn finish_as_draft(self, model: &mut Model) -> Result<()> {
        model.draft = Some(self.loader.finish()?.into());
        Ok(())
    }

    /// `write` gets the pieces of the header from which a text worker makes its `Preprocessor`.
    pub fn finish(self, write: &Function) -> Result<Model> {
        let (model, metadata) = self.loader.finish_with_metadata()?;
        let (mut staging, mut filled) = (self.staging, 0);
        let send = |piece: &[u8]| drop(write.call1(&JsValue::NULL, &Uint8Array::from(piece)));
        model.preprocessor.write(metadata, &mut |bytes| {
            for part in bytes.chunks(staging.len()) {
                if filled + part.len() > staging.len() {
                    send(&staging[..std::mem::take(&mut filled)]);
                }
                staging[filled..][..part.len()].copy_from_slice(part);
                filled += part.len();
            }
        });
        send(&staging[..filled]);
        Ok(Model::new(model.into()))
    }
}
