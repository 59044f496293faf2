//! Rotary position embedding (RoPE).

use crate::simd::*;
use weft_core::Patch;
use weft_core::plan::{Pairing, Rope};

/// The factors that rotate a head to one position: `[rotated dimensions / 4][cos, sin]`. Each dimension becomes
/// `x * cos + partner * sin`, so the first of a pair has its sine negated.
pub type Rotation = [[v128; 2]];

pub fn rotation_len(rope: &Rope) -> usize {
    rope.frequencies.len() / 2
}

/// Computes the rotation by so many positions. The angles need double precision, since positions can be large.
pub fn fill_rotation(
    rope: &Rope,
    long_rope: bool,
    (positions, patch): (f64, Option<Patch>),
    magnitude: f64,
    rotation: &mut Rotation,
) {
    let factors: &mut [[[f32; 4]; 2]] = bytemuck::cast_slice_mut(rotation);
    for (pair, frequency) in rope.frequencies_for(long_rope).iter().enumerate() {
        let (sin, cos) = ((positions + rope.offset(pair, patch)) * frequency).sin_cos();
        let (first, second) = rope.dimensions_of(pair);
        for (dimension, sin) in [(first, -sin), (second, sin)] {
            factors[dimension / 4][0][dimension % 4] = (magnitude * cos) as f32;
            factors[dimension / 4][1][dimension % 4] = (magnitude * sin) as f32;
        }
    }
}

/// Rotates `heads`, `[head][head_size / 4]`, in place.
pub fn rotate(rope: &Rope, rotation: &Rotation, heads: &mut [v128]) {
    let rotated = |x, partner, [cos, sin]: [v128; 2]| f32x4_add(f32x4_mul(x, cos), f32x4_mul(partner, sin));
    for head in heads.chunks_exact_mut(rope.head_size / 4) {
        match rope.pairing {
            Pairing::Adjacent => {
                for (x, &factors) in head.iter_mut().zip(rotation) {
                    *x = rotated(*x, swap_neighbours(*x), factors);
                }
            }
            Pairing::Halves => {
                let half = rotation.len() / 2;
                for i in 0..half {
                    let (x, y) = (head[i], head[half + i]);
                    (head[i], head[half + i]) = (rotated(x, y, rotation[i]), rotated(y, x, rotation[half + i]));
                }
            }
        }
    }
}
