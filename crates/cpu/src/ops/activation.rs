//! Activation functions. Most are computed from a sigmoid.
#![allow(clippy::redundant_closure, reason = "on wasm, intrinsics cannot be passed as functions")]

use crate::simd::*;
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use weft_core::plan::Activation;

/// `target = function(target) * factors`, for one row.
pub fn apply(function: Activation, target: &mut [v128], factors: Option<&[v128]>) {
    let exp = Exp::new();
    let (one, limit) = hoisted((f32x4_splat(1.0), f32x4_splat(60.0)));
    // `x / (1 + e^exponent)`
    let damped = |x, exponent| f32x4_div(x, f32x4_add(one, exp.of(f32x4_pmin(exponent, limit))));
    match function {
        Activation::Identity => each(target, factors, |x, factor| f32x4_mul(x, factor)),
        Activation::Sigmoid => each(target, factors, |x, factor| damped(factor, f32x4_neg(x))),
        // `pmax` passes a NaN on.
        Activation::Relu => each(target, factors, |x, factor| f32x4_mul(f32x4_pmax(x, ZERO), factor)),
        Activation::Silu => each(target, factors, |x, factor| damped(f32x4_mul(x, factor), f32x4_neg(x))),
        Activation::ClampedSwiglu => {
            let [most, slope] = hoisted([Activation::SWIGLU_LIMIT, -Activation::SWIGLU_SLOPE].map(|x| f32x4_splat(x)));
            each(target, factors, |x, factor| {
                let (x, factor) = (f32x4_pmin(x, most), f32x4_pmax(f32x4_pmin(factor, most), f32x4_neg(most)));
                damped(f32x4_mul(x, f32x4_add(factor, one)), f32x4_mul(x, slope))
            });
        }
        Activation::Tanh => {
            each(target, factors, |x, factor| {
                let tanh = f32x4_sub(factor, damped(f32x4_add(factor, factor), f32x4_add(x, x)));
                // `x - x` is 0 unless x has overflowed, which a cap on the logits must not hide.
                f32x4_add(tanh, f32x4_sub(x, x))
            });
        }
        Activation::Gelu => {
            let slope = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
            let (linear, cubic) = hoisted((f32x4_splat(slope), f32x4_splat(0.044715 * slope)));
            each(target, factors, |x, factor| {
                damped(f32x4_mul(x, factor), f32x4_mul(x, multiply_add(f32x4_mul(x, x), cubic, linear)))
            });
        }
        Activation::ExactGelu => {
            // Abramowitz and Stegun's 26.2.17 gives the normal distribution's tail within 8e-8.
            let terms = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
            let terms = hoisted(terms.map(|term| f32x4_splat(term * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0)));
            let (rate, minus_half, zero) = hoisted((f32x4_splat(0.231_641_9), f32x4_splat(-0.5), ZERO));
            each(target, factors, |x, factor| {
                let t = f32x4_div(one, multiply_add(f32x4_abs(x), rate, one));
                let series = terms.into_iter().fold(zero, |sum, term| f32x4_mul(f32x4_add(sum, term), t));
                let tail = f32x4_mul(series, exp.of(f32x4_mul(f32x4_mul(x, x), minus_half)));
                f32x4_mul(f32x4_sub(f32x4_pmax(x, zero), f32x4_mul(f32x4_abs(x), tail)), factor)
            });
        }
    }
}

/// Maps each vector and its factor, which is 1 if there are none.
#[inline(always)]
fn each(target: &mut [v128], factors: Option<&[v128]>, function: impl Fn(v128, v128) -> v128) {
    match factors {
        Some(factors) => target.iter_mut().zip(factors).for_each(|(x, &factor)| *x = function(*x, factor)),
        None => {
            let one = hoisted(f32x4_splat(1.0));
            target.iter_mut().for_each(|x| *x = function(*x, one));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_match_the_tables_and_extremes_stay_finite() {
        // At -2, 0.5, and far out on either side.
        for (function, expected) in [
            (Activation::Sigmoid, [0.119_202_92, 0.622_459_3, 0.0, 1.0]),
            (Activation::Tanh, [-0.964_027_6, 0.462_117_16, -1.0, 1.0]),
            (Activation::Relu, [0.0, 0.5, 0.0, 1e6]),
            (Activation::Silu, [-0.238_405_84, 0.311_229_67, 0.0, 1e6]),
            (Activation::Gelu, [-0.045_402_306, 0.345_714, 0.0, 1e6]),
            (Activation::ExactGelu, [-0.045_500_264, 0.345_731_23, 0.0, 1e6]),
        ] {
            let mut x = [bytemuck::cast([-2.0, 0.5, -1e6, 1e6f32])];
            apply(function, &mut x, None);
            let actual: [f32; 4] = bytemuck::cast(x);
            assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 5e-7), "{function:?}: {actual:?}");
        }
    }
}
