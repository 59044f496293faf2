//! Removing, copying and moving parts of sequences. Callers give ranges of positions.

use super::cache::KvCache;
use crate::batch::MAX_POSITION;
use std::ops::Range;
use weft_core::backend::{Cache, Session};
use weft_core::error::{Result, ensure};
use weft_core::heap;

const NO_REWIND: &str =
    "the model has recurrent layers, whose state sums up a whole sequence (info.canRewind is false)";

impl KvCache {
    pub const EVERYTHING: Range<u32> = 0..u32::MAX;

    pub fn remove(&mut self, sequence: usize, positions: Range<u32>) -> Result<()> {
        let indices = self.all_or_rewindable("remove", sequence, positions)?;
        if indices.len() == self.sequences[sequence].len() {
            self.states.set(sequence, None);
        }
        self.remove_indices(sequence, indices);
        Ok(())
    }

    pub fn clear(&mut self, sequence: usize) {
        self.expect_length(sequence, 0);
        self.states.set(sequence, None);
        self.remove_indices(sequence, 0..self.sequences[sequence].len());
    }

    /// Makes `target` share these cells of `source`, in place of all that it held.
    pub fn copy(&mut self, source: usize, target: usize, positions: Range<u32>) -> Result<()> {
        let (old, indices) = (self.sequences[target].len(), self.all_or_rewindable("copy", source, positions)?);
        self.states.set(target, self.states.of(source).filter(|_| !indices.is_empty()));
        for index in indices {
            self.push(target, self.sequences[source][index]);
        }
        self.remove_indices(target, 0..old);
        Ok(())
    }

    /// Empties every sequence but `kept`.
    pub fn keep(&mut self, kept: Option<usize>) {
        for sequence in (0..self.sequences.len()).filter(|&sequence| Some(sequence) != kept) {
            self.clear(sequence);
        }
    }

    /// Moves tokens by `delta` positions, and drops those that would go below 0.
    pub async fn shift(
        &mut self,
        session: &mut impl Session,
        sequence: usize,
        positions: Range<u32>,
        delta: i32,
    ) -> Result<()> {
        ensure!(self.plan.can_rewind(), Unsupported, "cannot shift sequence {sequence}: {NO_REWIND}");
        ensure!(
            self.plan.positions.is_none(),
            Unsupported,
            "cannot shift sequence {sequence}: the model has learned positions, which cannot be taken out of its keys \
             and values; remove the tokens, and decode them again where they belong"
        );
        ensure!(
            !self.plan.norms_rotated_keys,
            Unsupported,
            "cannot shift sequence {sequence}: the model scales its keys after rotating them, so they cannot be rotated \
             further; remove the tokens, and decode them again where they belong"
        );
        let indices = self.indices(sequence, positions);
        let cells = &self.sequences[sequence];
        let position = |number: &u32| i64::from(self.cell(*number).position);
        let moved = |number: &u32| position(number) + i64::from(delta);
        let kept = indices.start + cells[indices.clone()].partition_point(|number| moved(number) < 0)..indices.end;

        if let (Some(first), Some(last)) =
            (cells[kept.clone()].first().map(moved), cells[kept.clone()].last().map(moved))
        {
            let floor = cells[..indices.start].last().map_or(0, |number| position(number) + 1);
            let ceiling = cells.get(indices.end).map_or(MAX_POSITION.into(), |number| position(number) - 1);
            ensure!(
                floor <= first && last <= ceiling,
                InvalidArgument,
                "the shift would put tokens at positions {first} to {last}, but between their neighbours in sequence \
                 {sequence} only {floor} to {ceiling} are free"
            );
        }
        if delta == 0 {
            return Ok(());
        }
        // Under M-RoPE a picture spans fewer rotary positions than positions, so the gap that it leaves is narrower too.
        let rotary_delta =
            cells[..indices.start].last().zip(cells[kept.clone()].first()).map_or(delta, |(&last, &first)| {
                let (last, first) = (self.cell(last), self.cell(first));
                let gap = first.position.wrapping_add_signed(delta) - last.position - 1;
                self.rotary_after(last, &first.input).wrapping_add_unsigned(gap).wrapping_sub(first.rotary_position)
            });
        let shared = kept.len() - self.count_unshared(&cells[kept.clone()]);
        let dropped = self.count_unshared(&cells[indices.start..kept.start]);
        session.reserve(self.check_capacity(shared, dropped, "shifting tokens that other sequences share")?, 0).await?;
        if let Some(swa) = &mut self.swa {
            let copied = cells[kept.clone()]
                .iter()
                .filter(|&&cell| self.references[cell as usize] > 1 && swa.of(cell).is_some());
            swa.reserve(copied.count(), session).await?;
        }
        heap::require(self.growth(shared, 0), "the shifted tokens")?;

        self.remove_indices(sequence, indices.start..kept.start);
        for index in indices.start..indices.start + kept.len() {
            let source = self.sequences[sequence][index];
            let cell = self.cell(source).shifted(delta, rotary_delta);
            let (old, long_rope) = (self.cell(source).stamp, cell.provenance.long_rope);
            // A cell that other sequences share must stay as it is for them, so this one gets a copy.
            let target = if self.references[source as usize] == 1 {
                self.digests[sequence] = self.digests[sequence].wrapping_sub(old).wrapping_add(cell.stamp);
                self.cells[source as usize] = cell;
                source
            } else {
                let target = self.allocate(cell);
                self.retain(sequence, target);
                self.release(sequence, source);
                target
            };
            self.sequences[sequence][index] = target;
            session.shift_cell(Cache::Main, source, target, rotary_delta, long_rope);
            if let Some(swa) = &mut self.swa
                && let Some(from) = swa.of(source)
            {
                session.shift_cell(Cache::Swa, from, swa.assign(target), rotary_delta, long_rope);
            }
        }
        Ok(())
    }

    /// Where in a sequence's list the cells with these positions are.
    fn indices(&self, sequence: usize, positions: Range<u32>) -> Range<usize> {
        let index =
            |position| self.sequences[sequence].partition_point(|&number| self.cell(number).position < position);
        index(positions.start)..index(positions.end.max(positions.start))
    }

    /// Like [`Self::indices`], but refuses a part of a sequence where the model has recurrent layers.
    fn all_or_rewindable(&self, verb: &str, sequence: usize, positions: Range<u32>) -> Result<Range<usize>> {
        let (indices, len) = (self.indices(sequence, positions), self.sequences[sequence].len());
        ensure!(
            self.plan.can_rewind() || indices.is_empty() || indices.len() == len,
            Unsupported,
            "cannot {verb} {} of the {len} tokens in sequence {sequence}: {NO_REWIND}; to come back to a point, keep a \
             whole copy in another sequence",
            indices.len()
        );
        Ok(indices)
    }

    fn remove_indices(&mut self, sequence: usize, indices: Range<usize>) {
        indices.clone().for_each(|index| self.release(sequence, self.sequences[sequence][index]));
        self.sequences[sequence].drain(indices);
    }
}
