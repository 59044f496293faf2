//! Adds a batch to its sequences, all or nothing.

use super::cache::{Cell, KvCache};
use crate::batch::{Batch, Entry, MAX_POSITION};
use weft_core::backend::{PassEntry, Session};
use weft_core::error::{Error, Result, bail, ensure};
use weft_core::{Interventions, heap};

/// A batch that the sequences hold for now. Dropping it, as an error or a cancelled future does, takes it out again.
pub struct Appended<'a> {
    pub kv_cache: &'a mut KvCache,
    batch: &'a Batch,
    entries: usize,
}

impl Appended<'_> {
    /// Keeps the batch, unless the model is an encoder, whose sequences do not outlive their batch.
    pub fn commit(self) {
        if !self.kv_cache.plan.bidirectional {
            std::mem::forget(self);
        }
    }
}

impl Drop for Appended<'_> {
    fn drop(&mut self) {
        self.kv_cache.take_back(self.batch.entries().take(self.entries));
    }
}

impl KvCache {
    /// Gives each entry of a checked batch a position and a cell, and lists them in `placed`.
    pub async fn append<'a>(
        &'a mut self,
        batch: &'a Batch,
        session: &mut impl Session,
        placed: &mut Vec<PassEntry>,
    ) -> Result<Appended<'a>> {
        let cells = self.check_capacity(batch.len(), 0, "the batch")?;
        placed.clear();
        heap::require_growth(
            self.growth(batch.len(), batch.places()) + heap::growth(placed, batch.len()),
            "the batch",
        )?;
        self.states.mark();
        let mut appended = Appended { kv_cache: self, batch, entries: 0 };
        for entry in batch.entries() {
            placed.push(appended.kv_cache.place(appended.entries, entry)?);
            appended.entries += 1;
        }
        if appended.kv_cache.plan.bidirectional {
            // An encoder's sequence has no gaps, so cells are as far apart as their positions.
            let reach = appended.kv_cache.plan.window.map_or(usize::MAX, |window| window as usize);
            for entry in placed.iter_mut() {
                entry.visible = appended.kv_cache.sequences[entry.sequence].len();
                entry.window.end = entry.visible.min(entry.index.saturating_add(reach));
            }
        }
        // Only now is it known how long each sequence is, which LongRoPE's factors depend on, and where each grid ends.
        for entry in placed.iter_mut() {
            appended.kv_cache.open_grid(entry);
            entry.long_rope = appended.kv_cache.is_long(entry.sequence);
            appended.kv_cache.cell_at_mut(entry.sequence, entry.index).provenance.long_rope = entry.long_rope;
        }
        let states = placed.iter().map(|entry| entry.state.to as usize + 1).max().unwrap_or(0);
        // This comes last, since it may take all of the heap that is left.
        session.reserve(cells, if appended.kv_cache.plan.can_rewind() { 0 } else { states }).await?;
        Ok(appended)
    }

    /// Names the tokens of a sequence's last cells, which were not known when those were appended.
    pub fn replace_last_tokens(&mut self, sequence: usize, tokens: impl ExactSizeIterator<Item = u32>) {
        let cells = &self.sequences[sequence][self.sequences[sequence].len() - tokens.len()..];
        let digest = &mut self.digests[sequence];
        cells.iter().for_each(|&number| *digest = digest.wrapping_sub(self.cells[number as usize].stamp));
        for (&number, token) in cells.iter().zip(tokens) {
            let cell = &mut self.cells[number as usize];
            cell.input = token.into();
            cell.stamp = cell.stamp_after(*digest);
            *digest = digest.wrapping_add(cell.stamp);
        }
    }

    /// Takes out the batch that was committed last, if nothing has happened since.
    pub fn retract(&mut self, batch: &Batch) {
        if !self.plan.bidirectional {
            self.take_back(batch.entries());
        }
    }

    fn take_back<'a>(&mut self, entries: impl Iterator<Item = Entry<'a>>) {
        self.states.go_back();
        for &sequence in entries.flat_map(|entry| entry.sequences) {
            let number = self.sequences[sequence as usize].pop().expect("the entry was appended");
            self.release(sequence as usize, number);
        }
    }

    /// Gives entry `index` of the batch a cell at the end of its sequences.
    fn place(&mut self, index: usize, entry: Entry<'_>) -> Result<PassEntry> {
        let Entry { input, position, sequences, token_type, .. } = entry;
        let sequence = sequences[0] as usize;
        let digest = self.digests[sequence];
        if let Some(other) = sequences.iter().find(|&&other| self.digests[other as usize] != digest) {
            bail!(
                InvalidBatch,
                "entry {index} is shared by sequences {sequence} and {other}, whose histories differ; \
                 memory.copy({sequence}, {other}) would make them the same"
            );
        }
        let hash_of = |sequence: u32| Interventions::hash_of(&self.interventions[sequence as usize]);
        if let Some(other) = sequences.iter().find(|&&other| hash_of(other) != hash_of(sequences[0])) {
            bail!(
                InvalidBatch,
                "entry {index} is shared by sequences {sequence} and {other}, whose steering or adapters differ"
            );
        }
        let alone = sequences.len() == 1 || !self.plan.bidirectional;
        ensure!(
            alone,
            InvalidBatch,
            "entry {index} is shared, but in an encoder each token depends on its whole sequence"
        );
        let position = match (position, self.range(sequence)) {
            (Some(position), Some((_, last))) if position != last + 1 => bail!(
                InvalidBatch,
                "entry {index} has position {position}, but sequence {sequence} ends at {last}, so {} must follow{}",
                last + 1,
                if position <= last {
                    format!("; to go back, call memory.remove({sequence}, {position})")
                } else {
                    String::new()
                }
            ),
            (_, Some((_, last))) => last + 1,
            (position, None) => position.unwrap_or(0),
        };
        ensure!(position <= MAX_POSITION, InvalidBatch, "entry {index} is past the last position, {MAX_POSITION}");
        if let Some(limit) = self.plan.positions {
            let message =
                format_args!("entry {index} has position {position}, but the model has learned only {limit} positions");
            Error::unless_fits(position as usize + 1, limit as usize, message)?;
        }

        let rotary_position = self.last_cell(sequence).map_or(position as i32, |last| self.rotary_after(last, &input));
        let interventions = self.interventions[sequence].clone();
        let cell = Cell { input, position, rotary_position, interventions, ..Cell::default() };
        let number = self.allocate(Cell { stamp: cell.stamp_after(digest), ..cell });
        sequences.iter().for_each(|&sequence| self.push(sequence as usize, number));
        let (state, token_type) = (self.states.advance(sequences), token_type.min(self.plan.last_token_type));
        Ok(PassEntry { token_type, state, ..self.entry_at(sequence, self.sequences[sequence].len() - 1) })
    }
}
