//! Gives a transcriber's context the sound that all its sequences attend to.

use super::decode::Context;
use crate::models::AudioEncoder;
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
}

impl<B: Backend> Context<B> {
    /// Empties all sequences, and encodes a spectrogram. After a failure the context has no audio.
    pub async fn set_audio(&mut self, spectrogram: &[f32]) -> Result<()> {
        let Audio { kv_type, encoder, is_lent, is_set } = &mut self.audio;
        self.kv_cache.keep(None);
        *is_set = false;
        let encoder = match encoder {
            Some(encoder) => encoder,
            None => encoder.insert(AudioEncoder::new(&self.model, *kv_type)?.into()),
        };
        if !*is_lent {
            self.session.swap_cross_cache(encoder.session()).await?;
            *is_lent = true;
        }
        encoder.encode(spectrogram).await?;
        self.session.swap_cross_cache(encoder.session()).await?;
        (*is_lent, *is_set) = (false, true);
        Ok(())
    }
}
