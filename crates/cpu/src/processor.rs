//! Finds out what the engine makes of wasm's instructions on this processor.
//!
//! It looks at results that the specification leaves open. Unlike a timing, that gives the same answer each time.

use crate::simd::*;

/// The processors that have kernels of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    pub relaxed_dot: RelaxedDotKind,
    /// Arm has twice the vector registers of x86, and no single instruction for a dot product of 16-bit numbers.
    pub is_arm: bool,
}

/// How the relaxed dot product of bytes reads a second operand above 127.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelaxedDotKind {
    /// The SIMD128 build has none.
    Absent,
    /// It overflows, since the engine builds it from x86's two-way dot product.
    Overflows,
    /// As 0 to 255, which AVX-VNNI does.
    Unsigned,
    /// As -128 to 127, which Arm and AVX-VNNI-INT8 do.
    Signed,
}

impl Processor {
    pub fn probe() -> Self {
        // x86 sets the sign of a NaN that it makes, and Arm does not.
        let zero = hoisted(ZERO);
        Self { relaxed_dot: RelaxedDotKind::probe(), is_arm: i32x4_extract_lane::<0>(f32x4_div(zero, zero)) > 0 }
    }
}

impl RelaxedDotKind {
    fn probe() -> Self {
        if !RELAXED {
            return Self::Absent;
        }
        let dot = |activation: i8, code: u8| {
            let (a, b) = hoisted((u8x16_splat(activation as u8), u8x16_splat(code)));
            i32x4_extract_lane::<0>(i32x4_relaxed_dot_i8x16_i7x16_add(a, b, ZERO))
        };
        let extremes = [(127, 255), (-127, 255), (127, 128), (-127, 128)];
        let reads_as = |value: fn(u8) -> i32| extremes.iter().all(|&(a, b)| dot(a, b) == 4 * i32::from(a) * value(b));
        if reads_as(|code| code.into()) {
            Self::Unsigned
        } else if reads_as(|code| (code as i8).into()) {
            Self::Signed
        } else {
            Self::Overflows
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_probe_tells_the_engines_apart() {
        for (signed, pair_sums, expected) in [
            (false, PairSums::Saturate, RelaxedDotKind::Overflows), // pmaddubsw
            (false, PairSums::Wrap, RelaxedDotKind::Overflows),
            (false, PairSums::Exact, RelaxedDotKind::Unsigned), // vpdpbusd
            (true, PairSums::Exact, RelaxedDotKind::Signed),    // sdot
            (true, PairSums::Wrap, RelaxedDotKind::Signed),     // smull
        ] {
            RELAXED_DOT.set(RelaxedDot { signed, pair_sums });
            assert_eq!(Processor::probe().relaxed_dot, expected);
        }
    }
}
