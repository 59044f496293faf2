//! Ways to multiply codes by eight-bit activations. All give the same integers on every engine, because a
//! relaxed dot product only ever sees a second operand below 128.

use crate::backend::cpu::simd::*;
use bytemuck::Pod;

/// Which instructions the kernels multiply with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DotKind {
    /// Plain SIMD128: [`Widened`].
    Widened,
    /// x86 without VNNI: [`Pairs`].
    Pairs,
    /// VNNI and Arm: [`Quads`] and [`SplitQuads`].
    Quads,
}

impl DotKind {
    /// An engine whose four-way dot product saturates builds it from the two-way one, which is then faster alone.
    pub fn probe() -> Self {
        if !RELAXED {
            return Self::Widened;
        }
        let (a, b) = hoisted((u8x16_splat(127), u8x16_splat(255)));
        let saturated = i32x4_extract_lane::<0>(i32x4_relaxed_dot_i8x16_i7x16_add(a, b, ZERO)) == 2 * 0x7fff;
        if saturated { Self::Pairs } else { Self::Quads }
    }
}

pub trait Dot {
    /// A block's activations, as the instructions take them.
    type Activations: Pod + Send + Sync;
    /// A vector of codes, likewise.
    type Codes: Copy;

    fn activations(bytes: [v128; 2]) -> Self::Activations;
    fn codes(bytes: v128) -> Self::Codes;

    /// What an accumulator's lanes start from to take the zero point off. `sums` has the sums of the
    /// activations in columns 0 and 1, and in columns 2 and 3, of every four.
    #[inline(always)]
    fn start(zero: i16, sums: [i32; 2]) -> u32 {
        (-i32::from(zero) * (sums[0] + sums[1])) as u32
    }

    /// For each row of a quad, the sum of `codes` times the activations from column `first` on.
    fn sum(codes: &[Self::Codes], activations: &Self::Activations, first: usize, start: v128) -> v128;
}

/// Runs one accumulator down the even vectors of `codes` and another down the odd ones.
#[inline(always)]
fn accumulate<C: Copy>(codes: &[C], sums: [v128; 2], step: impl Fn(v128, C, usize) -> v128) -> [v128; 2] {
    let mut sums = sums;
    unroll!(PAIR in [0, 1, 2, 3] {
        if let Some(&[straight, crossed]) = codes.as_chunks().0.get(PAIR) {
            let column = [0, 8, 16, 24][PAIR];
            sums = [step(sums[0], straight, column), step(sums[1], crossed, column)];
        }
    });
    sums
}

#[inline(always)]
fn uncross([straight, crossed]: [v128; 2]) -> v128 {
    i32x4_add(straight, swap_neighbours(crossed))
}

/// 16-bit products, of the even columns and of the odd ones.
pub struct Widened;

impl Dot for Widened {
    type Activations = [[u8; 32]; 2];
    type Codes = [v128; 2];

    #[inline(always)]
    fn activations(bytes: [v128; 2]) -> Self::Activations {
        bytemuck::cast([bytes.map(|x| i16x8_shr(i16x8_shl(x, 8), 8)), bytes.map(|x| i16x8_shr(x, 8))])
    }

    #[inline(always)]
    fn codes(bytes: v128) -> Self::Codes {
        [v128_and(bytes, u16x8_splat(255)), u16x8_shr(bytes, 8)]
    }

    #[inline(always)]
    fn sum(codes: &[Self::Codes], [even, odd]: &Self::Activations, first: usize, start: v128) -> v128 {
        uncross(accumulate(codes, [start, ZERO], |sum, codes, column| {
            let sum = i32x4_add(sum, i32x4_dot_i16x8(codes[0], load_twice(even, first + column)));
            i32x4_add(sum, i32x4_dot_i16x8(codes[1], load_twice(odd, first + column)))
        }))
    }
}

macro_rules! byte_activations {
    () => {
        type Activations = [u8; 32];

        #[inline(always)]
        fn activations(bytes: [v128; 2]) -> Self::Activations {
            bytemuck::cast(bytes)
        }
    };
}

/// Two products to a 16-bit lane, summed there. The sums may wrap on the way, but end within 16 bits: a lane takes
/// half of a group, and no form's `group / 2 * 127 * |code - zero|` is above 32,512.
pub struct Pairs;

impl Dot for Pairs {
    byte_activations!();
    type Codes = v128;

    #[inline(always)]
    fn codes(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn start(zero: i16, sums: [i32; 2]) -> u32 {
        bytemuck::cast(sums.map(|sum| (sum as i16).wrapping_mul(-zero)))
    }

    #[inline(always)]
    fn sum(codes: &[v128], activations: &[u8; 32], first: usize, start: v128) -> v128 {
        let [straight, crossed] = accumulate(codes, [start, ZERO], |sum, codes, column| {
            i16x8_add(sum, i16x8_relaxed_dot_i8x16_i7x16(load_twice(activations, first + column), codes))
        });
        i32x4_dot_i16x8(i16x8_add(straight, swap_neighbours(crossed)), u16x8_splat(1))
    }
}

/// Four products to a 32-bit lane.
pub struct Quads;

impl Dot for Quads {
    byte_activations!();
    type Codes = v128;

    #[inline(always)]
    fn codes(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn sum(codes: &[v128], activations: &[u8; 32], first: usize, start: v128) -> v128 {
        uncross(accumulate(codes, [start, ZERO], |sum, codes, column| {
            i32x4_relaxed_dot_i8x16_i7x16_add(load_twice(activations, first + column), codes, sum)
        }))
    }
}

/// [`Quads`] for eight-bit codes, a nibble at a time.
pub struct SplitQuads;

impl Dot for SplitQuads {
    byte_activations!();
    type Codes = [v128; 2];

    #[inline(always)]
    fn codes(bytes: v128) -> Self::Codes {
        [v128_and(bytes, u8x16_splat(15)), v128_and(u16x8_shr(bytes, 4), u8x16_splat(15))]
    }

    #[inline(always)]
    fn sum(codes: &[Self::Codes], activations: &[u8; 32], first: usize, start: v128) -> v128 {
        let nibble = |which: usize, start| {
            uncross(accumulate(codes, [start, ZERO], |sum, codes, column| {
                i32x4_relaxed_dot_i8x16_i7x16_add(load_twice(activations, first + column), codes[which], sum)
            }))
        };
        i32x4_add(nibble(0, start), i32x4_shl(nibble(1, ZERO), 4))
    }
}
