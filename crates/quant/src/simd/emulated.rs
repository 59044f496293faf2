//! The WebAssembly vector instructions that the kernels use, lane by lane, as the specification defines them.
//! Inlined into the unrolled kernels, they would take minutes to compile.

use bytemuck::{Pod, Zeroable, cast};
use std::array::from_fn;
use std::cell::Cell;

#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct v128([u32; 4]);

pub const fn u32x4(a: u32, b: u32, c: u32, d: u32) -> v128 {
    v128([a, b, c, d])
}

pub fn u64x2(low: u64, high: u64) -> v128 {
    cast([low, high])
}

pub fn i16x8_extend_low_i8x16(x: v128) -> v128 {
    cast(cast::<_, [[i8; 8]; 2]>(x)[0].map(i16::from))
}

macro_rules! splats {
    ($($name:ident: [$lane:ty; $n:literal];)+) => {$(
        #[inline(never)]
        pub fn $name(x: $lane) -> v128 {
            cast([x; $n])
        }
    )+};
}

splats! {
    u8x16_splat: [u8; 16];
    u16x8_splat: [u16; 8];
    u32x4_splat: [u32; 4];
    u64x2_splat: [u64; 2];
    f32x4_splat: [f32; 4];
}

macro_rules! lanewise {
    ($($name:ident($($vector:ident),+ $(; $count:ident)?): [$lane:ty; $n:literal] => $result:expr;)+) => {$(
        #[inline(never)]
        pub fn $name($($vector: v128),+ $(, $count: u32)?) -> v128 {
            $(let $vector: [$lane; $n] = cast($vector);)+
            cast(from_fn::<_, $n, _>(|i| {
                $(let $vector = $vector[i];)+
                $result
            }))
        }
    )+};
}

lanewise! {
    v128_and(a, b): [u32; 4] => a & b;
    v128_andnot(a, b): [u32; 4] => a & !b;
    v128_or(a, b): [u32; 4] => a | b;
    v128_xor(a, b): [u32; 4] => a ^ b;
    i8x16_eq(a, b): [i8; 16] => -i8::from(a == b);
    u8x16_shr(a; count): [u8; 16] => a >> count;
    i16x8_add(a, b): [i16; 8] => a.wrapping_add(b);
    i16x8_sub(a, b): [i16; 8] => a.wrapping_sub(b);
    i16x8_mul(a, b): [i16; 8] => a.wrapping_mul(b);
    i16x8_shl(a; count): [i16; 8] => a << count;
    i16x8_shr(a; count): [i16; 8] => a >> count;
    u16x8_shr(a; count): [u16; 8] => a >> count;
    i32x4_add(a, b): [i32; 4] => a.wrapping_add(b);
    i32x4_sub(a, b): [i32; 4] => a.wrapping_sub(b);
    i32x4_mul(a, b): [i32; 4] => a.wrapping_mul(b);
    i32x4_abs(a): [i32; 4] => a.wrapping_abs();
    i32x4_min(a, b): [i32; 4] => a.min(b);
    i32x4_max(a, b): [i32; 4] => a.max(b);
    i32x4_shl(a; count): [i32; 4] => a << count;
    i32x4_shr(a; count): [i32; 4] => a >> count;
    u32x4_shr(a; count): [u32; 4] => a >> count;
    f32x4_convert_i32x4(a): [i32; 4] => a as f32;
    f32x4_abs(a): [f32; 4] => a.abs();
    f32x4_neg(a): [f32; 4] => -a;
    f32x4_add(a, b): [f32; 4] => a + b;
    f32x4_sub(a, b): [f32; 4] => a - b;
    f32x4_mul(a, b): [f32; 4] => a * b;
    f32x4_div(a, b): [f32; 4] => a / b;
    f32x4_lt(a, b): [f32; 4] => -i32::from(a < b);
    f32x4_le(a, b): [f32; 4] => -i32::from(a <= b);
    f32x4_pmin(a, b): [f32; 4] => if b < a { b } else { a };
    f32x4_pmax(a, b): [f32; 4] => if a < b { b } else { a };
    f32x4_relaxed_madd(a, b, c): [f32; 4] => a * b + c;
}

macro_rules! shuffles {
    ($($name:ident<$($index:ident),+>: [$lane:ty; $n:literal];)+) => {$(
        #[inline(never)]
        pub fn $name<$(const $index: usize),+>(a: v128, b: v128) -> v128 {
            let lanes: [$lane; 2 * $n] = cast([a, b]);
            cast([$(lanes[$index]),+])
        }
    )+};
}

shuffles! {
    i16x8_shuffle<A, B, C, D, E, F, G, H>: [i16; 8];
    i32x4_shuffle<A, B, C, D>: [i32; 4];
}

macro_rules! narrowings {
    ($($name:ident: [$wide:ty; $n:literal] => $narrow:ty;)+) => {$(
        #[inline(never)]
        pub fn $name(a: v128, b: v128) -> v128 {
            let lanes: [$wide; $n] = cast([a, b]);
            cast(lanes.map(|x| x.clamp(<$narrow>::MIN.into(), <$narrow>::MAX.into()) as $narrow))
        }
    )+};
}

narrowings! {
    i8x16_narrow_i16x8: [i16; 16] => i8;
    i16x8_narrow_i32x4: [i32; 8] => i16;
    u16x8_narrow_i32x4: [i32; 8] => u16;
}

#[inline(never)]
pub fn f32x4_extract_lane<const LANE: usize>(a: v128) -> f32 {
    f32::from_bits(a.0[LANE])
}

#[inline(never)]
pub fn i32x4_bitmask(a: v128) -> u8 {
    a.0.iter().rfold(0, |bits, lane| bits << 1 | (lane >> 31) as u8)
}

#[inline(never)]
pub fn i32x4_extract_lane<const LANE: usize>(a: v128) -> i32 {
    a.0[LANE] as i32
}

#[inline(never)]
pub fn u16x8_extend_low_u8x16(a: v128) -> v128 {
    cast(cast::<_, [[u8; 8]; 2]>(a)[0].map(u16::from))
}

#[inline(never)]
pub fn i32x4_extadd_pairwise_i16x8(a: v128) -> v128 {
    cast(cast::<_, [[i16; 2]; 4]>(a).map(|[even, odd]| i32::from(even) + i32::from(odd)))
}

#[inline(never)]
pub fn i32x4_extend_low_i16x8(a: v128) -> v128 {
    cast(cast::<_, [[i16; 4]; 2]>(a)[0].map(i32::from))
}

#[inline(never)]
pub fn i8x16_swizzle(table: v128, indices: v128) -> v128 {
    let table: [u8; 16] = cast(table);
    cast(cast::<_, [u8; 16]>(indices).map(|index| table.get(usize::from(index)).copied().unwrap_or(0)))
}

/// Engines differ on indices above 15, so those are a fault here.
#[inline(never)]
pub fn i8x16_relaxed_swizzle(table: v128, indices: v128) -> v128 {
    let table: [u8; 16] = cast(table);
    cast(cast::<_, [u8; 16]>(indices).map(|index| table[usize::from(index)]))
}

#[inline(never)]
pub fn i32x4_dot_i16x8(a: v128, b: v128) -> v128 {
    let [a, b] = [a, b].map(|x| cast::<_, [i16; 8]>(x).map(i32::from));
    cast(from_fn::<_, 4, _>(|i| (a[2 * i] * b[2 * i]).wrapping_add(a[2 * i + 1] * b[2 * i + 1])))
}

/// What an engine's relaxed dot products do with a second operand above 127.
#[derive(Clone, Copy, Debug)]
pub struct RelaxedDot {
    pub signed: bool,
    pub pair_sums: PairSums,
}

/// What becomes of a sum of two products that does not fit 16 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PairSums {
    Saturate,
    Wrap,
    Exact,
}

thread_local! {
    /// The engine that is being emulated. Tests go through all of them.
    pub static RELAXED_DOT: Cell<RelaxedDot> =
        const { Cell::new(RelaxedDot { signed: false, pair_sums: PairSums::Saturate }) };
}

fn relaxed_pair_sums(a: v128, b: v128) -> [i32; 8] {
    let RelaxedDot { signed, pair_sums } = RELAXED_DOT.get();
    let a = cast::<_, [i8; 16]>(a).map(i32::from);
    let b = cast::<_, [u8; 16]>(b).map(|byte| if signed { i32::from(byte as i8) } else { byte.into() });
    from_fn(|i| a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]).map(|sum| match pair_sums {
        PairSums::Saturate => sum.clamp(i16::MIN.into(), i16::MAX.into()),
        PairSums::Wrap => (sum as i16).into(),
        PairSums::Exact => sum,
    })
}

#[inline(never)]
pub fn i16x8_relaxed_dot_i8x16_i7x16(a: v128, b: v128) -> v128 {
    cast(relaxed_pair_sums(a, b).map(|sum| sum as i16))
}

#[inline(never)]
pub fn i32x4_relaxed_dot_i8x16_i7x16_add(a: v128, b: v128, c: v128) -> v128 {
    let pairs = relaxed_pair_sums(a, b);
    i32x4_add(c, cast(from_fn::<_, 4, _>(|i| pairs[2 * i] + pairs[2 * i + 1])))
}
