//! Moves keys and values into the pages of the KV cache, out of them, and from one cell to another.

use crate::kv_pages::{HeadPlace, KvLayout, KvPages, encode, scale_of};
use crate::simd::{f32x4_pmax, f32x4_pmin, f32x4_splat, v128};
use crate::threads::{Partition, Pool, Tiles};
use bytemuck::cast;
use half::f16;
use weft_core::backend::{Cache, Limits, PASS, Pass, PassEntry};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::Plan;

pub struct KvStore {
    /// Those of each [`Cache`].
    pub pages: [KvPages; 3],
    /// The numbers of the cells of [`Cache::Cross`], in order.
    pub cross_cells: Vec<u32>,
    /// For each KV layer, its cache and where it lies in the pages of that.
    pub layouts: Vec<(Cache, KvLayout)>,
    /// One layer's heads on their way in: `[entry][keys, values][head][head_size / 8 + 1]`.
    encoded: Box<[v128]>,
    /// One head as f32.
    floats: Box<[[v128; 2]]>,
}

impl KvStore {
    pub fn new(plan: &Plan, limits: Limits) -> Result<Self> {
        let mut pages =
            [limits.cells, limits.cells, plan.cross_cells].map(|cells| KvPages::new(limits.kv_format.kv_type, cells));
        let caches = plan.kv_layers.iter().map(|layer| (limits.kv_format.cache_of(layer), layer));
        let layouts = Vec::from_iter(caches.map(|(cache, layer)| (cache, pages[cache as usize].add_layer(layer))));
        let chunks = |(_, layout): &(Cache, KvLayout)| layout.head_size() as u64 / 8;
        let entry_len = layouts.iter().map(|layout| 2 * layout.1.heads as u64 * (chunks(layout) + 1)).max();
        let encoded = zeroed(limits.pass_entries as u64 * entry_len.unwrap_or(0), PASS)?;
        let floats = zeroed(layouts.iter().map(chunks).max().unwrap_or(0), PASS)?;
        Ok(Self { pages, cross_cells: (0..plan.cross_cells as u32).collect(), encoded, floats, layouts })
    }

    /// Stores a pass's keys and values of one layer, each `[entry][head][head_size / 4]`. Returns the first
    /// entry whose numbers F16 could not hold.
    pub fn store<'a>(
        &mut self,
        pool: &Pool,
        pass: &Pass<'a>,
        layer: usize,
        floats: [&[v128]; 2],
    ) -> Option<&'a PassEntry> {
        let (cache, layout) = self.layouts[layer];
        let (pass, kv_type) = (pass.in_cache(cache), self.pages[0].kv_type);
        let (len, width) = (layout.head_size() / 8 + 1, layout.heads * layout.head_size() / 4);
        let (encoded, row_len) =
            (&mut self.encoded[..pass.entries.len() * 2 * layout.heads * len], 2 * layout.heads * len);
        Tiles::new(pool, encoded, row_len, Partition::rows_of(32 * width)).run(pool, |mut tile, _| {
            for row in tile.rows() {
                let heads =
                    floats.iter().flat_map(|all| all[row * width..][..width].chunks_exact(width / layout.heads));
                heads.zip(tile.row(row).chunks_exact_mut(len)).for_each(|(head, out)| encode(kv_type, head, out));
            }
        });
        let mut overflow = None;
        for (entry, heads) in pass.entries.iter().zip(encoded.chunks_exact(row_len)) {
            for (place, head) in layout.all().zip(heads.chunks_exact(len)) {
                overflow = overflow.or(scale_of(head).is_nan().then_some(entry));
                self.pages[cache as usize].set(place, pass.own_cell(entry), head);
            }
        }
        overflow
    }

    /// Copies one head from cell `source` to cell `target`, and lets `change` work on it on the way. What outgrows F16 is
    /// clamped.
    pub fn carry(&mut self, cache: Cache, head: HeadPlace, source: u32, target: u32, change: impl FnOnce(&mut [v128])) {
        let floats = &mut self.floats[..head.size() / 8];
        floats.iter_mut().zip(self.pages[cache as usize].read(head, source)).for_each(|(out, floats)| *out = floats);
        change(floats.as_flattened_mut());
        let [most, least] = [f16::MAX, f16::MIN].map(|limit| f32x4_splat(limit.to_f32_const()));
        floats.as_flattened_mut().iter_mut().for_each(|floats| *floats = f32x4_pmax(f32x4_pmin(*floats, most), least));
        self.set_floats(cache, head, target);
    }

    /// Reads one cache's part of a cell, which is `[kv_layer][keys, values][head][head_size]`.
    pub fn read_cell(&self, cache: Cache, cell: u32, out: &mut [f32]) {
        for (head, first) in heads_in(&self.layouts, cache) {
            let outs = out[first..].as_chunks_mut::<8>().0.iter_mut();
            outs.zip(self.pages[cache as usize].read(head, cell)).for_each(|(out, floats)| *out = cast(floats));
        }
    }

    pub fn write_cell(&mut self, cache: Cache, cell: u32, numbers: &[f32]) {
        let layouts = std::mem::take(&mut self.layouts);
        for (head, first) in heads_in(&layouts, cache) {
            let floats = self.floats[..head.size() / 8].iter_mut();
            floats.zip(numbers[first..].as_chunks::<8>().0).for_each(|(out, &eight)| *out = cast(eight));
            self.set_floats(cache, head, cell);
        }
        self.layouts = layouts;
    }

    fn set_floats(&mut self, cache: Cache, head: HeadPlace, cell: u32) {
        let (pages, encoded) = (&mut self.pages[cache as usize], &mut self.encoded[..head.size() / 8 + 1]);
        encode(pages.kv_type, self.floats[..head.size() / 8].as_flattened(), encoded);
        pages.set(head, cell, encoded);
    }
}

/// The heads of one cache, each with the place of its first number in a whole cell.
fn heads_in(layouts: &[(Cache, KvLayout)], cache: Cache) -> impl Iterator<Item = (HeadPlace, usize)> {
    let (heads, mut end) =
        (layouts.iter().flat_map(|&(its_cache, layout)| layout.all().map(move |head| (its_cache, head))), 0);
    heads.filter_map(move |(its_cache, head)| {
        end += head.size();
        (its_cache == cache).then_some((head, end - head.size()))
    })
}
