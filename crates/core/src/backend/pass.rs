//! What a back end is told of a batch.

use super::Cache;
use crate::error::{Error, Result, error};
use crate::input::Input;
use crate::interventions::Interventions;
use crate::plan::{Lookup, Mask};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One forward pass: consecutive entries of a batch that go through the plan together. llama.cpp calls it a ubatch.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub entries: &'a [PassEntry],
    /// The indices of the entries that asked for any output, ascending. "Output `n`" is the entry `outputs[n]`.
    pub outputs: &'a [u32],
    /// For each sequence, the numbers of its cells in order, those of this pass included.
    pub sequences: &'a [Vec<u32>],
    /// The same for [`Cache::Swa`], if there is one. Only those in the entries' windows, and [`Pass::SWA_MARGIN`] before, are
    /// valid.
    pub swa_sequences: &'a [Vec<u32>],
    /// The pass of an image or audio encoder has this, since it takes seconds. It is then run in short parts, between which its future is pending.
    pub progress: Option<&'a PassProgress>,
}

pub struct PassProgress {
    /// About how many multiply-adds a GPU is given at a time.
    pub part_work: u64,
    share: AtomicU32,
}

impl Default for PassProgress {
    /// An abort waits for one part, which takes 50 ms on an integrated GPU of 400 GFLOPS.
    fn default() -> Self {
        Self::new(10_000_000_000)
    }
}

impl PassProgress {
    pub fn new(part_work: u64) -> Self {
        Self { part_work, share: AtomicU32::new(0) }
    }

    /// The share of the pass that is done, from 0 to 1.
    pub fn get(&self) -> f32 {
        f32::from_bits(self.share.load(Relaxed))
    }

    pub fn set(&self, share: f32) {
        self.share.store(share.to_bits(), Relaxed);
    }
}

#[derive(Clone, Debug, Default)]
pub struct PassEntry {
    pub input: Input,
    /// If its token was sampled on the device and has not been read back, the word of the reductions' results that holds it.
    pub unread_token: Option<u32>,
    /// Its place in the sequence's order, which is also its row in a table of learned positions.
    pub position: u32,
    /// What RoPE rotates its queries and keys by. Several entries of a sequence may have the same.
    pub rotary_position: i32,
    /// Whether it takes [`Rope::long_frequencies`](crate::plan::Rope::long_frequencies).
    pub long_rope: bool,
    /// BERT's token type: 1 in the second text of a pair, and otherwise 0.
    pub token_type: u32,
    /// Which of [`Pass::sequences`] it attends to. The next three fields hold indices into that list of cells.
    pub sequence: usize,
    /// The cell that takes the entry's own keys and values.
    pub index: usize,
    /// The end of the cells that it may see: just after its own, or after the last of those that see each other.
    pub visible: usize,
    /// The cells that it sees in a layer with the plan's sliding window.
    pub window: Range<usize>,
    pub state: Transition,
    pub interventions: Option<Arc<Interventions>>,
}

/// The recurrent state that an entry continues, and the one that it writes, which is mostly the same.
///
/// Entries take effect in the order of the pass. So a later one may continue a state that an earlier one of another
/// sequence wrote, or overwrite a state that it read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transition {
    /// `None` at the start of a sequence, where the state is all zeros.
    pub from: Option<u32>,
    pub to: u32,
}

impl PassEntry {
    /// The part of its sequence's list of cells that it attends to, or of an encoder's cells.
    #[inline]
    pub fn attended(&self, mask: Mask) -> Range<usize> {
        match mask {
            Mask::Sequence => 0..self.visible,
            Mask::Window => self.window.clone(),
            Mask::Cross(keys) => 0..keys,
        }
    }

    /// The error for results of this entry that are not of the `kind` that they should be.
    pub fn overflow(&self, results: &str, kind: &str) -> Error {
        let error = error!(InvalidModel, "the {results} at position {} are not {kind}", self.position);
        match self.interventions {
            Some(_) => error!(InvalidArgument, "{}: the steering or an adapter is too strong", error.message),
            None => error!(InvalidModel, "{}: the weights are damaged", error.message),
        }
    }

    /// How many of its sequence's first cells it sees in any layer.
    pub fn keys(&self) -> usize {
        self.visible.max(self.window.end)
    }

    /// The length of one head's weights in an attention with this mask.
    #[inline]
    pub fn keys_under(&self, mask: Mask) -> usize {
        if let Mask::Cross(keys) = mask { keys } else { self.keys() }
    }

    /// The row that it takes from a table of embeddings.
    #[inline]
    pub fn row(&self, by: Lookup) -> usize {
        (match by {
            Lookup::Token => self.input.table_row(),
            Lookup::Position => self.position,
            Lookup::TokenType => self.token_type,
            Lookup::FirstRow => 0,
        }) as usize
    }
}

/// How many entries a context puts into a pass.
#[derive(Clone, Copy)]
pub struct PassSize {
    pub usual: usize,
    /// Patches that see each other cannot be parted, so a pass of one such grid may have up to so many.
    pub most: usize,
}

impl PassSize {
    /// The length of the next pass, out of `count` entries. `is_joined` says whether an entry must be in the same pass
    /// as the one before it.
    pub fn cut(self, count: usize, is_joined: &dyn Fn(usize) -> bool) -> Result<usize> {
        let may_end = |&end: &usize| end == count || !is_joined(end);
        let end = (1..=self.usual.min(count)).rev().chain(self.usual..=self.most.min(count)).find(may_end);
        end.ok_or_else(|| {
            error!(Unsupported, "the sequence has a picture that this model cannot take; load it with `images`")
        })
    }
}

impl<'a> Pass<'a> {
    /// A back end may load so many cells before a window, if it gives them no weight.
    pub const SWA_MARGIN: usize = 64;

    /// A pass of a session that has one cache.
    pub fn new(entries: &'a [PassEntry], outputs: &'a [u32], sequences: &'a [Vec<u32>]) -> Self {
        Self { entries, outputs, sequences, swa_sequences: &[], progress: None }
    }

    /// The pass as the layers of one cache see it.
    pub fn in_cache(self, cache: Cache) -> Self {
        if cache == Cache::Swa { Self { sequences: self.swa_sequences, ..self } } else { self }
    }

    /// The number of the cell that takes an entry's keys and values.
    #[inline]
    pub fn own_cell(&self, entry: &PassEntry) -> u32 {
        self.sequences[entry.sequence][entry.index]
    }
}
