//! Gives a transcriber's context the sound that all its sequences attend to.

use crate::models::{AudioEncoder, Model};
use weft_core::backend::{Backend, KvType, Session};
use weft_core::error::Result;

pub struct Audio<B: Backend> {
    kv_type: KvType,
    /// It is kept for the next sound.
    encoder: Option<Box<AudioEncoder<B>>>,
    /// Whether the encoder has the context's cache for cross-attention. It keeps that if it is aborted.
    is_lent: bool,
    pub is_set: bool,
}

impl<B: Backend> Audio<B> {
    pub fn new(kv_type: KvType) -> Self {
        Self { kv_type, encoder: None, is_lent: false, is_set: false }
    }

    /// Encodes a spectrogram for the context that has this session.
    pub async fn set(&mut self, model: &Model<B>, session: &mut B::Session, spectrogram: &[f32]) -> Result<()> {
        self.is_set = false;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => none.insert(AudioEncoder::new(model, self.kv_type)?.into()),
        };
        if !self.is_lent {
            session.swap_cross_cache(encoder.session()).await?;
            self.is_lent = true;
        }
        encoder.encode(spectrogram).await?;
        session.swap_cross_cache(encoder.session()).await?;
        (self.is_lent, self.is_set) = (false, true);
        Ok(())
    }
}
