//! Runs the pooled vectors of a batch's texts through a model's [`PooledHead`].

use crate::models::{Model, PooledHead};
use weft_core::Vector;
use weft_core::backend::{Allocations, Backend, Limits, Pass, PassEntry, Session};
use weft_core::error::{Result, error};

pub struct PooledHeadRunner<B: Backend> {
    head: PooledHead,
    session: B::Session,
}

impl<B: Backend> PooledHeadRunner<B> {
    /// It takes up to `texts` vectors at a time.
    pub fn new(model: &Model<B>, texts: usize) -> Result<Self> {
        let head = model.pooled_head.clone().expect("the model has one");
        let limits = Limits::without_memory(texts);
        Ok(Self { session: model.backend.clone().open(head.plan.clone(), limits, &mut Allocations::default())?, head })
    }

    /// Replaces each sum of so many hidden states by the head's result for their mean.
    pub async fn run(&mut self, sums: Vec<(&mut Vec<f32>, usize)>) -> Result<()> {
        let entry = |(sum, count): &(&mut Vec<f32>, usize)| {
            let mean = Vector::new(sum.iter().map(|x| x / *count as f32).collect());
            let mean =
                mean.map_err(|_| error!(InvalidModel, "the hidden states are too large: the weights are damaged"))?;
            Ok(PassEntry { input: mean.into(), visible: 1, ..PassEntry::default() })
        };
        let entries = sums.iter().map(entry).collect::<Result<Vec<_>>>()?;
        let outputs = Vec::from_iter(0..entries.len() as u32);
        self.session.run(&Pass::new(&entries, &outputs, &[vec![0]])).await?;
        for (output, (sum, _)) in sums.into_iter().enumerate() {
            *sum = self.session.read_value(self.head.plan.hidden, output).await?[..self.head.size].into();
        }
        Ok(())
    }
}
