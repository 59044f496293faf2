//! Shares attention out among threads. `segment.rs` has the arithmetic.
//!
//! A sequence's keys are cut into fixed *segments*. Each gives a query a *partial* result that depends on no other
//! segment, and the partials merge in ascending order. So no bit depends on which thread or which pass computes them.

mod in_place;
mod multiplier;
mod partial;
mod scoring;
mod segment;

use crate::kv_pages::{KvLayout, KvPages};
use crate::processor::Processor;
use crate::simd::*;
use crate::threads::{Partition, Pool, Tile, Tiles};
use in_place::{Cells, Runs};
use multiplier::{BUNDLE, Floats, Integers, Multiplier, TERMS};
use partial::{Partial, partial_len};
use segment::{QueryBlock, SEGMENT, Segment, prepare_queries};
use std::array::from_fn;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use weft_core::backend::{Limits, Pass, PassEntry};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::Mask;

pub use scoring::Scoring;

/// Up to so many entries attend together, so that a segment is loaded once for all of them.
const ENTRY_RUN: usize = 64;
/// Up to so many queries read a segment in place.
const MAX_IN_PLACE: usize = 2 * BUNDLE;
/// Up to this many cells, threads can share out the segments of a single entry.
const MAX_SHARED_CELLS: usize = 1 << 15;

/// The largest sizes among a plan's attention layers.
#[derive(Clone, Copy, Default)]
pub struct AttentionSizes {
    /// The query heads that share one key head.
    group: usize,
    head_size: usize,
    /// The vectors in the partials of one entry for one segment.
    entry_partials: usize,
}

impl AttentionSizes {
    pub fn include(&mut self, key_heads: usize, group: usize, head_size: usize) {
        self.group = self.group.max(group);
        self.head_size = self.head_size.max(head_size);
        self.entry_partials = self.entry_partials.max(key_heads * group_partials_len(group, head_size));
    }
}

/// The vectors in the partials of one entry's bundles for one key head.
fn group_partials_len(group: usize, head_size: usize) -> usize {
    group.div_ceil(BUNDLE) * partial_len(group.min(BUNDLE), head_size)
}

/// The working memory of attention, allocated once for a session.
pub struct AttentionScratch {
    threads: Vec<Mutex<ThreadScratch>>,
    /// The partials of a pass with a single entry: `[key_head][segment][bundle]`.
    shared_partials: Box<[v128]>,
}

struct ThreadScratch {
    /// The queries of one key head: `[bundle][block]`.
    queries: Box<[QueryBlock]>,
    segment: Segment,
    /// One bundle's partial for one segment.
    partial: Box<[v128]>,
    /// Each bundle's partial over the segments so far.
    totals: Box<[v128]>,
}

impl AttentionScratch {
    pub fn new(sizes: AttentionSizes, limits: Limits, threads: usize) -> Result<Self> {
        let bundles = (ENTRY_RUN.min(limits.pass_entries) * sizes.group).div_ceil(BUNDLE) as u64;
        let partial = partial_len(BUNDLE, sizes.head_size) as u64;
        let for_thread = |_| {
            Ok(Mutex::new(ThreadScratch {
                queries: zeroed(bundles * sizes.head_size.div_ceil(TERMS) as u64, "attention")?,
                segment: Segment::new(sizes.head_size)?,
                partial: zeroed(partial, "attention")?,
                totals: zeroed(bundles * partial, "attention")?,
            }))
        };
        let segments = if threads > 1 { limits.cells.min(MAX_SHARED_CELLS).div_ceil(SEGMENT) } else { 0 };
        Ok(Self {
            threads: (0..threads).map(for_thread).collect::<Result<_>>()?,
            shared_partials: zeroed(segments as u64 * sizes.entry_partials as u64, "attention")?,
        })
    }
}

fn lock(own: &Mutex<ThreadScratch>) -> MutexGuard<'_, ThreadScratch> {
    own.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The queries of each bundle, out of so many.
fn bundles(queries: usize) -> impl Iterator<Item = Range<usize>> {
    (0..queries).step_by(BUNDLE).map(move |first| first..queries.min(first + BUNDLE))
}

/// One layer's attention over one pass, whose keys and values are stored already.
pub struct Attention<'a> {
    pub pass: Pass<'a>,
    /// The list of cells that stands in for each sequence's in cross-attention.
    pub cross_cells: &'a [u32],
    pub cells: &'a KvPages,
    pub layout: KvLayout,
    /// How many query heads share one key head.
    pub group: usize,
    /// `[entry][key_head][group][head_size / 4]`. The output has the same shape.
    pub queries: &'a [v128],
    pub scoring: Scoring<'a>,
    pub mask: Mask,
}

impl Attention<'_> {
    pub fn run(&self, pool: &Pool, processor: Processor, scratch: &mut AttentionScratch, out: &mut [v128]) {
        let entries = self.pass.entries;
        let shares_segments = scratch.threads.len() > 1
            && entries.len() == 1
            && entries[0].keys_under(self.mask) <= MAX_SHARED_CELLS
            && self.segments(&entries[0]).len() > 1;
        let run = match (shares_segments, processor.is_arm) {
            (true, true) => Self::run_single::<Floats>,
            (true, false) => Self::run_single::<Integers>,
            (false, true) => Self::run_many::<Floats>,
            (false, false) => Self::run_many::<Integers>,
        };
        run(self, pool, scratch, out);
    }

    /// One entry's softmax weights, `[query head][PassEntry::keys_under]`. [`Self::run`] never has all of them at once.
    pub fn weights(&self, pool: &Pool, row: usize) -> Result<Box<[f32]>> {
        let (entry, heads, len) =
            (&self.pass.entries[row], self.layout.heads * self.group, self.layout.head_size() / 8);
        let (keys, cells) = (entry.attended(self.mask), self.cells_of(entry));
        let width = entry.keys_under(self.mask);
        let mut weights = zeroed(heads as u64 * width as u64, "the attention weights")?;
        Tiles::new(pool, &mut weights, width, Partition::rows_of(keys.len() * len)).run(pool, |mut tile, _| {
            for head in tile.rows() {
                let query = &self.queries.as_chunks().0[(row * heads + head) * len..][..len];
                let scores = &mut tile.row(head)[keys.clone()];
                for (score, &cell) in scores.iter_mut().zip(&cells[keys.clone()]) {
                    let key = self.cells.read(self.layout.keys(head / self.group), cell);
                    let add =
                        |sum, ([a, b], &[c, d]): ([v128; 2], &[v128; 2])| multiply_add(a, c, multiply_add(b, d, sum));
                    *score = f32x4_extract_lane::<0>(sum_of_lanes(key.zip(query).fold(ZERO, add)));
                }
                self.scoring.softmax(head, entry.index, keys.start, scores);
            }
        });
        Ok(weights)
    }

    fn run_many<M: Multiplier>(&self, pool: &Pool, scratch: &mut AttentionScratch, out: &mut [v128]) {
        let entries = self.pass.entries;
        let (group_width, threads) = (self.group * self.layout.head_size() / 4, scratch.threads.len());
        // With few entries there must still be several tiles for each thread.
        let rows = if threads > 1 { (entries.len() * self.layout.heads / (4 * threads)).max(1) } else { ENTRY_RUN };
        let partition = Partition::Grid { rows: rows.min(ENTRY_RUN), columns: group_width };
        Tiles::new(pool, out, self.layout.heads * group_width, partition).run(pool, |mut tile, thread| {
            let (mut first, head) = (tile.rows().start, tile.columns().start / group_width);
            for run in entries[tile.rows()].chunk_by(|a, b| a.sequence == b.sequence) {
                self.run_entries::<M>(first..first + run.len(), head, &mut lock(&scratch.threads[thread]), &mut tile);
                first += run.len();
            }
        });
    }

    fn cells_of(&self, entry: &PassEntry) -> &[u32] {
        if let Mask::Cross(_) = self.mask { self.cross_cells } else { &self.pass.sequences[entry.sequence] }
    }

    /// The segments that hold the keys which an entry attends to.
    fn segments(&self, entry: &PassEntry) -> Range<usize> {
        let keys = entry.attended(self.mask);
        keys.start / SEGMENT..keys.end.div_ceil(SEGMENT)
    }

    /// Computes one key head's outputs for consecutive entries of one sequence.
    fn run_entries<M: Multiplier>(
        &self,
        entries: Range<usize>,
        head: usize,
        own: &mut ThreadScratch,
        out: &mut Tile<'_, v128>,
    ) {
        self.gather_queries::<M>(entries.clone(), head, &mut own.queries);
        let ThreadScratch { queries, segment: loaded, partial, totals } = own;
        let (run, head_size) = (&self.pass.entries[entries.clone()], self.layout.head_size());
        let (count, len) = (run.len() * self.group, partial_len(BUNDLE, head_size));
        for (bundle, total) in bundles(count).zip(totals.chunks_exact_mut(len)) {
            Partial::within(total, bundle.len(), head_size).clear();
        }
        for segment in self.segments(&run[0]).start..self.segments(&run[run.len() - 1]).end {
            let in_place = self.load::<M>(run, head, segment, loaded);
            let each = queries.chunks_exact(head_size.div_ceil(TERMS)).zip(totals.chunks_exact_mut(len));
            for (bundle, (queries, total)) in bundles(count).zip(each) {
                let visible = &self.visible(run, &bundle, segment)[..bundle.len()];
                if !visible.iter().all(Range::is_empty) {
                    let adjust = self.adjuster(run, head, bundle.start, segment);
                    loaded.attend::<M>(
                        in_place.as_ref(),
                        queries,
                        visible,
                        self.scoring.adjusts().then_some(&adjust),
                        Partial::within(partial, bundle.len(), head_size),
                    );
                    Partial::within(total, bundle.len(), head_size).merge(partial, bundle.len());
                }
            }
        }
        for (bundle, total) in bundles(count).zip(totals.chunks_exact_mut(len)) {
            let total = Partial::within(total, bundle.len(), head_size);
            for query in bundle {
                let heads = out.row(entries.start + query / self.group).as_chunks_mut().0;
                let sink = self.scoring.sink(head * self.group + query % self.group);
                total.finish(query % BUNDLE, sink, &mut heads[query % self.group * head_size / 8..][..head_size / 8]);
            }
        }
    }

    /// One entry has too few heads to keep the threads evenly busy, so they share out its segments.
    fn run_single<M: Multiplier>(&self, pool: &Pool, scratch: &mut AttentionScratch, out: &mut [v128]) {
        let (entry, group, head_size) = (self.pass.entries, self.group, self.layout.head_size());
        let (Range { start: first, end }, len) = (self.segments(&entry[0]), partial_len(group.min(BUNDLE), head_size));
        let (segments, row_len) = (end - first, group_partials_len(group, head_size));
        let partials = &mut scratch.shared_partials[..self.layout.heads * segments * row_len];
        Tiles::new(pool, partials, row_len, Partition::Rows { unit: 1 }).run(pool, |mut tile, thread| {
            let own = &mut *lock(&scratch.threads[thread]);
            for row in tile.rows() {
                let (head, segment) = (row / segments, first + row % segments);
                if row == tile.rows().start || segment == first {
                    self.gather_queries::<M>(0..1, head, &mut own.queries);
                }
                let in_place = self.load::<M>(entry, head, segment, &mut own.segment);
                let each = own.queries.chunks_exact(head_size.div_ceil(TERMS)).zip(tile.row(row).chunks_exact_mut(len));
                for (bundle, (queries, out)) in bundles(group).zip(each) {
                    let visible = &self.visible(entry, &bundle, segment)[..bundle.len()];
                    let adjust = self.adjuster(entry, head, bundle.start, segment);
                    own.segment.attend::<M>(
                        in_place.as_ref(),
                        queries,
                        visible,
                        self.scoring.adjusts().then_some(&adjust),
                        Partial::within(out, bundle.len(), head_size),
                    );
                }
            }
        });
        let partition = Partition::rows_of(4 * segments * row_len);
        Tiles::new(pool, out, group * head_size / 4, partition).run(pool, |mut tile, thread| {
            let total = &mut lock(&scratch.threads[thread]).totals;
            for head in tile.rows() {
                let rows = partials[head * segments * row_len..][..segments * row_len].chunks_exact(row_len);
                let mut outs = tile.row(head).as_chunks_mut().0.chunks_exact_mut(head_size / 8);
                for bundle in bundles(group) {
                    Partial::within(total, bundle.len(), head_size).clear();
                    for partial in rows.clone().map(|row| &row[bundle.start / BUNDLE * len..]) {
                        Partial::within(total, bundle.len(), head_size).merge(partial, bundle.len());
                    }
                    let total = Partial::within(total, bundle.len(), head_size);
                    for (query, out) in bundle.zip(&mut outs) {
                        total.finish(query % BUNDLE, self.scoring.sink(head * group + query), out);
                    }
                }
            }
        });
    }

    /// Prepares the queries of one key head. A last bundle is filled up with copies, whose results nobody reads.
    fn gather_queries<M: Multiplier>(&self, entries: Range<usize>, head: usize, out: &mut [QueryBlock]) {
        let (group, head_size) = (self.group, self.layout.head_size());
        let query = |query: usize| {
            let index = ((entries.start + query / group) * self.layout.heads + head) * group + query % group;
            &self.queries.as_chunks().0[index * head_size / 8..][..head_size / 8]
        };
        for (bundle, out) in bundles(entries.len() * group).zip(out.chunks_exact_mut(head_size.div_ceil(TERMS))) {
            prepare_queries::<M>(
                from_fn(|lane| query((bundle.start + lane).min(bundle.end - 1))),
                self.scoring.scale,
                out,
            );
        }
    }

    /// Adjusts the scores of each query of the bundle that starts with query `first`.
    fn adjuster(
        &self,
        entries: &[PassEntry],
        head: usize,
        first: usize,
        segment: usize,
    ) -> impl Fn(usize, &mut [v128]) {
        move |lane, scores| {
            let (entry, in_group) = (&entries[(first + lane) / self.group], (first + lane) % self.group);
            self.scoring.adjust(head * self.group + in_group, entry.index, segment * SEGMENT, scores);
        }
    }

    /// Loads a segment for some entries, or else returns its cells, which they are to read in place.
    fn load<M: Multiplier>(
        &self,
        entries: &[PassEntry],
        head: usize,
        segment: usize,
        out: &mut Segment,
    ) -> Option<Runs<'_>> {
        let last = &entries[entries.len() - 1];
        let end = last.keys_under(self.mask).min((segment + 1) * SEGMENT);
        let numbers = &self.cells_of(last)[segment * SEGMENT..end];
        let cells =
            Cells { pages: self.cells, keys: self.layout.keys(head), values: self.layout.values(head), numbers };
        if M::IS_EXACT
            && entries.len() * self.group <= MAX_IN_PLACE
            && let Some(runs) = Runs::of(cells)
        {
            return Some(runs);
        }
        out.load::<M>(&cells);
        None
    }

    /// The keys of a segment that each query of a bundle sees.
    #[inline(always)]
    fn visible(&self, entries: &[PassEntry], bundle: &Range<usize>, segment: usize) -> [Range<usize>; BUNDLE] {
        let of = |query: usize| {
            let keys = entries[query.min(bundle.end - 1) / self.group].attended(self.mask);
            let within = |key: usize| key.saturating_sub(segment * SEGMENT).min(SEGMENT);
            if within(keys.start) < within(keys.end) { within(keys.start)..within(keys.end) } else { 0..0 }
        };
        [of(bundle.start), of(bundle.start + 1), of(bundle.start + 2), of(bundle.start + 3)]
    }
}
