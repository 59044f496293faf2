//! The vector instructions of `weft_quant::simd`, and what the kernels build from them.

mod math;
mod relaxed;

pub use math::*;
pub use relaxed::*;
pub use weft_quant::simd::*;

/// Wasm has no prefetch instruction. But a tight loop of one load from each cache line has many of them under way at once,
/// where a kernel would wait for one after the other.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    std::hint::black_box(bytes.as_chunks::<64>().0.iter().fold(0, |any, line| any | line[63]));
}
