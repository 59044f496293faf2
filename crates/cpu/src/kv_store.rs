//! Moves keys and values into the pages of the KV cache, out of them, and from one cell to another.

use crate::kv_pages::{HeadPlace, KvLayout, KvPages, encode, scale_of};
use crate::simd::{F16Reader, narrow_f16, v128};
use crate::threads::{Partition, Pool, Tiles};
use bytemuck::cast;
use half::f16;
use weft_core::backend::{Limits, PASS, Pass};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::Plan;

pub struct KvStore {
    pub pages: KvPages,
    /// Where each KV layer lies in the pages.
    pub layouts: Vec<KvLayout>,
    /// One layer's heads on their way in: `[entry][keys, values][head][head_size / 8 + 1]`.
    encoded: Box<[v128]>,
    /// One head as f32.
    floats: Box<[[v128; 2]]>,
}

impl KvStore {
    pub fn new(plan: &Plan, limits: Limits) -> Result<Self> {
        let (pages, layouts) = KvPages::new(&plan.kv_layers, limits.cells);
        let chunks = |layout: &KvLayout| layout.head_size() as u64 / 8;
        let entry_len = layouts.iter().map(|layout| 2 * layout.heads as u64 * (chunks(layout) + 1)).max();
        let encoded = zeroed(limits.pass_entries as u64 * entry_len.unwrap_or(0), PASS)?;
        Ok(Self { pages, encoded, floats: zeroed(layouts.iter().map(chunks).max().unwrap_or(0), PASS)?, layouts })
    }

    /// Stores a pass's keys and values of one layer, each `[entry][head][head_size / 4]`. Returns the position of the first
    /// entry whose numbers F16 could not hold.
    pub fn store(&mut self, pool: &Pool, pass: &Pass<'_>, layer: usize, floats: [&[v128]; 2]) -> Option<u32> {
        let layout = self.layouts[layer];
        let (len, width) = (layout.head_size() / 8 + 1, layout.heads * layout.head_size() / 4);
        let (encoded, row_len) =
            (&mut self.encoded[..pass.entries.len() * 2 * layout.heads * len], 2 * layout.heads * len);
        Tiles::new(pool, encoded, row_len, Partition::rows_of(32 * width)).run(pool, |mut tile, _| {
            for row in tile.rows() {
                let heads =
                    floats.iter().flat_map(|all| all[row * width..][..width].chunks_exact(width / layout.heads));
                heads.zip(tile.row(row).chunks_exact_mut(len)).for_each(|(head, out)| encode(head, out));
            }
        });
        let mut overflow = None;
        for (entry, heads) in pass.entries.iter().zip(encoded.chunks_exact(row_len)) {
            for (place, head) in layout.all().zip(heads.chunks_exact(len)) {
                overflow = overflow.or(scale_of(head).is_nan().then_some(entry.position));
                self.pages.set(place, pass.own_cell(entry), head);
            }
        }
        overflow
    }

    /// Copies one head from cell `source` to cell `target`, and lets `change` work on it on the way. What outgrows F16 is
    /// clamped.
    pub fn carry(&mut self, head: HeadPlace, source: u32, target: u32, change: impl FnOnce(&mut [v128])) {
        let floats = &mut self.floats[..head.size() / 8];
        floats.iter_mut().zip(self.pages.read(head, source)).for_each(|(out, floats)| *out = floats);
        change(floats.as_flattened_mut());
        let reader = F16Reader::new();
        floats.iter_mut().for_each(|floats| *floats = reader.widen(narrow_f16(*floats)));
        self.set_floats(head, target);
    }

    /// Reads a whole cell as `[kv_layer][keys, values][head][head_size]`.
    pub fn read_halves(&self, cell: u32, out: &mut [f16]) {
        let floats = self.layouts.iter().flat_map(|layout| layout.all()).flat_map(|head| self.pages.read(head, cell));
        out.as_chunks_mut::<8>().0.iter_mut().zip(floats).for_each(|(out, floats)| *out = cast(narrow_f16(floats)));
    }

    pub fn write_halves(&mut self, cell: u32, halves: &[f16]) {
        let (reader, mut halves) = (F16Reader::new(), halves.as_chunks::<8>().0.iter());
        for layer in 0..self.layouts.len() {
            for head in self.layouts[layer].all() {
                let floats = self.floats[..head.size() / 8].iter_mut();
                floats.zip(&mut halves).for_each(|(out, &halves)| *out = reader.widen(cast(halves)));
                self.set_floats(head, cell);
            }
        }
    }

    fn set_floats(&mut self, head: HeadPlace, cell: u32) {
        let encoded = &mut self.encoded[..head.size() / 8 + 1];
        encode(self.floats[..head.size() / 8].as_flattened(), encoded);
        self.pages.set(head, cell, encoded);
    }
}
