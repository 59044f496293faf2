//! A matrix in the heap.
//!
//! Four interleaved rows make a *quad*, and four quads a *panel*, which is what a kernel takes. A matrix lies as
//! `[quad of the panel][panel][quad_bytes]`: the first quads of all panels, then the second ones, and so on. Generation
//! thus reads four long *streams* at once, which gets one core more bandwidth than a single stream does. The low bits
//! of a split matrix follow each stream. Each stream is an allocation of its own, as none can be above 2 GiB in wasm.

use super::kernels::{BoundKernels, kernels_for};
use super::panel::{MatrixKernels, PANEL, Panel, QUADS};
use crate::processor::Processor;
use crate::simd::{ZERO, unroll, v128};
use crate::threads::{Partition, Pool, Tiles};
use bytemuck::{cast_slice, cast_slice_mut};
use std::mem::MaybeUninit;
use std::ops::Range;
use weft_core::backend::WeightShape;

/// The bytes in a page of the operating system.
const PAGE: usize = 4096;

pub struct PackedMatrix {
    pub shape: WeightShape,
    pub(super) kernels: MatrixKernels,
    pub(super) bounds: Option<BoundKernels>,
    /// The bytes of a quad, and of its low bits.
    quad_bytes: [usize; 2],
    /// The packed bytes, held as vectors for their alignment. They are empty until the first rows arrive.
    streams: [Vec<v128>; QUADS],
}

impl PackedMatrix {
    /// The memory that a matrix takes once it is packed.
    pub fn bytes(shape: WeightShape, processor: Processor, threads: usize) -> u64 {
        let [bytes, low_bytes] = (kernels_for(shape, processor, threads).0.quad_bytes)(shape.columns);
        (QUADS * shape.rows.div_ceil(PANEL)) as u64 * (bytes + low_bytes) as u64
    }

    /// Reserves the matrix's memory without touching it, so a model that turns out not to fit has cost nothing.
    pub fn reserve(shape: WeightShape, processor: Processor, threads: usize) -> Option<Self> {
        let (kernels, bounds) = kernels_for(shape, processor, threads);
        let quad_bytes = (kernels.quad_bytes)(shape.columns);
        let bytes = Self::bytes(shape, processor, threads) / QUADS as u64;
        let mut streams = <[Vec<v128>; QUADS]>::default();
        for stream in &mut streams {
            stream.try_reserve_exact(bytes.div_ceil(16).try_into().ok()?).ok()?;
        }
        Some(Self { shape, kernels, bounds, quad_bytes, streams })
    }

    /// The first write to each page makes the system map it. That takes longer than packing, so the threads share it.
    fn zero(stream: &mut Vec<v128>, pool: &Pool) {
        let spare = stream.spare_capacity_mut();
        let len = spare.len();
        let tiles = Tiles::new(pool, spare, len, Partition::Columns { unit: PAGE / size_of::<v128>() });
        tiles.run(pool, |mut tile, _| tile.row(0).fill(MaybeUninit::new(ZERO)));
        // SAFETY: the tiles cover all that was spare.
        unsafe { stream.set_len(stream.capacity()) }
    }

    /// Packs rows as a file stores them.
    pub fn write_rows(&mut self, pool: &Pool, first_row: usize, bytes: &[u8]) {
        self.streams.iter_mut().filter(|stream| stream.is_empty()).for_each(|stream| Self::zero(stream, pool));
        let row_bytes = self.shape.kind.row_bytes(self.shape.columns);
        for (quad, rows) in (first_row / 4..).zip(bytes.chunks(4 * row_bytes)) {
            // A last quad is filled up with rows that it has already; nobody reads their outputs.
            let rows = std::array::from_fn(|row| &rows[row * row_bytes % rows.len()..][..row_bytes]);
            let places = self.places(quad);
            (self.kernels.pack)(
                rows,
                cast_slice_mut(&mut self.streams[quad % QUADS]).get_disjoint_mut(places).expect("they lie apart"),
            );
        }
    }

    /// Dequantises one row, or as many of its first columns as `out` holds.
    pub fn read_row(&self, row: usize, out: &mut [v128]) {
        (self.kernels.read_row)(&self.panels(row / PANEL, 1), row % PANEL, out);
    }

    /// Within their stream, the bytes of the quad that holds rows `4 * quad` to `4 * quad + 3`, and those of its low bits.
    #[inline(always)]
    fn places(&self, quad: usize) -> [Range<usize>; 2] {
        let (panels, [bytes, low_bytes]) = (self.shape.rows.div_ceil(PANEL), self.quad_bytes);
        let (start, low_start) = (quad / QUADS * bytes, panels * bytes + quad / QUADS * low_bytes);
        [start..start + bytes, low_start..low_start + low_bytes]
    }

    /// Any four quads as if they were a panel, and the rest of `count` panels after each in its stream.
    #[inline(always)]
    pub(super) fn gather(&self, quads: [usize; QUADS], count: usize) -> Panel<'_> {
        let mut panel = Panel { table: self.kernels.table, ..Panel::default() };
        unroll!(INDEX in [0, 1, 2, 3] {
            let bytes = cast_slice(&self.streams[quads[INDEX] % QUADS]);
            let stream = |place: Range<usize>| &bytes[place.start..][..count * place.len()];
            let [place, low_place] = self.places(quads[INDEX]);
            (panel.quads[INDEX], panel.low_bits[INDEX]) = (stream(place), stream(low_place));
        });
        panel
    }

    #[inline(always)]
    pub(super) fn panels(&self, first: usize, count: usize) -> Panel<'_> {
        self.gather([first * QUADS, first * QUADS + 1, first * QUADS + 2, first * QUADS + 3], count)
    }
}
