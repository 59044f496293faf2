//! A cell's keys and values as the 16-bit words of a saved state, which hold either back end's numbers exactly.
//!
//! Each head starts with the upper half of an F32 scale, and goes on with integers that count in it. A scale of zero
//! says that F16 numbers follow instead.

use half::f16;
use std::iter::repeat_n;
use weft_core::backend::word_scale;
use weft_core::plan::Plan;

fn head_sizes(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.kv_layers.iter().flat_map(|layer| repeat_n(layer.head_size, 2 * layer.heads))
}

/// Without `has_scales`, as before version 5, all heads are F16 and have no first word.
pub fn word_count(plan: &Plan, has_scales: bool) -> usize {
    plan.cell_size() + if has_scales { head_sizes(plan).count() } else { 0 }
}

pub fn encode(plan: &Plan, mut numbers: &[f32], mut words: &mut [u16]) {
    for size in head_sizes(plan) {
        let head = numbers.split_off(..size).expect("the cell has all heads");
        let (first, words) = words.split_off_mut(..1 + size).expect("there are words for all heads").split_at_mut(1);
        let scale = word_scale(f32::from_bits(head.iter().fold(0, |most, x| x.abs().to_bits().max(most))));
        let (inverse, mut is_exact) = (scale.recip(), true);
        for (word, &x) in words.iter_mut().zip(head) {
            let integer = (x * inverse) as i32;
            (*word, is_exact) = (integer as u16, is_exact & (integer as f32 * scale == x));
        }
        first[0] = if is_exact { (scale.to_bits() >> 16) as u16 } else { 0 };
        if !is_exact {
            words.iter_mut().zip(head).for_each(|(word, &x)| *word = f16::from_f32(x).to_bits());
        }
    }
}

pub fn decode(plan: &Plan, has_scales: bool, mut words: &[u16], mut numbers: &mut [f32]) {
    for size in head_sizes(plan) {
        let scale = has_scales.then(|| words.split_off_first()).flatten().map_or(0, |&word| u32::from(word) << 16);
        let head = numbers.split_off_mut(..size).expect("the cell has all heads").iter_mut();
        let pairs = head.zip(words.split_off(..size).expect("there are words for all heads"));
        match f32::from_bits(scale) {
            0.0 => pairs.for_each(|(x, &word)| *x = f16::from_bits(word).to_f32()),
            scale => pairs.for_each(|(x, &word)| *x = f32::from(word as i16) * scale),
        }
    }
}
