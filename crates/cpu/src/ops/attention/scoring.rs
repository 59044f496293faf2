//! What some families do to their scores besides scaling them. Here scores are in units of ln 2.

use crate::ops::{activation, elementwise};
use crate::simd::{f32x4_extract_lane, f32x4_splat, v128};
use std::f32::consts::LOG2_E;
use weft_core::plan::{Activation, Scores, Weight};

/// [`Scores`], with its weights at hand.
#[derive(Clone, Copy)]
pub struct Scoring<'a> {
    pub scale: f32,
    cap: Option<f32>,
    relative_bias: Option<&'a [f32]>,
    sinks: Option<&'a [f32]>,
    heads: usize,
}

impl<'a> Scoring<'a> {
    pub fn new(
        Scores { scale, cap, relative_bias, sinks }: Scores,
        heads: usize,
        numbers: impl Fn(Weight) -> &'a [f32],
    ) -> Self {
        Self { scale, cap, relative_bias: relative_bias.map(&numbers), sinks: sinks.map(&numbers), heads }
    }

    /// Whether [`Self::adjust`] has anything to do.
    pub fn adjusts(&self) -> bool {
        self.cap.is_some() || self.relative_bias.is_some()
    }

    /// Caps and biases one query's scaled scores. `query` and `first_key` are indices in their sequence.
    pub fn adjust(&self, head: usize, query: usize, first_key: usize, scores: &mut [v128]) {
        if let Some(cap) = self.cap.map(|cap| cap * LOG2_E) {
            elementwise::scale(scores, cap.recip());
            activation::apply(Activation::Tanh, scores, None);
            elementwise::scale(scores, cap);
        }
        if let Some(table) = self.relative_bias {
            for (key, score) in (first_key..).zip(bytemuck::cast_slice_mut::<_, f32>(scores)) {
                *score += LOG2_E * table[Scores::bucket(query, key) * self.heads + head];
            }
        }
    }

    /// Turns one query's products with its keys into their weights.
    pub fn softmax(&self, head: usize, query: usize, first_key: usize, products: &mut [f32]) {
        let sink = self.sink(head).unwrap_or(f32::MIN);
        let mut highest = sink;
        for (key, product) in (first_key..).zip(&mut *products) {
            let mut score = [f32x4_splat(*product * self.scale * LOG2_E)];
            self.adjust(head, query, key, &mut score);
            *product = f32x4_extract_lane::<0>(score[0]);
            highest = highest.max(*product);
        }
        products.iter_mut().for_each(|score| *score = (*score - highest).exp2());
        let total = products.iter().map(|&weight| f64::from(weight)).sum::<f64>() as f32 + (sink - highest).exp2();
        products.iter_mut().for_each(|weight| *weight /= total);
    }

    pub fn sink(&self, head: usize) -> Option<f32> {
        self.sinks.map(|sinks| LOG2_E * sinks[head])
    }
}
