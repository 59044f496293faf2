//! The cache of the layers with sliding-window attention (SWA), in a context that keeps only their windows.
//!
//! A cell gets an *SWA cell* for those layers just before it is evaluated. When none is free, those that lie outside of every
//! window are taken back. If a sequence then rewinds to where one is missing, `refresh.rs` evaluates it again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use weft_core::backend::Session;
use weft_core::error::Result;
use weft_core::heap;

pub struct SwaCache {
    /// How many of a sequence's last cells are kept: its window, and what it may rewind.
    pub(super) reach: usize,
    /// For each cell, its SWA cell.
    pub(super) of_cell: Vec<Option<u32>>,
    /// For each SWA cell that has memory, its cell.
    pub(super) owners: Vec<Option<u32>>,
    pub(super) free: BinaryHeap<Reverse<u32>>,
    /// What becomes [`Pass::swa_sequences`](weft_core::backend::Pass::swa_sequences).
    pub(super) lists: Vec<Vec<u32>>,
}

impl SwaCache {
    pub fn new(reach: usize, cells: usize, sequences: usize) -> Result<Self> {
        heap::require((cells * 3 * size_of::<Option<u32>>()) as u64, "the context")?;
        let (owners, free) = (Vec::with_capacity(cells), BinaryHeap::with_capacity(cells));
        Ok(Self { reach, of_cell: vec![None; cells], owners, free, lists: vec![Vec::new(); sequences] })
    }

    pub fn of(&self, cell: u32) -> Option<u32> {
        self.of_cell[cell as usize]
    }

    /// Returns the cell's SWA cell. If it has none, one must be free.
    pub fn assign(&mut self, cell: u32) -> u32 {
        *self.of_cell[cell as usize].get_or_insert_with(|| {
            let Reverse(number) = self.free.pop().expect("it was reserved");
            self.owners[number as usize] = Some(cell);
            number
        })
    }

    pub fn release(&mut self, cell: u32) {
        if let Some(number) = self.of_cell[cell as usize].take() {
            self.owners[number as usize] = None;
            self.free.push(Reverse(number));
        }
    }

    /// Makes sure that so many are free, or else that there is one for each cell.
    pub async fn reserve(&mut self, count: usize, session: &mut impl Session) -> Result<()> {
        let total = (self.owners.len() + count.saturating_sub(self.free.len())).min(self.of_cell.len());
        session.reserve_swa(total).await?;
        self.free.extend((self.owners.len() as u32..total as u32).map(Reverse));
        self.owners.resize(total, None);
        Ok(())
    }
}
