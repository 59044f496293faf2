//! Cuts a mutable matrix into tiles that never overlap, so that threads can write to it at the same time.

use super::Pool;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How a matrix is shared out. Runs of rows or columns start long and shrink to `unit`, so that threads
/// stream through memory yet finish together.
#[derive(Clone, Copy)]
pub enum Partition {
    Rows {
        unit: usize,
    },
    Columns {
        unit: usize,
    },
    /// Equal tiles, last rows first: in causal attention those cost the most.
    Grid {
        rows: usize,
        columns: usize,
    },
}

impl Partition {
    /// Runs of rows, where a row is light work on so many numbers. A run is long enough to be worth another thread.
    pub fn rows_of(numbers: usize) -> Self {
        Self::Rows { unit: 4096usize.div_ceil(numbers) }
    }
}

/// A row-major matrix that threads claim piece by piece.
pub struct Tiles<'a, T> {
    data: *mut T,
    rows: usize,
    columns: usize,
    partition: Partition,
    threads: usize,
    claimed: AtomicUsize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: threads reach the data only through tiles, which never overlap.
unsafe impl<T: Send> Sync for Tiles<'_, T> {}

impl<'a, T: Send> Tiles<'a, T> {
    pub fn new(pool: &Pool, data: &'a mut [T], columns: usize, partition: Partition) -> Self {
        let (rows, threads) = (data.len() / columns, pool.threads());
        Self { data: data.as_mut_ptr(), rows, columns, partition, threads, claimed: 0.into(), borrow: PhantomData }
    }

    /// Works through all tiles on the pool. `work` also gets its thread's index.
    pub fn run(self, pool: &Pool, work: impl Fn(Tile<'_, T>, usize) + Sync) {
        let drain = |thread| {
            while let Some(tile) = self.claim() {
                work(tile, thread);
            }
        };
        if matches!(self.partition, Partition::Rows { unit } if self.rows <= unit) {
            drain(0)
        } else {
            pool.run(&drain)
        }
    }

    pub fn claim(&self) -> Option<Tile<'_, T>> {
        let (rows, columns) = match self.partition {
            Partition::Rows { unit } => (self.claim_run(self.rows, unit)?, 0..self.columns),
            Partition::Columns { unit } => (0..self.rows, self.claim_run(self.columns, unit)?),
            Partition::Grid { rows, columns } => {
                let across = self.columns.div_ceil(columns);
                let count = across * self.rows.div_ceil(rows);
                let index = count - self.advance(count, |_| 1)?.end;
                let (top, left) = (index / across * rows, index % across * columns);
                (top..self.rows.min(top + rows), left..self.columns.min(left + columns))
            }
        };
        Some(Tile { data: self.data, stride: self.columns, rows, columns, borrow: PhantomData })
    }

    fn claim_run(&self, total: usize, unit: usize) -> Option<Range<usize>> {
        self.advance(total, |left| left.div_ceil(2 * self.threads - 1).next_multiple_of(unit))
    }

    /// Claims the next part of `0..total`. `size` gives its length from how much is left.
    fn advance(&self, total: usize, size: impl Fn(usize) -> usize) -> Option<Range<usize>> {
        let end = |start| total.min(start + size(total - start));
        let start = self.claimed.fetch_update(Relaxed, Relaxed, |start| (start < total).then(|| end(start))).ok()?;
        Some(start..end(start))
    }
}

/// A rectangle of a matrix that one thread has to itself.
pub struct Tile<'a, T> {
    data: *mut T,
    stride: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> Tile<'_, T> {
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// The tile's part of the matrix's row `row`.
    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(self.rows.contains(&row));
        // SAFETY: the tile lies within the matrix, no other tile overlaps it, and the slice borrows it exclusively.
        unsafe {
            std::slice::from_raw_parts_mut(self.data.add(row * self.stride + self.columns.start), self.columns.len())
        }
    }
}
