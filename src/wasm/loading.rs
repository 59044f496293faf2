//! Bindings for loading. The worker first gives each file's start to [`Headers`], and then all bytes to a [`Loader`].

use super::backend::{ActiveBackend, active_backend};
use super::model::Model;
use super::values::from_js;
use crate::models;
use crate::models::{EncoderLoader, Quantize, WeightReader};
use js_sys::{Function, Uint8Array};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_formats::checkpoint::{Files, Shard};
use weft_formats::{Header, Manifest, checkpoint, gguf};

/// Pieces are copied in through a buffer that stays in the processor's cache.
pub const STAGING_BYTES: u32 = 256 << 10;

/// Collects the headers of a model's files. Each `read` method takes the start of a file. It returns 0 if that held the
/// whole header, and otherwise how many bytes it needs at least.
#[wasm_bindgen]
#[derive(Default)]
pub struct Headers {
    pub(super) gguf: gguf::Parts,
    pub(super) shards: Vec<Shard>,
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

    /// Begins to load a model: from a checkpoint's shards if that is given, and otherwise from GGUF files.
    pub fn load(self, checkpoint: JsValue, quantize: JsValue) -> Result<Loader> {
        let Some((name, files)) = files_of(checkpoint)? else { return Loader::new(self.gguf.join()?, Quantize::None) };
        let manifest = checkpoint::manifest(&name, &files, self.shards, models::find_converter)?;
        drop(files);
        Loader::new(manifest, from_js("quantize", quantize)?)
    }
}

impl Headers {
    pub(super) fn into_encoder(self, checkpoint: JsValue) -> Result<Manifest> {
        match files_of(checkpoint)? {
            Some((_, files)) => checkpoint::encoder_manifest(&files, self.shards, models::find_encoder_converter),
            None => self.gguf.join(),
        }
    }
}

fn files_of(checkpoint: JsValue) -> Result<Option<(String, Files)>> {
    Ok(from_js::<Option<_>>("the checkpoint", checkpoint)?.map(|CheckpointFiles { name, documents, unties }| {
        let mut files = Files::from_iter(documents);
        files.unties = unties;
        (name, files)
    }))
}

#[wasm_bindgen]
pub struct Loader {
    pub(super) loader: models::Loader<ActiveBackend>,
    pub(super) encoder: Option<EncoderLoader<ActiveBackend>>,
    staging: Box<[u8]>,
}

impl Loader {
    fn new(manifest: Manifest, quantize: Quantize) -> Result<Self> {
        let staging = zeroed(STAGING_BYTES.into(), "loading")?;
        Ok(Self { loader: models::Loader::new(manifest, quantize, active_backend())?, encoder: None, staging })
    }

    pub(super) fn weights(&self, of_encoder: bool) -> &WeightReader<ActiveBackend> {
        self.encoder.as_ref().filter(|_| of_encoder).map_or(&self.loader.weights, |encoder| &encoder.weights)
    }
}

#[wasm_bindgen]
impl Loader {
    pub fn allocate(&mut self, of_encoder: bool) -> Result<()> {
        self.encoder
            .as_mut()
            .filter(|_| of_encoder)
            .map_or(&mut self.loader.weights, |encoder| &mut encoder.weights)
            .allocate()
    }

    /// Where the model's weights end in a file, or its image encoder's.
    pub fn end(&self, of_encoder: bool, file: usize) -> f64 {
        self.weights(of_encoder).end(file) as f64
    }

    /// Takes a piece of a file, which has a number among the model's files, among its image encoder's, or both.
    pub fn write(
        &mut self,
        file: Option<usize>,
        encoder_file: Option<usize>,
        offset: f64,
        piece: &Uint8Array,
    ) -> Result<()> {
        for start in (0..piece.length()).step_by(STAGING_BYTES as usize) {
            let part = piece.subarray(start, start.saturating_add(STAGING_BYTES));
            let staged = &mut self.staging[..part.length() as usize];
            part.copy_to(staged);
            let of_encoder = self.encoder.as_mut().map(|encoder| &mut encoder.weights).zip(encoder_file);
            for (weights, file) in file.map(|file| (&mut self.loader.weights, file)).into_iter().chain(of_encoder) {
                weights.write(file, offset as u64 + u64::from(start), staged)?;
            }
        }
        Ok(())
    }

    pub fn checksum(&self, of_encoder: bool) -> String {
        self.weights(of_encoder).checksum()
    }

    #[wasm_bindgen(js_name = discardWeights)]
    pub fn discard_weights(&mut self) {
        self.loader.weights.discard_weights();
        self.encoder.iter_mut().for_each(|encoder| encoder.weights.discard_weights());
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
    /// `largest_grid` is the most vectors that one tile of a picture may have.
    pub fn finish(self, largest_grid: usize, write: &Function) -> Result<Model> {
        let (mut model, metadata) = self.loader.finish_with_metadata()?;
        let encoder = self.encoder.map(EncoderLoader::finish).transpose()?.map(Rc::new);
        model.largest_grid = largest_grid;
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
        Ok(Model { inner: model.into(), draft: None, encoder, adapters: Default::default() })
    }
}
