//! Norms, sums and scales of one row of activations, `[width / 4]`.

use crate::simd::*;
use weft_core::plan::Norm;

/// The dot product of two rows, whose width must be a multiple of 8.
pub fn dot(a: &[v128], b: &[v128]) -> f32 {
    let sums = a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0).fold([ZERO; 2], |sums, (a, b)| {
        // Two sums hide the latency of each other's additions.
        [multiply_add(a[0], b[0], sums[0]), multiply_add(a[1], b[1], sums[1])]
    });
    f32x4_extract_lane::<0>(sum_of_lanes(f32x4_add(sums[0], sums[1])))
}

/// `input` and `out` are `[run][size / 4]`; `gain` and `bias` are `[size / 4]`.
pub fn norm(norm: &Norm, input: &[v128], gain: Option<&[v128]>, bias: Option<&[v128]>, out: &mut [v128]) {
    out.copy_from_slice(input);
    for run in out.chunks_exact_mut(norm.size / 4) {
        if norm.centred {
            let sum = sum_of_lanes(run.iter().fold(ZERO, |sum, &x| f32x4_add(sum, x)));
            let mean = f32x4_div(sum, f32x4_splat(norm.size as f32));
            run.iter_mut().for_each(|x| *x = f32x4_sub(*x, mean));
        }
        let factor = (dot(run, run) / norm.size as f32 + norm.epsilon).sqrt().recip();
        match gain {
            Some(gain) => {
                let factor = f32x4_splat(factor);
                run.iter_mut().zip(gain).for_each(|(x, &gain)| *x = f32x4_mul(f32x4_mul(*x, factor), gain));
            }
            None => scale(run, factor),
        }
        bias.into_iter().for_each(|bias| add(run, bias));
    }
}

pub fn add(target: &mut [v128], addend: &[v128]) {
    target.iter_mut().zip(addend).for_each(|(target, &addend)| *target = f32x4_add(*target, addend));
}

pub fn scale(target: &mut [v128], factor: f32) {
    let factor = f32x4_splat(factor);
    target.iter_mut().for_each(|x| *x = f32x4_mul(*x, factor));
}

/// A NaN stays one.
pub fn clamp(input: &[v128], [least, most]: [f32; 2], out: &mut [v128]) {
    let (least, most) = (f32x4_splat(least), f32x4_splat(most));
    out.iter_mut().zip(input).for_each(|(out, &x)| *out = f32x4_pmin(f32x4_pmax(x, least), most));
}

/// `sum += weight * addend`, for as many numbers as both have.
pub fn add_scaled(sum: &mut [f32], addend: &[f32], weight: f32) {
    sum.iter_mut().zip(addend).for_each(|(sum, x)| *sum += weight * x);
}
