//! The entries of one decode: each an input, its place, and what it asks for.

use super::outputs::Request;
use std::ops::Range;
use std::sync::Arc;
use weft_core::error::{Result, ensure};
use weft_core::heap::{self, growth, zeroed};
use weft_core::plan::Plan;
use weft_core::{Input, Patch, Vector};

/// Positions stay within what JavaScript's `Int32Array` holds.
pub const MAX_POSITION: u32 = i32::MAX as u32;

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub input: Input,
    /// Its place in the order of its sequences. `None` stands for the next.
    pub position: Option<u32>,
    pub sequences: &'a [u32],
    /// BERT's token type: 1 in the second text of a pair.
    pub token_type: u32,
    pub requests: &'a [Request],
}

impl Entry<'_> {
    /// The next entry of sequence 0, which asks for nothing.
    pub fn new(input: impl Into<Input>) -> Self {
        let input = input.into();
        Self { input, position: None, sequences: &[0], token_type: 0, requests: &[] }
    }

    pub fn needs_logits(&self) -> bool {
        self.requests.iter().any(|request| request.needs_logits())
    }

    pub fn asks_for(&self, request: Request) -> bool {
        self.requests.contains(&request)
    }
}

/// The lists of all entries lie in two vectors, so a batch that is cleared and filled again allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    entries: Vec<StoredEntry>,
    sequences: Vec<u32>,
    requests: Vec<Request>,
}

#[derive(Clone, Debug)]
struct StoredEntry {
    /// Its own lists are empty. The ranges stand for them.
    entry: Entry<'static>,
    sequences: Range<usize>,
    requests: Range<usize>,
}

impl Batch {
    /// Makes room for more entries, each in one sequence, and for their requests.
    pub fn reserve(&mut self, entries: usize, requests: usize) -> Result<()> {
        self.reserve_lists([entries, entries, requests])
    }

    fn reserve_lists(&mut self, [entries, sequences, requests]: [usize; 3]) -> Result<()> {
        let bytes =
            growth(&self.entries, entries) + growth(&self.sequences, sequences) + growth(&self.requests, requests);
        heap::require_growth(bytes, "the batch")?;
        self.entries.reserve(entries);
        self.sequences.reserve(sequences);
        self.requests.reserve(requests);
        Ok(())
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        let (first_sequence, first_request) = (self.sequences.len(), self.requests.len());
        self.sequences.extend(entry.sequences);
        self.requests.extend(entry.requests);
        self.push_with_lists_from(entry, first_sequence, first_request);
    }

    fn push_with_lists_from(&mut self, entry: Entry<'_>, first_sequence: usize, first_request: usize) {
        let Entry { input, position, token_type, .. } = entry;
        self.entries.push(StoredEntry {
            entry: Entry { input, position, token_type, sequences: &[], requests: &[] },
            sequences: first_sequence..self.sequences.len(),
            requests: first_request..self.requests.len(),
        });
    }

    /// Appends the entries that `encode` in `pkg/src/model/batch.ts` has written. Each is a header of five words, its
    /// sequences, and two words for each request. `fill_vector` gives the numbers of one vector after the other.
    pub fn read(&mut self, mut words: &[u32], mut fill_vector: impl FnMut(&mut [f32])) -> Result<()> {
        while let [token, vector_size, position, sequence_count, request_count, ref rest @ ..] = *words {
            let mut input = Input::Token(token);
            if vector_size > 0 {
                let mut numbers = zeroed(vector_size.into(), "the batch's vectors")?;
                fill_vector(&mut numbers);
                let vector = Vector::new(numbers).map(|vector| vector.with_patch(Patch::from_word(token)));
                input = vector.map_err(|error| error.about(&format!("the vector of entry {}", self.len())))?.into();
            }
            let (sequences, rest) = rest.split_at(sequence_count as usize);
            let (requests, rest) = rest.split_at(2 * request_count as usize);
            self.reserve_lists([1, sequence_count as usize, request_count as usize])?;
            let (first_sequence, first_request) = (self.sequences.len(), self.requests.len());
            self.sequences.extend(sequences);
            self.requests.extend(requests.as_chunks().0.iter().copied().map(Request::from_words));
            let position = (position != u32::MAX).then_some(position);
            self.push_with_lists_from(Entry { position, ..Entry::new(input) }, first_sequence, first_request);
            words = rest;
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.sequences.clear();
        self.requests.clear();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// How many places its entries take in their sequences.
    pub fn places(&self) -> usize {
        self.sequences.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entry(&self, index: usize) -> Entry<'_> {
        let StoredEntry { entry, sequences, requests } = self.entries[index].clone();
        Entry { sequences: &self.sequences[sequences], requests: &self.requests[requests], ..entry }
    }

    pub fn set_token(&mut self, index: usize, token: u32) {
        self.entries[index].entry.input = Input::Token(token);
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.entry(index))
    }

    /// The vectors that are no patches, and that nothing else holds yet, as after [`Self::read`].
    pub fn new_vectors(&mut self) -> impl Iterator<Item = &mut Vector> {
        self.entries.iter_mut().filter_map(|stored| match &mut stored.entry.input {
            Input::Vector(vector) if vector.patch().is_none() => Arc::get_mut(vector),
            _ => None,
        })
    }

    /// Checks all that does not depend on what the sequences hold.
    pub fn check(&self, plan: &Plan, sequence_count: usize) -> Result<()> {
        ensure!(!self.is_empty(), InvalidBatch, "the batch is empty");
        let mut patch_size = None;
        for (index, entry) in self.entries().enumerate() {
            let check_token = |role, token: u32| {
                let last = plan.vocab_size - 1;
                let is_known = token as usize <= last;
                ensure!(is_known, InvalidBatch, "entry {index} has {role} {token}, but tokens run from 0 to {last}");
                Result::<()>::Ok(())
            };
            check_token("token", entry.input.table_row())?;
            if let Some(vector) = entry.input.vector() {
                let (size, name, due) = match entry.input.patch() {
                    Some(_) => (vector.len(), "size of a patch", *patch_size.get_or_insert_with(|| plan.patch_size())),
                    None => (vector.len(), "embeddingSize", plan.embedding_size()),
                };
                ensure!(
                    size == due,
                    InvalidBatch,
                    "entry {index} has a vector of {size} numbers, but the model's {name} is {due}"
                );
            }
            for request in entry.requests {
                if let Request::Logprob(token) = *request {
                    check_token("target", token)?;
                }
            }
            ensure!(!entry.sequences.is_empty(), InvalidBatch, "entry {index} belongs to no sequence");
            for (nth, sequence) in entry.sequences.iter().enumerate() {
                ensure!(
                    (*sequence as usize) < sequence_count,
                    InvalidBatch,
                    "entry {index} is in sequence {sequence}, but the context was created with sequences: {sequence_count}"
                );
                ensure!(
                    !entry.sequences[..nth].contains(sequence),
                    InvalidBatch,
                    "entry {index} names sequence {sequence} twice"
                );
            }
        }
        Ok(())
    }
}
