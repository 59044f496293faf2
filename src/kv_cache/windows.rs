//! Keeps the windows of a pass whole in the cache of `swa.rs`, and takes back what lies outside of all windows.

use super::cache::KvCache;
use weft_core::backend::{Pass, PassEntry, Session};
use weft_core::error::Result;
use weft_core::heap;

/// After a sweep, at least so many more than are needed are free, so that sweeps are rare.
const SPARE_CELLS: usize = 32;

impl KvCache {
    /// A pass of these entries, for which [`Self::prepare_windows`] has been called.
    pub fn pass<'a>(&'a self, entries: &'a [PassEntry], outputs: &'a [u32]) -> Pass<'a> {
        let swa_sequences = self.swa.as_ref().map_or(&[][..], |swa| &swa.lists);
        Pass { swa_sequences, ..Pass::new(entries, outputs, &self.sequences) }
    }

    /// Whether an entry could follow the first `count` cells of a sequence, without those being evaluated again.
    pub fn has_window(&self, sequence: usize, count: usize) -> bool {
        let (Some(window), cells @ [.., last]) = (self.plan.window, &self.sequences[sequence][..count]) else {
            return true;
        };
        let last = self.cell(*last).position;
        let within =
            cells.iter().rev().map(|&number| self.cell(number)).take_while(|cell| last - cell.position + 1 < window);
        { within }.all(|cell| !cell.provenance.lacks_window)
    }

    /// Gives a pass's entries their SWA cells. `held` lists other entries. In each of its lists, the window of
    /// each sequence's first entry is kept too.
    pub async fn prepare_windows(
        &mut self,
        entries: &[PassEntry],
        held: [&[PassEntry]; 2],
        session: &mut impl Session,
    ) -> Result<()> {
        let Some(is_short) = self.swa.as_ref().map(|swa| swa.free.len() < entries.len()) else { return Ok(()) };
        if is_short {
            self.sweep(&[entries, held[0], held[1]])?;
        }
        let (Some(swa), sequences) = (&mut self.swa, &self.sequences) else { unreachable!("there is one") };
        if is_short {
            swa.reserve(entries.len() + SPARE_CELLS, session).await?;
        }
        entries.iter().for_each(|entry| _ = swa.assign(sequences[entry.sequence][entry.index]));
        for run in entries.chunk_by(|a, b| a.sequence == b.sequence) {
            let (sequence, start, end) = (run[0].sequence, run[0].window.start, run[run.len() - 1].visible);
            let (cells, list) = (&sequences[sequence], &mut swa.lists[sequence]);
            heap::require_growth(heap::growth(list, cells.len().saturating_sub(list.len())), "the batch")?;
            list.resize(cells.len(), 0);
            // Cells before the window get no weight, but must not hold a NaN. So any cell of the window stands in for them.
            let stand_in = swa.of_cell[cells[start] as usize].expect("a window is whole when its pass runs");
            for index in start.saturating_sub(Pass::SWA_MARGIN)..end {
                list[index] = swa.of_cell[cells[index] as usize].unwrap_or(stand_in);
            }
        }
        Ok(())
    }

    /// Takes back the SWA cells that neither a sequence's end nor one of these entries has within its reach.
    fn sweep(&mut self, held: &[&[PassEntry]]) -> Result<()> {
        let Some(swa) = &mut self.swa else { return Ok(()) };
        let mut is_kept = heap::zeroed::<bool>(swa.owners.len() as u64, "the batch")?;
        let mut keep_before = |cells: &[u32], end: usize| {
            cells[end.saturating_sub(swa.reach)..end]
                .iter()
                .filter_map(|&cell| swa.of(cell))
                .for_each(|number| is_kept[number as usize] = true);
        };
        self.sequences.iter().for_each(|cells| keep_before(cells, cells.len()));
        for entries in held {
            let mut is_seen = vec![false; self.sequences.len()];
            for entry in entries.iter().filter(|entry| !std::mem::replace(&mut is_seen[entry.sequence], true)) {
                keep_before(&self.sequences[entry.sequence], entry.index);
            }
        }
        for (number, is_kept) in is_kept.into_iter().enumerate() {
            if let Some(cell) = swa.owners[number].filter(|_| !is_kept) {
                swa.release(cell);
                self.cells[cell as usize].provenance.lacks_window = true;
            }
        }
        Ok(())
    }
}
