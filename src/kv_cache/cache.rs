//! Cells, their reference counts, and the sequences that list them.

use super::recurrent::States;
use super::swa::SwaCache;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use weft_core::backend::PassEntry;
use weft_core::error::{Error, Result, ensure};
use weft_core::plan::Plan;
use weft_core::{Input, Interventions, heap};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Default)]
pub struct Cell {
    /// A vector is kept whole, since the cell may have to be evaluated again.
    pub input: Input,
    pub position: u32,
    /// Under M-RoPE it lags behind `position` after a picture. A shift may take it below zero.
    pub rotary_position: i32,
    /// The steering and the adapters that it is evaluated with.
    pub interventions: Option<Arc<Interventions>>,
    /// A hash of all that its keys and values depend on: the fields above, the cells before it, and any shifts.
    pub stamp: u64,
    pub provenance: Provenance,
}

/// How a cell's keys and values were computed, which tells `refresh.rs` whether they must be computed again.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    /// Whether LongRoPE's long factors were used.
    pub long_rope: bool,
    /// Whether they are of no use to any sequence.
    pub outdated: bool,
    /// Whether those of the windowed layers have been given up.
    pub lacks_window: bool,
    /// The digest of the cells that they were last computed after, where an edit has made that differ from the stamp's.
    pub history: Option<u64>,
}

/// Saved states hold stamps, so these two functions must never change.
impl Cell {
    /// The stamp that it gets at the end of a sequence with this digest.
    pub fn stamp_after(&self, digest: u64) -> u64 {
        let lag = self.position.wrapping_sub(self.rotary_position as u32);
        let place = u64::from(lag) << 32 | u64::from(self.position);
        let words = [digest, self.input.identity(), place, Interventions::hash_of(&self.interventions)];
        xxh3_64(bytemuck::cast_slice(&words[..3 + usize::from(self.interventions.is_some())]))
    }

    pub fn shifted(&self, delta: i32, rotary_delta: i32) -> Self {
        Self {
            position: self.position.wrapping_add_signed(delta),
            rotary_position: self.rotary_position.wrapping_add(rotary_delta),
            stamp: xxh3_64(bytemuck::bytes_of(&[self.stamp, delta as u64, !(rotary_delta.wrapping_sub(delta) as u64)])),
            ..self.clone()
        }
    }
}

pub struct KvCache {
    pub(super) plan: Rc<Plan>,
    capacity: usize,
    /// By number, all cells that were ever in use.
    pub(super) cells: Vec<Cell>,
    /// For each cell, how many sequences list it.
    pub(super) references: Vec<u16>,
    /// The lowest number is taken first, which keeps a sequence's cells together and the back end's memory small.
    free: BinaryHeap<Reverse<u32>>,
    /// For each sequence, the numbers of its cells by ascending position.
    pub(super) sequences: Vec<Vec<u32>>,
    /// For each sequence, the sum of its cells' stamps. Sequences with equal digests have the same history.
    pub(super) digests: Vec<u64>,
    /// For each sequence, what its later entries are evaluated with. No edit changes this.
    pub interventions: Vec<Option<Arc<Interventions>>>,
    pub(super) states: States,
    pub(super) swa: Option<SwaCache>,
    /// For each sequence, what [`KvCache::expect_length`] was told.
    expected_lengths: Vec<usize>,
    /// Without LongRoPE, an SWA cache or an incomplete saved state, no decode need look for cells to evaluate again.
    pub(super) may_be_stale: bool,
}

impl KvCache {
    /// With a `rewind_limit`, windowed layers keep only their window, and so many cells before it.
    pub fn new(plan: Rc<Plan>, capacity: usize, sequences: usize, rewind_limit: Option<usize>) -> Result<Self> {
        let reach = plan.window.zip(rewind_limit).map(|(window, limit)| (window as usize).saturating_add(limit));
        let reach = reach.filter(|&reach| reach < capacity && !plan.bidirectional);
        Ok(Self {
            swa: reach.map(|reach| SwaCache::new(reach, capacity, sequences)).transpose()?,
            capacity,
            cells: Vec::new(),
            references: Vec::new(),
            free: BinaryHeap::new(),
            sequences: vec![Vec::new(); sequences],
            digests: vec![0; sequences],
            interventions: vec![None; sequences],
            states: States::new(if plan.can_rewind() { 0 } else { sequences }),
            expected_lengths: vec![0; sequences],
            may_be_stale: plan.long_above.is_some() || reach.is_some(),
            plan,
        })
    }

    pub fn has_swa_cache(&self) -> bool {
        self.swa.is_some()
    }

    /// How many recurrent states it can need at once.
    pub fn most_states(&self) -> usize {
        self.states.most()
    }

    /// How many cells it may have.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.cells.len() - self.free.len()
    }

    pub fn sequences(&self) -> &[Vec<u32>] {
        &self.sequences
    }

    pub fn check_sequence(&self, sequence: u32) -> Result<usize> {
        let count = self.sequences.len();
        let exists = (sequence as usize) < count;
        ensure!(
            exists,
            InvalidArgument,
            "there is no sequence {sequence}: the context was created with sequences: {count}"
        );
        Ok(sequence as usize)
    }

    /// The first and the last position of a sequence that is not empty.
    pub fn range(&self, sequence: usize) -> Option<(u32, u32)> {
        Some((self.cell(*self.sequences[sequence].first()?).position, self.last_cell(sequence)?.position))
    }

    /// The positions and inputs of a sequence's first `count` cells, the latest first.
    pub fn history(&self, sequence: usize, count: usize) -> impl Iterator<Item = (u32, &Input)> + Clone {
        let cells = self.sequences[sequence][..count].iter().rev().map(|&number| self.cell(number));
        cells.map(|cell| (cell.position, &cell.input))
    }

    /// Whether any cell of a sequence has an adapter that has been disposed of.
    pub fn has_disposed_adapter(&self, sequence: usize) -> bool {
        let all = self.sequences[sequence].iter().filter_map(|&number| self.cell(number).interventions.as_ref());
        all.flat_map(|one| &one.adapters).any(|(adapter, _)| adapter.is_disposed.load(Relaxed))
    }

    /// Says that a sequence is the start of a text of `length` tokens, so that LongRoPE treats it as that text. This
    /// holds until the sequence is cleared.
    pub fn expect_length(&mut self, sequence: usize, length: usize) {
        self.expected_lengths[sequence] = length;
    }

    /// Whether a sequence takes LongRoPE's long factors.
    pub(super) fn is_long(&self, sequence: usize) -> bool {
        let length = || self.last_cell(sequence).map_or(0, |cell| cell.rotary_position.max(0) as usize + 1);
        self.plan.long_above.is_some_and(|limit| length().max(self.expected_lengths[sequence]) > limit)
    }

    /// The pass entry that evaluates the cell at `index` of a sequence, and sees the cells before it.
    pub(super) fn entry_at(&self, sequence: usize, index: usize) -> PassEntry {
        let cells = &self.sequences[sequence][..=index];
        let Cell { input, position, rotary_position, interventions, .. } = self.cell(cells[index]).clone();
        let too_far = |window| cells.partition_point(|&number| position - self.cell(number).position >= window);
        let (visible, window) = (cells.len(), self.plan.window.map_or(0, too_far)..cells.len());
        PassEntry {
            input,
            position,
            rotary_position,
            sequence,
            index,
            visible,
            window,
            interventions,
            ..PassEntry::default()
        }
    }

    pub(super) fn cell(&self, number: u32) -> &Cell {
        &self.cells[number as usize]
    }

    pub(super) fn cell_at_mut(&mut self, sequence: usize, index: usize) -> &mut Cell {
        &mut self.cells[self.sequences[sequence][index] as usize]
    }

    pub(super) fn last_cell(&self, sequence: usize) -> Option<&Cell> {
        self.sequences[sequence].last().map(|&number| self.cell(number))
    }

    /// Checks that `needed` cells can be had once `released` are free, and returns how many are then in use.
    pub(crate) fn check_capacity(&self, needed: usize, released: usize, purpose: &str) -> Result<usize> {
        let (used, capacity) = (self.used() - released, self.capacity);
        let message =
            format_args!("{purpose} needs room for {needed} tokens, but {used} of the context's {capacity} are in use");
        Error::unless_fits(needed, capacity - used, message)?;
        Ok(used + needed)
    }

    /// The most heap that it takes to add so many cells, and so many places in the sequences' lists.
    pub(super) fn growth(&self, cells: usize, places: usize) -> u64 {
        let more = cells.saturating_sub(self.free.len());
        let outgrown = self.sequences.iter().filter(|list| list.len() + places > list.capacity());
        let listed = outgrown.map(|list| list.len() as u64).reduce(|a, b| a + b).map_or(0, |len| len + places as u64);
        // The counts and the free list grow with the cells, and take less than those.
        2 * heap::growth(&self.cells, more) + 4 * size_of::<u32>() as u64 * listed
    }

    /// Makes sure of the heap for [`Self::copy`].
    pub fn require_heap_to_copy(&self, source: usize) -> Result<()> {
        heap::require(self.growth(0, self.sequences[source].len()), "the copy")
    }

    /// Returns the new cell's number, which must be given to a sequence at once.
    pub(super) fn allocate(&mut self, cell: Cell) -> u32 {
        if let Some(Reverse(number)) = self.free.pop() {
            self.cells[number as usize] = cell;
            return number;
        }
        self.cells.push(cell);
        self.references.push(0);
        // So freeing a cell never allocates.
        self.free.reserve(self.cells.len());
        self.cells.len() as u32 - 1
    }

    /// Counts a cell as part of a sequence. The caller puts it in the list.
    pub(super) fn retain(&mut self, sequence: usize, number: u32) {
        self.references[number as usize] += 1;
        self.digests[sequence] = self.digests[sequence].wrapping_add(self.cell(number).stamp);
    }

    /// Undoes [`Self::retain`], and frees a cell that no sequence has any more.
    pub(super) fn release(&mut self, sequence: usize, number: u32) {
        self.digests[sequence] = self.digests[sequence].wrapping_sub(self.cell(number).stamp);
        self.references[number as usize] -= 1;
        if self.references[number as usize] == 0 {
            // This lets go of its vector and its adapters.
            self.cells[number as usize] = Cell::default();
            self.free.push(Reverse(number));
            self.swa.iter_mut().for_each(|swa| swa.release(number));
        }
    }

    pub(super) fn push(&mut self, sequence: usize, number: u32) {
        self.retain(sequence, number);
        self.sequences[sequence].push(number);
    }

    /// How many of a sequence's cells no other sequence has.
    pub(super) fn count_unshared(&self, cells: &[u32]) -> usize {
        cells.iter().filter(|&&number| self.references[number as usize] == 1).count()
    }
}
