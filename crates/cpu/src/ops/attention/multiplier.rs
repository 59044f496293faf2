//! The small matrix product that attention takes twice: of queries and keys, and of softmax weights and values.
//!
//! Keys and values come as *pairs* of 16-bit integers, one pair to a lane. Each *step* of a sum multiplies the pairs of
//! eight columns by one pair of *factors* of each query.

use crate::simd::*;
use bytemuck::Pod;
use weft_core::backend::WORD_BITS;

/// A *bundle* is up to so many queries, which share each load of keys or values.
pub const BUNDLE: usize = 4;
/// The most terms in one sum.
pub const TERMS: usize = 64;

/// One query's factors for one sum. Integers take only its first half.
pub type Factors = [v128; TERMS / 4];

/// The arithmetic of that product.
pub trait Multiplier {
    /// Four pairs, as the instructions take them.
    type Pairs: Pod;
    /// A running sum for four columns.
    type Sum: Pod;
    /// Whether sums are the same in any order.
    const IS_EXACT: bool;

    fn pairs(integers: v128) -> Self::Pairs;
    /// Writes the factors of eight terms, which are in the [`unit`] of all of them.
    fn set_factors(factors: &mut Factors, eighth: usize, floats: [v128; 2]);
    /// One step's factors, repeated for four columns.
    fn factors(factors: &Factors, step: usize) -> Self::Pairs;
    fn add(sum: Self::Sum, pairs: Self::Pairs, factors: Self::Pairs) -> Self::Sum;
    fn floats(sum: Self::Sum) -> v128;
}

/// The smallest unit in which some factors fit 16 bits, and any sum of their products fits 32. Each lane is a query of its
/// own, with the sum and the largest of its factors' magnitudes. A sum that is NaN stays so.
#[inline(always)]
pub fn unit(sum: v128, largest: v128) -> v128 {
    // Rounding may add a half to each factor.
    const MOST_IN_ALL: f32 = ((1 << (31 - WORD_BITS)) - TERMS) as f32;
    let by_sum = f32x4_mul(sum, f32x4_splat(MOST_IN_ALL.recip()));
    f32x4_pmax(f32x4_pmax(by_sum, f32x4_mul(largest, f32x4_splat(1.0 / 32767.0))), f32x4_splat(1e-30))
}

/// x86 multiplies eight pairs of integers in the time of four floats.
pub struct Integers;

impl Multiplier for Integers {
    type Pairs = v128;
    type Sum = v128;
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn pairs(integers: v128) -> v128 {
        integers
    }

    #[inline(always)]
    fn set_factors(factors: &mut Factors, eighth: usize, floats: [v128; 2]) {
        factors[eighth] = round_to_words(floats);
    }

    #[inline(always)]
    fn factors(factors: &Factors, step: usize) -> v128 {
        u32x4_splat(bytemuck::cast_ref::<_, [u32; TERMS]>(factors)[step])
    }

    #[inline(always)]
    fn add(sum: v128, pairs: v128, factors: v128) -> v128 {
        i32x4_add(sum, i32x4_dot_i16x8(pairs, factors))
    }

    #[inline(always)]
    fn floats(sum: v128) -> v128 {
        f32x4_convert_i32x4(sum)
    }
}

/// Arm takes four instructions for what [`Integers`] does in a step, and two for the same in floats.
pub struct Floats;

impl Multiplier for Floats {
    /// The first and the second of each pair. Their sums stay apart, so that neither waits for the other.
    type Pairs = [v128; 2];
    type Sum = [v128; 2];
    const IS_EXACT: bool = false;

    #[inline(always)]
    fn pairs(integers: v128) -> [v128; 2] {
        [f32x4_convert_i32x4(i32x4_shr(i32x4_shl(integers, 16), 16)), f32x4_convert_i32x4(i32x4_shr(integers, 16))]
    }

    #[inline(always)]
    fn set_factors(factors: &mut Factors, eighth: usize, floats: [v128; 2]) {
        factors.as_chunks_mut().0[eighth] = floats;
    }

    #[inline(always)]
    fn factors(factors: &Factors, step: usize) -> [v128; 2] {
        let [first, second] = bytemuck::cast_ref::<_, [[u32; 2]; TERMS / 2]>(factors)[step];
        [u32x4_splat(first), u32x4_splat(second)]
    }

    #[inline(always)]
    fn add(sum: [v128; 2], pairs: [v128; 2], factors: [v128; 2]) -> [v128; 2] {
        [multiply_add(pairs[0], factors[0], sum[0]), multiply_add(pairs[1], factors[1], sum[1])]
    }

    #[inline(always)]
    fn floats([first, second]: [v128; 2]) -> v128 {
        f32x4_add(first, second)
    }
}

/// The sums of eight columns for `N` queries. `columns` is `[step]`, with an even number of steps.
#[inline(always)]
pub fn multiply<M: Multiplier, const N: usize>(
    factors: &[Factors; BUNDLE],
    columns: &[[M::Pairs; 2]],
) -> [[v128; 2]; N] {
    let mut sums: [[M::Sum; 2]; N] = bytemuck::Zeroable::zeroed();
    for (index, steps) in columns.as_chunks::<2>().0.iter().take(TERMS / 4).enumerate() {
        unroll!(STEP in [0, 1] {
            unroll!(QUERY in [0, 1, 2, 3] {
                if let Some([low, high]) = sums.get_mut(QUERY) {
                    let factors = M::factors(&factors[QUERY], 2 * index + STEP);
                    (*low, *high) = (M::add(*low, steps[STEP][0], factors), M::add(*high, steps[STEP][1], factors));
                }
            });
        });
    }
    let mut floats = [[ZERO; 2]; N];
    for (floats, [low, high]) in floats.iter_mut().zip(sums) {
        *floats = [M::floats(low), M::floats(high)];
    }
    floats
}
