//! A *partial* is a bundle's result over some of the keys. Partials of consecutive segments merge into that of all.

use crate::simd::*;
use bytemuck::{Pod, Zeroable, cast, cast_slice_mut};

/// The state of a softmax, with a lane for each query.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Softmax {
    /// The score to which the weights are relative.
    pub highest: v128,
    /// The sum of the weights.
    pub total: v128,
    /// The unit of the weighted sums of the values. It is 1 once partials have been merged.
    pub unit: v128,
}

impl Softmax {
    /// The highest score of a query that has seen no key.
    pub const LOWEST: f32 = f32::MIN;
    const LEN: usize = size_of::<Self>() / size_of::<v128>();
}

pub struct Partial<'a> {
    pub softmax: &'a mut Softmax,
    /// The weighted sums of the values: `[head_size / 8][query]`.
    pub sums: &'a mut [[v128; 2]],
}

/// The vectors in the partial of so many queries.
pub const fn partial_len(queries: usize, head_size: usize) -> usize {
    Softmax::LEN + queries * head_size / 4
}

impl<'a> Partial<'a> {
    /// Reads the start of `memory` as the partial of so many queries.
    #[inline(always)]
    pub fn within(memory: &'a mut [v128], queries: usize, head_size: usize) -> Self {
        let (softmax, sums) = memory[..partial_len(queries, head_size)].split_at_mut(Softmax::LEN);
        Self { softmax: &mut cast_slice_mut(softmax)[0], sums: sums.as_chunks_mut().0 }
    }

    /// Makes it the partial of no keys.
    pub fn clear(self) {
        *self.softmax = Softmax { highest: f32x4_splat(Softmax::LOWEST), total: ZERO, unit: f32x4_splat(1.0) };
        self.sums.fill(hoisted([ZERO; 2]));
    }

    /// Adds the partial of the next segment, which starts `memory`. For a query that saw none of it, nothing changes.
    pub fn merge(self, memory: &[v128], queries: usize) {
        let (next, sums) = memory.split_at(Softmax::LEN);
        let (next, exp2): (&Softmax, _) = (&bytemuck::cast_slice(next)[0], Exp2::new());
        let highest = f32x4_pmax(self.softmax.highest, next.highest);
        let (old, new) = (exp2.of(f32x4_sub(self.softmax.highest, highest)), exp2.of(f32x4_sub(next.highest, highest)));
        self.softmax.highest = highest;
        self.softmax.total = multiply_add(next.total, new, f32x4_mul(self.softmax.total, old));

        let [old, new]: [[f32; 4]; 2] = cast([old, f32x4_mul(new, next.unit)]);
        for (totals, sums) in self.sums.chunks_exact_mut(queries).zip(sums.as_chunks::<2>().0.chunks_exact(queries)) {
            unroll!(QUERY in [0, 1, 2, 3] {
                if let (Some(totals), Some(sums)) = (totals.get_mut(QUERY), sums.get(QUERY)) {
                    let merge = |total, sum| {
                        multiply_add(sum, f32x4_splat(new[QUERY]), f32x4_mul(total, f32x4_splat(old[QUERY])))
                    };
                    *totals = [merge(totals[0], sums[0]), merge(totals[1], sums[1])];
                }
            });
        }
    }

    /// Divides one query's weighted sum of values by the sum of its weights, and that of its `sink`. `out` is
    /// `[head_size / 8]`.
    pub fn finish(&self, query: usize, sink: Option<f32>, out: &mut [[v128; 2]]) {
        let [highest, total]: [[f32; 4]; 2] = cast([self.softmax.highest, self.softmax.total]);
        let scale = f32x4_splat((total[query] + sink.map_or(0.0, |score| (score - highest[query]).exp2())).recip());
        let sums = self.sums.chunks_exact(self.sums.len() / out.len());
        for (out, sums) in out.iter_mut().zip(sums) {
            *out = [f32x4_mul(sums[query][0], scale), f32x4_mul(sums[query][1], scale)];
        }
    }
}
