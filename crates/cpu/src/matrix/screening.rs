//! The two products that screening the output matrix takes: upper bounds for all rows, and exact sums for a few.

use super::packed::PackedMatrix;
use super::panel::QUADS;
use crate::sampling::shortlist::bits;
use crate::simd::{ZERO, prefetch, v128};
use crate::threads::{Partition, Pool, Tiles};

/// Threads claim so many quads at a time. Likely tokens lie close together, so the tiles must be small from the start.
const TILE: usize = 256;

/// Of a word of a set of rows, one bit for each quad that has any.
pub fn quads_of(word: u32) -> u32 {
    (word | word >> 1 | word >> 2 | word >> 3) & 0x1111_1111
}

impl PackedMatrix {
    pub fn has_bounds(&self) -> bool {
        self.bounds.is_some()
    }

    /// Writes for each row a number that its product with one token does not exceed.
    pub fn upper_bounds(&self, pool: &Pool, input: &[v128], scratch: &mut [v128], out: &mut [v128]) {
        let kernels = self.bounds.as_ref().expect("the matrix is split");
        let (prepared, len) = ((kernels.prepare)(pool, input, 1, scratch), out.len());
        Tiles::new(pool, out, len, Partition::Columns { unit: 16 * QUADS }).run(pool, |mut tile, _| {
            let (first, (whole, rest)) = (tile.columns().start / QUADS, tile.row(0).as_chunks_mut());
            (kernels.multiply_one)(&self.panels(first, whole.len()), prepared, whole);
            if !rest.is_empty() {
                let mut sums = [[ZERO; QUADS]];
                (kernels.multiply_one)(&self.panels(first + whole.len(), 1), prepared, &mut sums);
                rest.copy_from_slice(&sums[0][..rest.len()]);
            }
        });
    }

    /// Multiplies one token by the quads that have any of `rows`, a set with a bit for each. The sums are those of a whole
    /// mat-vec, bit for bit. `finish` gets each quad's number and its part of `out`.
    pub fn multiply_rows(
        &self,
        pool: &Pool,
        input: &[v128],
        scratch: &mut [v128],
        rows: &[u32],
        out: &mut [v128],
        finish: &(dyn Fn(usize, &mut [v128]) + Sync),
    ) {
        let (prepared, len) = ((self.kernels.prepare)(pool, input, 1, scratch), out.len());
        Tiles::new(pool, out, len, Partition::Grid { rows: 1, columns: TILE }).run(pool, |mut tile, _| {
            let (columns, out) = (tile.columns(), tile.row(0));
            let (mut chosen, mut count) = ([0; TILE + QUADS], 0);
            for (first, &word) in columns.clone().step_by(8).zip(&rows[columns.start / 8..]) {
                for bit in bits(quads_of(word)) {
                    (chosen[count], count) = (first + bit / 4, count + 1);
                }
            }
            // The last panel is filled up with a quad that it has already.
            let last = chosen[count.saturating_sub(1)];
            chosen[count..][..QUADS].fill(last);
            for &quads in &chosen.as_chunks().0[..count.div_ceil(QUADS)] {
                let (panel, mut sums) = (self.gather(quads, 1), [[ZERO; QUADS]]);
                panel.quads.into_iter().chain(panel.low_bits).for_each(prefetch);
                (self.kernels.multiply_one)(&panel, prepared, &mut sums);
                for (quad, sums) in quads.into_iter().zip(sums[0]) {
                    out[quad - columns.start] = sums;
                    finish(quad, &mut out[quad - columns.start..][..1]);
                }
            }
        });
    }
}
