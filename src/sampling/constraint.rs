//! The grammar sampler: which of a sequence's tokens the grammar reads, and what it makes of those that do not fit.

use super::history::History;
use std::cell::{Cell, RefCell};
use std::fmt;
use weft_core::error::{Result, ensure};
use weft_grammar::{Grammar, Matcher, TokenSet};

pub struct Constraint {
    grammar: Grammar,
    /// The position from which the grammar reads the sequence. By default it is the first that the chain samples.
    start: Cell<Option<u32>>,
    /// Where `start` was found by default, the number of the decode that found it. Undoing that decode forgets it.
    started_in: Option<u64>,
    /// The first position sampled in the decode that is under way. The batch's tokens from there on are a draft.
    first_sampled: Cell<Option<u32>>,
    /// Only a cache: it is rolled back or forward to whatever tokens the sequence holds.
    matcher: RefCell<Matcher>,
}

impl Constraint {
    pub fn new(grammar: Grammar, start: Option<u32>) -> Self {
        let started_in = start.is_none().then_some(0);
        Self {
            matcher: Matcher::new(&grammar).into(),
            grammar,
            start: start.into(),
            started_in,
            first_sampled: None.into(),
        }
    }

    pub fn begin_decode(&mut self, number: u64) {
        self.first_sampled.set(None);
        if self.started_in.is_some_and(|decode| decode >= number || self.start.get().is_none()) {
            self.started_in = Some(number);
            self.start.set(None);
        }
    }

    /// Takes one step of the work that [`Self::allowed`] will need, and returns whether none is left.
    pub fn prepare<'h>(&self, position: u32, history: impl History<'h>, buffer: &mut [u32]) -> Result<bool> {
        let start = self.start.get().unwrap_or(position);
        let tokens = tokens_before_vectors(history.take_while(|&(position, _)| position >= start), buffer);
        Ok(tokens.is_empty() || self.matcher.borrow_mut().step_towards(tokens)?.is_some())
    }

    /// The tokens that may stand at `position`, or `None` where the grammar does not apply.
    pub fn allowed<'h>(
        &self,
        position: u32,
        history: impl History<'h>,
        buffer: &mut [u32],
    ) -> Result<Option<TokenSet>> {
        let [start, first_sampled] = [&self.start, &self.first_sampled].map(|first| {
            first.set(first.get().or(Some(position)));
            first.get().unwrap_or(position)
        });
        if position < start {
            return Ok(None);
        }
        let mut read = history.take_while(|&(position, _)| position >= start);
        let (count, tokens) = (read.clone().count(), tokens_before_vectors(read.clone(), buffer));
        let misfit = match self.matcher.borrow_mut().allowed_after(tokens)? {
            Ok(allowed) if tokens.len() == count => return Ok(Some(allowed)),
            Ok(_) => tokens.len(),
            Err(index) => index,
        };
        let (at, input) = read.nth(count - 1 - misfit).expect("it was counted");
        // A misfit in a draft is only a wrong guess. The results after it are of no use, but those before it are.
        // A vector cannot be such a guess, since no sampler draws one.
        ensure!(
            at >= first_sampled && input.token().is_some(),
            InvalidArgument,
            "{} at position {at} does not fit the grammar, which reads the sequence from position {start}; set the \
             chain again, or give it another start",
            input.token().map_or("the vector".into(), |token| format!("token {token}"))
        );
        Ok(None)
    }
}

/// Lists the tokens in their order. A vector has no text, so it fits no grammar, and the list ends before the first.
fn tokens_before_vectors<'b, 'h>(read: impl History<'h>, buffer: &'b mut [u32]) -> &'b [u32] {
    let mut count = read.clone().count();
    for (index, (_, input)) in (0..count).rev().zip(read) {
        match input.token() {
            Some(token) => buffer[index] = token,
            None => count = index,
        }
    }
    &buffer[..count]
}

impl Clone for Constraint {
    fn clone(&self) -> Self {
        Self { started_in: self.started_in, ..Self::new(self.grammar.clone(), self.start.get()) }
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Constraint from {:?}", self.start.get())
    }
}
