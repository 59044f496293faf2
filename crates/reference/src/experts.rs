//! The operations of a mixture of experts, for one entry.

use crate::weights::{Reference, dot};
use std::collections::BTreeMap;
use weft_core::backend::InputSquares;
use weft_core::plan::{ExpertProduct, Gating, Route};

pub fn route(model: &Reference, route: &Route, logits: &[f32]) -> Vec<f32> {
    let logits = Vec::from_iter(logits[..route.experts.count].iter().copied().map(f64::from));
    let weight = |expert: usize| match route.gating {
        Gating::Softmax => logits.iter().map(|other| (other - logits[expert]).exp()).sum::<f64>().recip(),
        Gating::Sigmoid => (1.0 + (-logits[expert]).exp()).recip(),
    };
    let merit = |expert: usize| weight(expert) + route.bias.map_or(0.0, |bias| model.vector(bias)[expert].into());
    let mut chosen = Vec::from_iter(0..logits.len());
    chosen.sort_by(|&a, &b| merit(b).total_cmp(&merit(a)));
    chosen.truncate(route.experts.used);
    let divisor =
        route.epsilon.map_or(1.0, |epsilon| chosen.iter().copied().map(weight).sum::<f64>() + f64::from(epsilon));
    let slot = |&expert: &usize| [expert as f32, (weight(expert) / divisor) as f32 * route.scale];
    let mut out = Vec::from_iter(chosen.iter().flat_map(slot));
    out.resize(out.len().next_multiple_of(4), 0.0);
    out
}

pub fn multiply(
    model: &Reference,
    product: &ExpertProduct,
    input: &[f32],
    route: &[f32],
    mut squares: Option<&mut BTreeMap<usize, InputSquares>>,
) -> Vec<f32> {
    let (matrices, mut out) = (&model.weights[product.weight.0], Vec::new());
    for (slot, input) in (0..product.experts.used).zip(input.chunks(matrices[0].len()).cycle()) {
        let expert = route[2 * slot] as usize;
        // Two products of one matrix have the same input, which counts once.
        if let Some(squares) = squares.as_mut().filter(|_| product.first_row == 0) {
            (0..product.experts.count).for_each(|expert| _ = squares.entry(expert).or_default());
            squares.entry(expert).or_default().add(input);
        }
        for row in (product.first_row + expert * product.stride..).take(product.rows) {
            let bias = product.bias.map_or(0.0, |bias| model.vector(bias)[row]);
            out.push(dot(matrices[row].iter().copied(), input) as f32 + bias);
        }
    }
    out
}

pub fn mix(slots: &[f32], route: &[f32], width: usize) -> Vec<f32> {
    let weights = Vec::from_iter(route.iter().copied().skip(1).step_by(2));
    (0..width).map(|column| dot(slots.iter().copied().skip(column).step_by(width), &weights) as f32).collect()
}
