//! What the driver and the kernels of a mat-mul agree on. A kernel multiplies one panel of 16 rows.

use crate::simd::v128;
use crate::threads::Pool;
use bytemuck::{Pod, Zeroable};
use weft_core::backend::ROW_RUN;

/// The rows in a panel. One token's outputs for them fill a cache line.
pub const PANEL: usize = ROW_RUN;
/// The quads in a panel.
pub const QUADS: usize = PANEL / 4;
/// A *run* is up to so many tokens, which are multiplied by a panel in one go. Their activations should fit the
/// second-level cache.
pub const TOKEN_RUN: usize = 64;

/// The packed bytes of each of a panel's quads, or of each stream of several consecutive panels.
#[derive(Clone, Copy, Default)]
pub struct Panel<'a> {
    pub quads: [&'a [u8]; QUADS],
    /// Empty unless the matrix is [`Split`](super::split::Split).
    pub low_bits: [&'a [u8]; QUADS],
    pub table: [u8; 16],
}

/// Walks four slices together, `stride` bytes at a time.
#[inline(always)]
pub fn side_by_side([a, b, c, d]: [&[u8]; 4], stride: usize) -> impl Iterator<Item = [&[u8]; 4]> {
    let zipped =
        a.chunks_exact(stride).zip(b.chunks_exact(stride)).zip(c.chunks_exact(stride)).zip(d.chunks_exact(stride));
    zipped.map(|(((a, b), c), d)| [a, b, c, d])
}

/// A panel's outputs for one token: `[quad]`, with a lane for each row of the quad.
pub type PanelSums = [v128; QUADS];

/// The sums of a panel for each token of a run. All are zero before a kernel is called.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Accumulators {
    /// The kernel's results. Whoever takes them sets them back to zero.
    pub totals: [PanelSums; TOKEN_RUN],
    /// What a quantised kernel has of a strip or a group that is not yet complete.
    pub partials: [PanelSums; TOKEN_RUN],
    pub carries: [PanelSums; TOKEN_RUN],
}

/// The functions that differ between tensor types.
pub struct MatrixKernels {
    /// The scheme's table. Types that share their kernels may differ in it.
    pub table: [u8; 16],
    /// The bytes of a quad, and of its low bits.
    pub quad_bytes: fn(columns: usize) -> [usize; 2],
    pub pack: fn(rows: [&[u8]; 4], quad: [&mut [u8]; 2]),
    pub read_row: fn(&Panel<'_>, row: usize, out: &mut [v128]),
    /// Converts the input, `[token][columns / 4]`, into what the two kernels below take. It may use `scratch` for that.
    pub prepare: for<'a> fn(&Pool, input: &'a [v128], tokens: usize, scratch: &'a mut [v128]) -> &'a [v128],
    /// The kernel for a single token. It takes as many consecutive panels as `out` has room for.
    pub multiply_one: fn(&Panel<'_>, prepared: &[v128], out: &mut [PanelSums]),
    /// The kernel for a run of tokens.
    pub multiply_many: fn(&Panel<'_>, prepared: &[v128], Run, &mut Accumulators),
}

/// One run of a mat-mul's tokens.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: usize,
    pub len: usize,
    /// The length of all runs but the last.
    pub stride: usize,
}

impl Run {
    /// Cuts tokens into runs of nearly equal length, since a short run would unpack the weights for little.
    pub fn all(tokens: usize) -> impl ExactSizeIterator<Item = Self> + Clone {
        let stride = tokens.div_ceil(tokens.div_ceil(TOKEN_RUN)).next_multiple_of(4).min(tokens);
        (0..tokens).step_by(stride).map(move |first| Self { first, len: stride.min(tokens - first), stride })
    }
}
