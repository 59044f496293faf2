//! The part of the cells or of the recurrent states that one op works on, as numbers: `[record][number]`.

use super::oracle::{to_halves, widen};
use super::scenario::{LIMITS, Scenario, random};
use crate::buffers::records::ShardedRecords;
use crate::buffers::workspace::Workspace;
use bytemuck::cast_slice;
use fastrand::Rng;
use std::ops::Range;
use weft_core::error::Result;
use weft_core::plan::{Mask, Op};

pub struct Memory<'a> {
    records: &'a ShardedRecords,
    /// How many of them the scenario uses.
    count: usize,
    words: Range<usize>,
    pub holds_halves: bool,
}

impl<'a> Memory<'a> {
    pub fn of(space: &'a Workspace, op: Option<&Op>, scenario: &Scenario) -> Option<Self> {
        let Workspace { cells, states, .. } = space;
        let (records, count, [first, last], holds_halves) = match *op? {
            Op::Attention { kv_layer, mask, .. } => {
                let count = if let Mask::Cross(keys) = mask { keys } else { scenario.cells };
                (&cells.records[cells.cache_of(kv_layer) as usize], count, cells.shards(kv_layer), true)
            }
            Op::Store { kv_layer, .. } => {
                (&cells.records[cells.cache_of(kv_layer) as usize], scenario.cells, cells.shards(kv_layer), true)
            }
            ref other => (states, LIMITS.states, [states.shards_at(other.state()?); 2], false),
        };
        Some(Self { records, count, words: first[0].words.start..last[last.len() - 1].words.end, holds_halves })
    }

    /// Fills the records, and returns what they hold.
    pub fn seed(&self, rng: &mut Rng) -> Vec<Vec<f32>> {
        let seed = |record| {
            let numbers = random(self.words.len() << usize::from(self.holds_halves), rng);
            let halves = to_halves(&numbers);
            let bytes = if self.holds_halves { cast_slice(&halves) } else { cast_slice(&numbers) };
            self.records.write(record, self.words.start, bytes);
            if self.holds_halves { widen(&halves) } else { numbers }
        };
        (0..self.count).map(seed).collect()
    }

    pub async fn read(&self) -> Result<Vec<Vec<f32>>> {
        let numbers_of = |words: Vec<u32>| match self.holds_halves {
            true => widen(cast_slice(&words)),
            false => cast_slice(&words).into(),
        };
        Ok(self.records.read(self.count, self.words.clone()).await?.into_iter().map(numbers_of).collect())
    }
}
