//! Integer dot products of a quad's codes with eight-bit activations, in each set of instructions that may be fastest.
//!
//! All give the same, exact integers. `packing.rs` draws the *straight* and *crossed* vectors of codes that they take.
#![allow(clippy::redundant_closure, reason = "on wasm, intrinsics cannot be passed as functions")]

use crate::simd::*;
use bytemuck::Pod;

/// How much of a group's sum is sure to fit 16 bits. Only the dot products that sum in such lanes care.
#[derive(Clone, Copy)]
pub enum Fit {
    /// That over half of the columns, with its part of the start.
    Half,
    /// That over a quarter, with or without such a part.
    Quarter,
    /// That over a quarter, but only with its own zero point taken off. The start is then [`start_of_quarters`].
    CentredQuarter,
}

/// What the straight and the crossed vectors each start from, given the sums of a group's activations as `[column % 8]`.
#[inline(always)]
pub fn start_of_quarters(sums: v128, zero: i16) -> v128 {
    let pairs = i32x4_dot_i16x8(sums, u16x8_splat((-zero).cast_unsigned()));
    i16x8_narrow_i32x4(pairs, pairs)
}

/// One way to multiply codes by activations.
pub trait Dot: Copy {
    /// Eight activations, as the instructions take them.
    type Activations: Pod + Send + Sync;
    /// Sixteen codes, as the instructions take them.
    type Codes: Copy;
    /// The vector registers that may hold codes: half of the processor's.
    const REGISTERS: usize = 8;
    /// Whether it takes the codes of even and of odd columns as signed bytes, 128 less than they are.
    const SIGNED: [bool; 2] = [false; 2];
    /// Whether it has a [`Self::sum_nibbles`].
    const TAKES_NIBBLES: bool = false;
    /// Whether what [`Self::sum`] starts from has lanes of 16 bits, and so cannot be an earlier sum.
    const STARTS_IN_HALVES: bool = false;

    /// Loads the constants that the instructions need, [`hoisted`] out of the kernel's loops.
    fn new() -> Self;
    /// Converts a vector that holds the same eight activations in both of its halves.
    fn activations(bytes: v128) -> Self::Activations;
    fn codes(bytes: v128) -> Self::Codes;

    /// What [`Self::sum`] starts from, if it is to add all four `parts`. Each goes with one of every four columns.
    #[inline(always)]
    fn start(parts: v128) -> v128 {
        let pairs = i32x4_add(parts, swap_neighbours(parts));
        i32x4_add(pairs, i32x4_shuffle::<2, 3, 0, 1>(pairs, pairs))
    }

    /// Returns `start` plus the sum of the products, with a lane for each row of the quad. `codes` is
    /// `[columns / 8][straight, crossed]`, and `activations` is `[columns / 8]`.
    fn sum(self, codes: &[[Self::Codes; 2]], activations: &[Self::Activations], start: v128, fit: Fit) -> v128;

    /// The same sum for a block of four-bit codes as they are stored, in fewer instructions than unpacking takes.
    fn sum_nibbles(self, _stored: &[v128; 4], _activations: &[Self::Activations], _start: v128) -> v128 {
        unreachable!("it does not take nibbles")
    }
}

/// Sums the products of the straight vectors and those of the crossed ones, each in an accumulator of their own. The
/// crossed one's lanes are then swapped back into the order of the rows.
#[inline(always)]
fn accumulate<C: Copy, A: Copy>(
    codes: &[[C; 2]],
    activations: &[A],
    mut sums: [v128; 2],
    add: impl Fn(v128, C, A) -> v128,
) -> [v128; 2] {
    unroll!(EIGHTH in [0, 1, 2, 3] {
        if let Some(&[straight, crossed]) = codes.get(EIGHTH) {
            sums = [add(sums[0], straight, activations[EIGHTH]), add(sums[1], crossed, activations[EIGHTH])];
        }
    });
    [sums[0], swap_neighbours(sums[1])]
}

#[inline(always)]
fn narrow_starts(start: v128, fit: Fit) -> [v128; 2] {
    [start, if matches!(fit, Fit::CentredQuarter) { start } else { ZERO }]
}

/// Adds two accumulators of 16-bit lanes, and the two lanes of each row.
#[inline(always)]
fn widen_sums([straight, crossed]: [v128; 2], fit: Fit, widen: impl Fn(v128) -> v128) -> v128 {
    if matches!(fit, Fit::Half) {
        widen(i16x8_add(straight, crossed))
    } else {
        i32x4_add(widen(straight), widen(crossed))
    }
}

/// The part of [`Dot`] that multiplies 16-bit numbers. Two codes, read as one such number, are `even + 256 * odd`. So only
/// the odd one is unpacked, and its activation takes off again what it adds to the even one's product.
macro_rules! takes_words {
    () => {
        type Activations = [v128; 2];
        type Codes = [v128; 2];

        #[inline(always)]
        fn new() -> Self {
            Self
        }

        #[inline(always)]
        fn activations(bytes: v128) -> [v128; 2] {
            let even_times_256 = i16x8_shl(bytes, 8);
            [i16x8_shr(even_times_256, 8), i16x8_sub(i16x8_shr(bytes, 8), even_times_256)]
        }

        #[inline(always)]
        fn codes(bytes: v128) -> [v128; 2] {
            [bytes, i16x8_shr(bytes, 8)]
        }
    };
}

/// SIMD128's dot product of 16-bit numbers. `WIDE` says whether there are codes above 127.
#[derive(Clone, Copy)]
pub struct Widened<const WIDE: bool>;

impl<const WIDE: bool> Dot for Widened<WIDE> {
    takes_words!();
    const SIGNED: [bool; 2] = [false, WIDE];

    #[inline(always)]
    fn sum(self, codes: &[[[v128; 2]; 2]], activations: &[[v128; 2]], start: v128, _: Fit) -> v128 {
        let [straight, crossed] = accumulate(codes, activations, [start, ZERO], |sum, codes, [even, odd]| {
            i32x4_add(i32x4_add(sum, i32x4_dot_i16x8(codes[0], even)), i32x4_dot_i16x8(codes[1], odd))
        });
        i32x4_add(straight, crossed)
    }
}

/// Plain 16-bit multiplications, for narrow codes in the SIMD128 build on Arm. [`Widened`] takes twice as many
/// instructions there.
#[derive(Clone, Copy)]
pub struct OneWay;

impl Dot for OneWay {
    takes_words!();
    const REGISTERS: usize = 16;
    const STARTS_IN_HALVES: bool = true;

    #[inline(always)]
    fn start(parts: v128) -> v128 {
        TwoWay::start(parts)
    }

    #[inline(always)]
    fn sum(self, codes: &[[[v128; 2]; 2]], activations: &[[v128; 2]], start: v128, fit: Fit) -> v128 {
        let sums = accumulate(codes, activations, narrow_starts(start, fit), |sum, codes, [even, odd]| {
            i16x8_add(i16x8_add(sum, i16x8_mul(codes[0], even)), i16x8_mul(codes[1], odd))
        });
        widen_sums(sums, fit, |sums| i32x4_extadd_pairwise_i16x8(sums))
    }
}

/// Sums two products at a time into each 16-bit lane, for narrow codes on x86 without VNNI. The sums may wrap on the
/// way.
#[derive(Clone, Copy)]
pub struct TwoWay {
    ones: v128,
}

impl Dot for TwoWay {
    type Activations = v128;
    type Codes = v128;
    const STARTS_IN_HALVES: bool = true;

    #[inline(always)]
    fn new() -> Self {
        Self { ones: hoisted(u16x8_splat(1)) }
    }

    #[inline(always)]
    fn activations(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn codes(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn start(parts: v128) -> v128 {
        let pairs = i32x4_add(parts, swap_neighbours(parts));
        i16x8_shuffle::<0, 4, 0, 4, 0, 4, 0, 4>(pairs, pairs)
    }

    #[inline(always)]
    fn sum(self, codes: &[[v128; 2]], activations: &[v128], start: v128, fit: Fit) -> v128 {
        let sums = accumulate(codes, activations, narrow_starts(start, fit), |sum, codes, activations| {
            i16x8_add(sum, i16x8_relaxed_dot_i8x16_i7x16(activations, codes))
        });
        widen_sums(sums, fit, |sums| i32x4_dot_i16x8(sums, self.ones))
    }
}

/// Sums four products at a time into each 32-bit lane, as VNNI and Arm do. `SIGNED` says how the engine reads a byte
/// above 127, and `WIDE` whether there are such codes.
#[derive(Clone, Copy)]
pub struct FourWay<const SIGNED: bool, const WIDE: bool, const ARM: bool> {
    low_nibbles: v128,
}

impl<const SIGNED: bool, const WIDE: bool, const ARM: bool> Dot for FourWay<SIGNED, WIDE, ARM> {
    type Activations = v128;
    type Codes = v128;
    const REGISTERS: usize = if ARM { 16 } else { 8 };
    const SIGNED: [bool; 2] = [SIGNED && WIDE; 2];
    const TAKES_NIBBLES: bool = ARM || !SIGNED;

    #[inline(always)]
    fn new() -> Self {
        Self { low_nibbles: hoisted(u8x16_splat(15)) }
    }

    #[inline(always)]
    fn activations(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn codes(bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn sum(self, codes: &[[v128; 2]], activations: &[v128], start: v128, _: Fit) -> v128 {
        let [straight, crossed] = accumulate(codes, activations, [start, ZERO], |sum, codes, activations| {
            i32x4_relaxed_dot_i8x16_i7x16_add(activations, codes, sum)
        });
        i32x4_add(straight, crossed)
    }

    /// Arm shifts bytes in one instruction. VNNI multiplies by whole bytes, which gives the straight products plus 16
    /// times the crossed ones.
    #[inline(always)]
    fn sum_nibbles(self, stored: &[v128; 4], activations: &[v128], start: v128) -> v128 {
        let (mut straight, mut other) = (start, if ARM { ZERO } else { start });
        unroll!(EIGHTH in [0, 1, 2, 3] {
            let (bytes, activations) = (stored[EIGHTH], activations[EIGHTH]);
            straight = i32x4_relaxed_dot_i8x16_i7x16_add(activations, v128_and(bytes, self.low_nibbles), straight);
            other = i32x4_relaxed_dot_i8x16_i7x16_add(activations, if ARM { u8x16_shr(bytes, 4) } else { bytes }, other);
        });
        let crossed = if ARM { other } else { i32x4_shr(i32x4_sub(other, straight), 4) };
        i32x4_add(straight, swap_neighbours(crossed))
    }
}
