//! Operations on one row of activations.

use super::simd::*;

pub fn rms_norm(input: &[v128], gain: &[v128], epsilon: f32, out: &mut [v128]) {
    let squares = input.as_chunks().0.iter().fold([ZERO; 2], |sums, &[a, b]| {
        // Two sums hide the latency of each other's additions.
        [multiply_add(a, a, sums[0]), multiply_add(b, b, sums[1])]
    });
    let sum = f32x4_extract_lane::<0>(sum_of_lanes(f32x4_add(squares[0], squares[1])));
    let scale = f32x4_splat((sum / (4 * input.len()) as f32 + epsilon).sqrt().recip());
    for ((out, &x), &gain) in out.iter_mut().zip(input).zip(gain) {
        *out = f32x4_mul(f32x4_mul(x, scale), gain);
    }
}

pub fn swiglu(gate: &mut [v128], up: &[v128]) {
    let exp = Exp::new();
    let (one, limit) = hoisted((f32x4_splat(1.0), f32x4_splat(60.0)));
    for (gate, &up) in gate.iter_mut().zip(up) {
        let denominator = f32x4_add(one, exp.of(f32x4_pmin(f32x4_neg(*gate), limit)));
        *gate = f32x4_div(f32x4_mul(*gate, up), denominator);
    }
}

pub fn add(target: &mut [v128], addend: &[v128]) {
    for (target, &addend) in target.iter_mut().zip(addend) {
        *target = f32x4_add(*target, addend);
    }
}
