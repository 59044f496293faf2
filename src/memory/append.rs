//! Adds a batch to its sequences, all or nothing.

use super::{Cell, Memory, stamp};
use crate::backend::{PassEntry, Session};
use crate::batch::{Batch, Entry, MAX_POSITION};
use crate::error::{Result, bail, ensure};

/// A batch that the sequences hold for now. Dropping it, as an error or a cancelled future does, takes it out again.
pub struct Appended<'a> {
    pub memory: &'a mut Memory,
    batch: &'a Batch,
    entries: usize,
}

impl Appended<'_> {
    pub fn commit(mut self) {
        self.entries = 0;
    }
}

impl Drop for Appended<'_> {
    fn drop(&mut self) {
        self.memory.retract(self.batch.entries().take(self.entries));
    }
}

impl Memory {
    /// Gives each entry of a checked batch a position and a cell, and lists them in `placed`.
    pub fn append<'a>(
        &'a mut self,
        batch: &'a Batch,
        session: &mut impl Session,
        placed: &mut Vec<PassEntry>,
    ) -> Result<Appended<'a>> {
        let cells = self.check_room(batch.len(), 0, "the batch")?;
        placed.clear();
        let mut appended = Appended { memory: self, batch, entries: 0 };
        for entry in batch.entries() {
            placed.push(appended.memory.place(appended.entries, entry)?);
            appended.entries += 1;
        }
        // Last, since it may take all of the heap that is left.
        session.commit_cells(cells)?;
        Ok(appended)
    }

    /// Takes out the entries that were appended last.
    pub fn retract<'a>(&mut self, entries: impl Iterator<Item = Entry<'a>>) {
        for &sequence in entries.flat_map(|entry| entry.sequences) {
            let number = self.sequences[sequence as usize].pop().expect("the entry was appended");
            self.release(sequence as usize, number);
        }
    }

    fn place(&mut self, index: usize, Entry { token, position, sequences, .. }: Entry<'_>) -> Result<PassEntry> {
        let sequence = sequences[0] as usize;
        let digest = self.digests[sequence];
        if let Some(other) = sequences.iter().find(|&&other| self.digests[other as usize] != digest) {
            bail!(
                InvalidBatch,
                "entry {index} is shared by sequences {sequence} and {other}, whose histories differ; \
                 memory.copy({sequence}, {other}) would make them the same"
            );
        }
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

        let number = self.allocate(Cell { token, position, stamp: stamp([digest, token.into(), position.into()]) });
        sequences.iter().for_each(|&sequence| self.push(sequence as usize, number));
        Ok(PassEntry { token, position, sequence, visible: self.sequences[sequence].len() })
    }
}
