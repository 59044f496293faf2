//! The prefix cache: text that has been decoded, kept in spare sequences so that later requests can start from it.
//! Copies of a sequence share its cells, so caching one takes no new cells.
//!
//! A model that can rewind reuses any prefix of a cached text. A model with a recurrent state can reuse only a whole
//! one, which is then called a *snapshot*.

use crate::kv_cache::KvCache;
use crate::tasks::text::common_prefix_length;
use std::collections::VecDeque;
use std::ops::Range;
use weft_core::Input;
use weft_core::error::Result;
use weft_core::plan::Plan;

/// Eviction cuts this many tokens at a time from the end of a cached text.
const EVICTION_TOKENS: usize = 32;
/// A shorter common prefix is quicker to decode again than to wait for, or to take a snapshot of.
pub const MIN_SHARED_TOKENS: usize = 16;

pub fn copy_sequence(kv_cache: &mut KvCache, source: usize, target: usize) {
    expect_edit(kv_cache.copy(source, target, KvCache::EVERYTHING));
}

/// Keeps a sequence's first `length` inputs. The model must be able to rewind.
pub fn truncate(kv_cache: &mut KvCache, sequence: usize, length: usize) {
    expect_edit(kv_cache.remove(sequence, length as u32..u32::MAX));
}

fn expect_edit(edit: Result<()>) {
    edit.expect("whole sequences can be edited on any model, and parts on one that can rewind");
}

/// Inputs that can stand for others only where the [hashes](weft_core::Interventions::hash) of their steering and adapters agree.
#[derive(Clone, Copy)]
pub struct Prefix<'a> {
    pub inputs: &'a [Input],
    pub interventions: u64,
}

impl<'a> Prefix<'a> {
    pub fn plain(inputs: &'a [Input]) -> Self {
        Self { inputs, interventions: 0 }
    }

    pub fn in_common(self, other: Prefix<'_>) -> usize {
        if self.interventions == other.interventions { common_prefix_length(self.inputs, other.inputs) } else { 0 }
    }
}

/// A sequence, and what it holds.
pub type CachedPrefix<'a> = (usize, Prefix<'a>);

struct Kept {
    sequence: usize,
    inputs: Vec<Input>,
    interventions: u64,
}

impl Kept {
    fn view(&self) -> CachedPrefix<'_> {
        (self.sequence, Prefix { inputs: &self.inputs, interventions: self.interventions })
    }
}

/// The result of searching the cache for a prompt.
#[derive(Default)]
pub struct PrefixMatch {
    /// The sequence to copy from.
    source: usize,
    /// How many of the prompt's inputs `source` can give.
    pub reusable: usize,
    /// The longest prefix that the prompt shares with any text. It exceeds `reusable` where no snapshot ends there.
    pub matched: usize,
}

impl PrefixMatch {
    /// A patch that has seen the rest of its grid is of use only with all of that.
    pub fn before_grid(self, wanted: &[Input], plan: &Plan) -> Self {
        let joined = wanted[1..=self.reusable].iter().rev().take_while(|input| plan.joins(input)).count();
        Self { reusable: self.reusable - joined, ..self }
    }

    /// Nothing is saved by a prefix whose window has been given up, since it would be evaluated again.
    pub fn unless_evicted(self, kv_cache: &KvCache) -> Self {
        if kv_cache.has_window(self.source, self.reusable) { self } else { Self { reusable: 0, ..self } }
    }
}

pub struct PrefixCache {
    can_rewind: bool,
    /// The least recently used come first.
    prefixes: VecDeque<Kept>,
    /// The sequences that hold no prefix.
    unused: Vec<usize>,
}

impl PrefixCache {
    pub fn new(sequences: Range<usize>, can_rewind: bool) -> Self {
        Self { can_rewind, prefixes: VecDeque::new(), unused: sequences.collect() }
    }

    /// Finds the longest reusable prefix of `wanted`, in the cache or in `others`, which are the running slots.
    pub fn find<'a>(&'a self, wanted: Prefix<'_>, others: impl Iterator<Item = CachedPrefix<'a>>) -> PrefixMatch {
        let mut found = PrefixMatch::default();
        for (source, held) in self.prefixes.iter().rev().map(Kept::view).chain(others) {
            let common = held.in_common(wanted);
            found.matched = found.matched.max(common);
            if common > found.reusable && (self.can_rewind || common == held.inputs.len()) {
                (found.source, found.reusable) = (source, common);
            }
        }
        found
    }

    /// Copies the reusable inputs of a match into the empty sequence `target`.
    pub fn restore(
        &mut self,
        kv_cache: &mut KvCache,
        &PrefixMatch { source, reusable, .. }: &PrefixMatch,
        target: usize,
    ) {
        if reusable == 0 {
            return;
        }
        copy_sequence(kv_cache, source, target);
        if self.can_rewind {
            truncate(kv_cache, target, reusable);
        }
        // All conversations share their first few inputs, so a text counts as used only if half of it was taken.
        self.touch(|(sequence, held)| sequence == source && 2 * reusable >= held.inputs.len());
    }

    /// Caches a copy of a sequence. It replaces a text that it extends or, in a full cache, the least recently used
    /// one.
    pub fn insert(&mut self, kv_cache: &mut KvCache, (source, new): CachedPrefix<'_>) {
        let can_rewind = self.can_rewind;
        let covers = |whole: Prefix<'_>, part: Prefix<'_>| {
            whole.in_common(part) == part.inputs.len() && (can_rewind || whole.inputs.len() == part.inputs.len())
        };
        if new.inputs.is_empty() || self.touch(|(_, cached)| covers(cached, new)) {
            return;
        }
        let outdated = self.prefixes.iter().position(|cached| covers(new, cached.view().1));
        if let Some(index) = outdated.or(self.unused.is_empty().then_some(0)) {
            self.evict(kv_cache, index);
        }
        let target = self.unused.pop().expect("one was just freed, if there was none");
        copy_sequence(kv_cache, source, target);
        self.prefixes.push_back(Kept {
            sequence: target,
            inputs: new.inputs.to_vec(),
            interventions: new.interventions,
        });
    }

    /// Evicts the least recently used text until `cells` cells are free, or the cache is empty.
    pub fn free_cells(&mut self, kv_cache: &mut KvCache, cells: usize) {
        while kv_cache.capacity() - kv_cache.used() < cells
            && let Some(Kept { sequence, inputs, .. }) = self.prefixes.front_mut()
        {
            if self.can_rewind && inputs.len() > EVICTION_TOKENS {
                inputs.truncate(inputs.len() - EVICTION_TOKENS);
                truncate(kv_cache, *sequence, inputs.len());
            } else {
                self.evict(kv_cache, 0);
            }
        }
    }

    /// Empties the cache, and returns whether it held anything.
    pub fn evict_all(&mut self, kv_cache: &mut KvCache) -> bool {
        let count = self.prefixes.len();
        (0..count).for_each(|_| self.evict(kv_cache, 0));
        count > 0
    }

    /// Evicts the texts that keep a disposed adapter in memory.
    pub fn evict_disposed(&mut self, kv_cache: &mut KvCache) {
        while let Some(index) = self.prefixes.iter().position(|kept| kv_cache.has_disposed_adapter(kept.sequence)) {
            self.evict(kv_cache, index);
        }
    }

    fn evict(&mut self, kv_cache: &mut KvCache, index: usize) {
        if let Some(Kept { sequence, .. }) = self.prefixes.remove(index) {
            kv_cache.clear(sequence);
            self.unused.push(sequence);
        }
    }

    /// Marks the first text that matches as the most recently used. Returns whether any matched.
    fn touch(&mut self, matches: impl Fn(CachedPrefix<'_>) -> bool) -> bool {
        let index = self.prefixes.iter().position(|kept| matches(kept.view()));
        let prefix = index.and_then(|index| self.prefixes.remove(index));
        prefix.map(|prefix| self.prefixes.push_back(prefix)).is_some()
    }
}
