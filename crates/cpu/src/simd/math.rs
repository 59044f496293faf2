//! What WebAssembly has no instruction for: half floats and the exponential.
#![allow(clippy::redundant_closure, reason = "on wasm, intrinsics cannot be passed as functions")]

use super::relaxed::multiply_add;
use weft_quant::simd::*;

/// The factor between an F16 number and the f32 that has the same exponent bits.
pub const F16_REBIAS: f32 = f32::from_bits((127 + 112) << 23);

/// Adding this to a float below 2²² rounds it to an integer, which then stands in the low bits.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// Makes eight 32-bit numbers from their low and their high halves.
#[inline(always)]
pub fn join_halves(low: v128, high: v128) -> [v128; 2] {
    [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high)]
}

/// Transposes four vectors of four 32-bit lanes.
#[inline(always)]
pub fn transpose([a, b, c, d]: [v128; 4]) -> [v128; 4] {
    let zip = |a, b| [i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b)];
    let (ac, bd) = (zip(a, c), zip(b, d));
    bytemuck::cast([zip(ac[0], bd[0]), zip(ac[1], bd[1])])
}

/// The sum of each vector's lanes.
#[inline(always)]
pub fn sums_of_lanes(vectors: [v128; 4]) -> v128 {
    let [a, b, c, d] = transpose(vectors);
    f32x4_add(f32x4_add(a, b), f32x4_add(c, d))
}

/// The highest of each vector's lanes.
#[inline(always)]
pub fn maxima_of_lanes(vectors: [v128; 4]) -> v128 {
    let [a, b, c, d] = transpose(vectors);
    f32x4_pmax(f32x4_pmax(a, b), f32x4_pmax(c, d))
}

/// Rounds eight floats to the nearest 16-bit integers, which they must fit.
#[inline(always)]
pub fn round_to_words([low, high]: [v128; 2]) -> v128 {
    let rounder = f32x4_splat(ROUNDER);
    i16x8_narrow_i32x4(i32x4_sub(f32x4_add(low, rounder), rounder), i32x4_sub(f32x4_add(high, rounder), rounder))
}

/// Eight BF16 numbers as f32.
#[inline(always)]
pub fn widen_bf16(x: v128) -> [v128; 2] {
    join_halves(ZERO, x)
}

/// Converts finite F16 numbers exactly.
#[derive(Clone, Copy)]
pub struct F16Reader {
    /// Masks the bits of an f32 that an F16 number fills. `upper_fields` is the same mask's upper half, in 16-bit
    /// lanes.
    fields: v128,
    upper_fields: v128,
    rebias: v128,
}

/// Widens the first four of eight F16 numbers. Unlike an [`F16Reader`], it is no slower for subnormal ones.
#[inline(always)]
pub fn widen_four_subnormals(x: v128) -> v128 {
    let bits = i32x4_extend_low_i16x8(x);
    let normal = i32x4_add(i32x4_shl(v128_and(bits, u32x4_splat(0x7fff)), 13), u32x4_splat(112 << 23));
    // Read as a normal number, a subnormal one has gained a leading 1 and lost half of its size.
    let subnormal = f32x4_sub(f32x4_add(normal, normal), f32x4_splat(1.0 / 16384.0));
    v128_or(f32x4_pmin(normal, subnormal), v128_and(bits, u32x4_splat(1 << 31)))
}

impl F16Reader {
    #[inline(always)]
    pub fn new() -> Self {
        hoisted(Self {
            fields: u32x4_splat(0x8fff_e000),
            upper_fields: u16x8_splat(0x8fff),
            rebias: f32x4_splat(F16_REBIAS),
        })
    }

    /// Widens eight numbers but leaves them divided by [`F16_REBIAS`], for callers that fold that factor in elsewhere.
    #[inline(always)]
    pub fn widen_unscaled(self, x: v128) -> [v128; 2] {
        join_halves(i16x8_shl(x, 13), v128_and(i16x8_shr(x, 3), self.upper_fields))
    }

    #[inline(always)]
    pub fn widen(self, x: v128) -> [v128; 2] {
        let [low, high] = self.widen_unscaled(x);
        [f32x4_mul(low, self.rebias), f32x4_mul(high, self.rebias)]
    }

    /// The same for only the first four numbers.
    #[inline(always)]
    pub fn widen_four_unscaled(self, x: v128) -> v128 {
        v128_and(i32x4_shr(join_halves(x, x)[0], 3), self.fields)
    }
}

/// The highest magnitude, or a NaN if there is one: magnitudes compare as integers do, and those of NaNs are highest.
#[inline(always)]
pub fn largest_magnitude(vectors: impl Iterator<Item = v128>) -> f32 {
    f32x4_extract_lane::<0>(max_of_integer_lanes(vectors.fold(ZERO, |most, x| i32x4_max(most, f32x4_abs(x)))))
}

/// eˣ within a few units in the last place, for x up to 80. Below -60 it is 0, which keeps denormals away.
#[derive(Clone, Copy)]
pub struct Exp {
    floor: v128,
    log2_e: v128,
    rounder: v128,
    minus_ln_2: [v128; 2],
    taylor: [v128; 6],
}

impl Exp {
    #[inline(always)]
    pub fn new() -> Self {
        // The first part of ln 2 has so few bits that its products are exact.
        const LN_2_HEAD: f64 = 355.0 / 512.0;
        const LN_2_TAIL: f64 = std::f64::consts::LN_2 - LN_2_HEAD;
        hoisted(Self {
            floor: f32x4_splat(-60.0),
            log2_e: f32x4_splat(std::f32::consts::LOG2_E),
            rounder: f32x4_splat(ROUNDER),
            minus_ln_2: [f32x4_splat(-LN_2_HEAD as f32), f32x4_splat(-LN_2_TAIL as f32)],
            taylor: [720.0f32, 120.0, 24.0, 6.0, 2.0, 1.0].map(|factorial| f32x4_splat(factorial.recip())),
        })
    }

    #[inline(always)]
    pub fn of(&self, x: v128) -> v128 {
        // x = n ln 2 + r, so the result is eʳ with n added to its exponent.
        let shifted = multiply_add(x, self.log2_e, self.rounder);
        let n = f32x4_sub(shifted, self.rounder);
        let r = multiply_add(n, self.minus_ln_2[1], multiply_add(n, self.minus_ln_2[0], x));
        let [first, rest @ .., one] = self.taylor;
        let series = rest.into_iter().chain([one, one]).fold(first, |sum, term| multiply_add(sum, r, term));
        v128_andnot(i32x4_add(series, i32x4_shl(shifted, 23)), f32x4_lt(x, self.floor))
    }
}

/// 2ˣ within 3 parts in a million, for x up to 0. It is exactly 1 at 0, and 0 below -80.
#[derive(Clone, Copy)]
pub struct Exp2 {
    floor: v128,
    rounder: v128,
    terms: [v128; 5],
}

impl Exp2 {
    #[inline(always)]
    pub fn new() -> Self {
        // The polynomial with the least relative error from -1/2 to 1/2.
        let terms = [0.009_582_853, 0.055_906_426, 0.240_240_99, 0.693_124_2, 1.0].map(|term| f32x4_splat(term));
        hoisted(Self { floor: f32x4_splat(-80.0), rounder: f32x4_splat(ROUNDER), terms })
    }

    #[inline(always)]
    pub fn of(&self, x: v128) -> v128 {
        let shifted = f32x4_add(x, self.rounder);
        let (rest, [first, others @ ..]) = (f32x4_sub(x, f32x4_sub(shifted, self.rounder)), self.terms);
        let series = others.into_iter().fold(first, |sum, term| multiply_add(sum, rest, term));
        v128_andnot(i32x4_add(series, i32x4_shl(shifted, 23)), f32x4_lt(x, self.floor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use half::f16;

    #[test]
    fn every_finite_half_widens_exactly_and_narrows_back() {
        for half in (0..=u16::MAX).map(f16::from_bits).filter(|half| half.is_finite()) {
            let vector = bytemuck::cast([half; 8]);
            let wide = F16Reader::new().widen(vector);
            assert_eq!(bytemuck::cast::<_, [u32; 8]>(wide), [half.to_f32().to_bits(); 8]);
            let four = f32x4_mul(F16Reader::new().widen_four_unscaled(vector), f32x4_splat(F16_REBIAS));
            assert_eq!(four, wide[0]);
        }
    }

    #[test]
    fn exp2_matches_the_standard_library() {
        let exp2 = |x| f32x4_extract_lane::<0>(Exp2::new().of(f32x4_splat(x)));
        for x in (-7999..0).map(|hundredths| hundredths as f32 / 100.0) {
            assert!((exp2(x) / x.exp2() - 1.0).abs() < 3e-6, "at {x}");
        }
        assert_eq!([exp2(0.0), exp2(-81.0), exp2(f32::MIN), exp2(f32::NEG_INFINITY)], [1.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn exp_matches_the_standard_library() {
        let exp = |x| f32x4_extract_lane::<0>(Exp::new().of(f32x4_splat(x)));
        for x in (-5999..8000).map(|hundredths| hundredths as f32 / 100.0) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 5e-7, "at {x}");
        }
        assert_eq!([exp(0.0), exp(-61.0), exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
    }
}
