//! Evaluates *stale* cells again: those whose keys and values are not the ones that their sequence needs.
//!
//! LongRoPE rotates all tokens of a long sequence by other factors than those of a short one. So when a sequence grows
//! past the limit, or is cut back below it, its tokens are evaluated anew, as `transformers` does. The same mends a
//! saved state whose numbers came from arithmetic that has since been corrected, and a sequence that has
//! rewound past the cells that its windowed layers kept.
//!
//! Cells are rewritten in place, so no free ones are needed. Each records how it was computed, so another sequence
//! that shares it notices, and rewrites it in turn. That cannot bring back numbers from before an edit, so an edited sequence
//! that has lost its window first takes copies of what it shares.

use super::cache::{Cell, KvCache, Provenance};
use weft_core::backend::{PassEntry, PassSize, Session, Transition};
use weft_core::error::{Result, bail};
use weft_core::heap;

impl KvCache {
    /// Finds the stale ones among a sequence's first `count` cells: the index of each, and the digest of those before it.
    fn stale(&self, sequence: usize, count: usize) -> Vec<(usize, u64)> {
        if !self.may_be_stale {
            return Vec::new();
        }
        let (long, cells) =
            (self.is_long(sequence), self.sequences[sequence][..count].iter().map(|&number| self.cell(number)));
        let digests = cells.clone().scan(0u64, |sum, cell| Some(std::mem::replace(sum, sum.wrapping_add(cell.stamp))));
        let is_stale = |(cell, digest): (&Cell, u64)| {
            let Provenance { long_rope, outdated, history, .. } = cell.provenance;
            outdated || long_rope != long || history.is_some_and(|own| own != digest)
        };
        // A recurrent state can only be built up from the start, and so can a window that was given up.
        let from_start =
            || !self.plan.can_rewind() || self.swa.is_some() || cells.clone().any(|cell| cell.provenance.lacks_window);
        let all = count < self.sequences[sequence].len() && !self.has_window(sequence, count)
            || cells.clone().zip(digests.clone()).any(is_stale) && from_start();
        let stale = cells.clone().zip(digests).enumerate().filter(|&(_, pair)| all || is_stale(pair));
        stale.map(|(index, (_, digest))| (index, digest)).collect()
    }

    /// Cuts a pass short before the first entry whose sequence has stale cells. [`Self::refresh_before`] must have been
    /// called for the pass's first entry.
    pub fn ready<'a>(&self, entries: &'a [PassEntry]) -> &'a [PassEntry] {
        let must_wait =
            |[a, b]: &[PassEntry; 2]| a.sequence != b.sequence && !self.stale(b.sequence, b.index).is_empty();
        &entries[..entries.array_windows().position(must_wait).map_or(entries.len(), |last| last + 1)]
    }

    /// Evaluates the stale cells that an entry would attend to, and returns their number. `held` is as for
    /// [`Self::prepare_windows`].
    pub async fn refresh_before(
        &mut self,
        entry: &PassEntry,
        held: [&[PassEntry]; 2],
        session: &mut impl Session,
        pass_size: PassSize,
    ) -> Result<u64> {
        self.refresh(entry.sequence, entry.index, entry.state.from, held, session, pass_size).await
    }

    /// Evaluates all stale cells of a sequence, and returns their number.
    pub async fn refresh_whole(
        &mut self,
        sequence: usize,
        session: &mut impl Session,
        pass_size: PassSize,
    ) -> Result<u64> {
        self.refresh(sequence, self.sequences[sequence].len(), self.states.of(sequence), [&[]; 2], session, pass_size)
            .await
    }

    /// `state` is the recurrent state that sums up the first `count` cells. If the future is dropped, a later call goes on.
    async fn refresh(
        &mut self,
        sequence: usize,
        count: usize,
        state: Option<u32>,
        held: [&[PassEntry]; 2],
        session: &mut impl Session,
        pass_size: PassSize,
    ) -> Result<u64> {
        if self.may_be_stale {
            // This also covers the lists of the other sequences, which `ready` looks at next.
            heap::require(4 * (self.used() * size_of::<(usize, u64)>()) as u64, "evaluating tokens again")?;
        }
        let (mut stale, long) = (self.stale(sequence, count), self.is_long(sequence));
        // An old state may have been shifted past the learned positions. No entry can ever follow such a cell.
        let position = |index| self.cell(self.sequences[sequence][index]).position;
        stale.retain(|&(index, _)| self.plan.positions.is_none_or(|limit| position(index) < limit));
        stale.iter().try_for_each(|&(index, _)| self.recall_interventions(sequence, index))?;
        if stale.iter().any(|&(index, _)| self.cell(self.sequences[sequence][index]).provenance.lacks_window) {
            self.unshare_edited(sequence, &stale, session).await?;
        }
        let mut rest = &stale[..];
        while !rest.is_empty() {
            let is_joined = |nth: usize| self.plan.joins(&self.cell(self.sequences[sequence][rest[nth].0]).input);
            let part;
            (part, rest) = rest.split_at(pass_size.cut(rest.len(), &is_joined)?);
            let mut entries = Vec::new();
            for &(index, _) in part {
                // It counts as outdated until the pass is through, in case the future is dropped half way.
                self.cell_at_mut(sequence, index).provenance.outdated = true;
                let state = Transition { from: state.filter(|_| index > 0), to: state.unwrap_or(0) };
                entries.push(PassEntry { long_rope: long, state, ..self.entry_at(sequence, index) });
            }
            entries.iter_mut().for_each(|entry| self.open_grid(entry));
            self.prepare_windows(&entries, held, session).await?;
            session.run(&self.pass(&entries, &[])).await?;
            for &(index, digest) in part {
                let cell = self.cell_at_mut(sequence, index);
                let is_edited = cell.stamp != cell.stamp_after(digest);
                cell.provenance =
                    Provenance { long_rope: long, history: is_edited.then_some(digest), ..Provenance::default() };
            }
        }
        Ok(stale.len() as u64)
    }

    /// A restored cell knows only the hash of its steering and adapters. It takes them from a sequence that has the same.
    fn recall_interventions(&mut self, sequence: usize, index: usize) -> Result<()> {
        let Cell { interventions, position, .. } = &mut self.cells[self.sequences[sequence][index] as usize];
        let Some(own) = interventions.as_mut().filter(|own| !own.is_known()) else { return Ok(()) };
        let Some(known) = self.interventions.iter().flatten().find(|known| known.hash == own.hash) else {
            bail!(
                InvalidState,
                "position {position} of sequence {sequence} must be evaluated again, which takes the steering and adapters \
                 that it had when it was saved; give them to the sequence"
            )
        };
        *own = known.clone();
        Ok(())
    }

    /// Gives a sequence cells of its own for those of `stale` whose numbers will change, which are all from its first edit on.
    async fn unshare_edited(
        &mut self,
        sequence: usize,
        stale: &[(usize, u64)],
        session: &mut impl Session,
    ) -> Result<()> {
        let is_as_before = |&&(index, digest): &&(usize, u64)| {
            let cell = self.cell(self.sequences[sequence][index]);
            cell.stamp == cell.stamp_after(digest) || cell.provenance.history == Some(digest)
        };
        let changed = stale.iter().skip_while(is_as_before).map(|&(index, _)| (index, self.sequences[sequence][index]));
        let shared = Vec::from_iter(changed.filter(|&(_, cell)| self.references[cell as usize] > 1));
        let purpose = "going back past rewindLimit in edited tokens that other sequences share";
        session.reserve(self.check_capacity(shared.len(), 0, purpose)?, 0).await?;
        heap::require(self.growth(shared.len(), 0), "evaluating tokens again")?;
        for (index, source) in shared {
            let provenance = Provenance { outdated: true, lacks_window: true, ..Provenance::default() };
            let copy = self.allocate(Cell { provenance, ..self.cell(source).clone() });
            self.retain(sequence, copy);
            self.release(sequence, source);
            self.sequences[sequence][index] = copy;
        }
        Ok(())
    }
}
