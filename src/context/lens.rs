//! The logit lens: the end of the model, from its final norm on, applied to hidden states of the caller's.

use super::decode::{Context, ContextOptions};
use crate::batch::{Batch, Sink};
use weft_core::backend::Backend;
use weft_core::error::Result;

impl<B: Backend> Context<B> {
    /// Answers a batch of vectors as if each were the last layer's result. It touches none of this context's sequences.
    pub async fn logit_lens(&mut self, batch: &Batch, sink: &mut dyn Sink) -> Result<()> {
        self.model.traits().require_logits()?;
        // The lens is a small model of its own, whose context holds no keys. It is put back only after a success.
        let mut lens = match self.lens.take().filter(|lens| lens.kv_cache.capacity() >= batch.len()) {
            Some(lens) => lens,
            None => {
                let options =
                    ContextOptions { context_size: Some(batch.len().next_power_of_two()), ..Default::default() };
                Box::new(Self::with_plan(self.model.lens_plan().into(), self.model.clone(), options)?)
            }
        };
        lens.decode(batch, sink).await?;
        lens.kv_cache.clear(0);
        self.lens = Some(lens);
        Ok(())
    }
}
