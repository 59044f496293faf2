//! The bindings that the package's picture worker calls.

use crate::{Original, Part, picture, processor};
use data_url::DataUrl;
use js_sys::{Array, Uint8Array};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use wasm_bindgen::prelude::*;
use weft_core::error::{Result, error};

/// Tells files and pixels apart by their content.
#[wasm_bindgen]
pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

#[wasm_bindgen(js_name = readDataUrl)]
pub fn read_data_url(url: &str) -> Result<Vec<u8>> {
    let bytes = DataUrl::process(url).ok().and_then(|url| url.decode_to_vec().ok());
    bytes.map(|(bytes, _)| bytes).ok_or_else(|| error!(InvalidArgument, "the data: URL is malformed, or its base64 is"))
}

#[wasm_bindgen]
pub struct Picture(picture::Picture);

#[wasm_bindgen]
impl Picture {
    #[wasm_bindgen(constructor)]
    pub fn new(width: u32, height: u32) -> Result<Picture> {
        picture::Picture::blank(width, height).map(Self)
    }

    #[wasm_bindgen(js_name = setPixels)]
    pub fn set_pixels(&mut self, first: usize, bytes: &[u8], channels: usize) {
        self.0.set_pixels(first, bytes, channels);
    }

    pub fn digest(&self) -> String {
        format!("{}:{}", self.0.size().width, digest(self.0.bytes()))
    }
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(
        typescript_type = "(string | [pixels: Uint8Array<ArrayBuffer>, width: number, rows: number, columns: number])[]"
    )]
    pub type Parts;
}

#[wasm_bindgen]
pub struct Processor(processor::Processor);

#[wasm_bindgen]
impl Processor {
    /// Takes a JSON array of an encoder's metadata and its checkpoint's documents.
    #[wasm_bindgen(constructor)]
    pub fn new(json: &str) -> Result<Processor> {
        let [metadata, documents]: [Json; 2] =
            serde_json::from_str(json).map_err(|cause| error!(InvalidModel, "{cause}"))?;
        processor::Processor::new(&metadata, &documents).map(Self)
    }

    /// `ProcessorFacts` in `pkg/src/shared/protocol.ts`, as JSON.
    pub fn facts(&self) -> String {
        let (Self(processor), [placeholder, margin]) = (self, self.0.placeholder());
        let (levels, largest_grid) = (&processor.levels, processor.largest_grid);
        serde_json::json!({ "placeholder": placeholder, "margin": margin, "levels": levels, "largestGrid": largest_grid }).to_string()
    }

    /// Takes a JSON array of the detail and the allowance.
    #[wasm_bindgen(js_name = cutPixels)]
    pub fn cut_pixels(&self, picture: &Picture, json: &str) -> Result<Parts> {
        self.cut(&picture.0, json)
    }

    #[wasm_bindgen(js_name = cutFile)]
    pub fn cut_file(&self, file: &[u8], json: &str) -> Result<Parts> {
        self.cut(&*crate::open(file)?, json)
    }

    fn cut(&self, picture: &dyn Original, json: &str) -> Result<Parts> {
        let (detail, allowance) = serde_json::from_str(json).map_err(|cause| error!(Internal, "{cause}"))?;
        let to_js = |part| match part {
            Part::Text(text) => JsValue::from(text),
            Part::Tile { pixels, width, grid: [rows, columns] } => {
                Array::of4(&Uint8Array::from(&pixels[..]), &width.into(), &rows.into(), &columns.into()).into()
            }
        };
        Ok(Array::from_iter(self.0.cut(picture, detail, &allowance)?.into_iter().map(to_js)).unchecked_into())
    }
}
