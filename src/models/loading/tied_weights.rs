//! A checkpoint may tie its output matrix to its embeddings, and still save both. They are nearly always the same, so
//! only one is kept. If they turn out to differ, the package loads again with both, as `transformers` would use them.

use weft_core::error::{Result, error};
use weft_formats::TensorInfo;
use weft_formats::keys::TIED_OUTPUT;
use weft_quant::widen_floats;
use xxhash_rust::xxh3::Xxh3Default;

const NAMES: [&str; 2] = ["token_embd.weight", TIED_OUTPUT];

/// Compares the two matrices by their hashes, since one has been read and forgotten before the other arrives.
pub struct TiedWeightsCheck {
    hashes: [Xxh3Default; 2],
    /// Whether their types differ, so that both must be widened to F32 before they are hashed.
    widens: bool,
}

impl TiedWeightsCheck {
    /// `None` unless the model has both matrices.
    pub fn new(tensors: &[TensorInfo]) -> Option<Box<Self>> {
        let [embeddings, output] = NAMES.map(|name| tensors.iter().find(|tensor| tensor.name == name));
        Some(Box::new(Self { widens: embeddings?.kind != output?.kind, hashes: Default::default() }))
    }

    /// Takes the next rows of any tensor.
    pub fn add(&mut self, TensorInfo { name, kind, .. }: &TensorInfo, rows: &[u8]) {
        let Some(which) = NAMES.iter().position(|tied| tied == name) else { return };
        if !(self.widens && kind.is_float()) {
            return self.hashes[which].update(rows);
        }
        let mut buffer = [0.0; 1024];
        for bytes in rows.chunks(kind.row_bytes(buffer.len())) {
            let floats = &mut buffer[..bytes.len() / kind.row_bytes(1)];
            widen_floats(*kind, bytes, floats);
            self.hashes[which].update(bytemuck::cast_slice(floats));
        }
    }

    pub fn check(&self) -> Result<()> {
        let differ = || error!(Unsupported, "lm_head.weight differs from the embeddings that it is tied to");
        let agree = self.hashes[0].digest() == self.hashes[1].digest();
        agree.then_some(()).ok_or_else(|| differ().at("tie_word_embeddings"))
    }
}
