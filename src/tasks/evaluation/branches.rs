//! Finds where each continuation parts from its prompt.

use crate::models::Preprocessor;
use crate::tasks::TokenLists;
use crate::tasks::text::{Text, common_prefix_length, encode};
use std::rc::Rc;
use weft_core::Input;
use weft_core::error::{Result, ensure};

/// Returns the prompt's tokens, and a list for each continuation, whose number says how many of those it follows.
///
/// Two strings are tokenised together, and the continuation forks where those tokens differ from the prompt's own. A token
/// that spans the boundary thus belongs to the continuation.
pub fn encode_continuations(
    Preprocessor { tokenizer, model, .. }: &Preprocessor,
    prompt: &Text,
    continuations: &[Text],
) -> Result<(Vec<u32>, TokenLists)> {
    model.require_generation()?;
    let (prompt_tokens, mut lists) = (prompt.tokens(tokenizer, true)?, TokenLists::default());
    for (index, continuation) in continuations.iter().enumerate() {
        let (tokens, shared) = if let (Text::String(prompt), Text::String(continuation)) = (prompt, continuation) {
            let mut joined = encode(tokenizer, &format!("{prompt}{continuation}"), true);
            let shared = common_prefix_length(&joined, &prompt_tokens);
            (joined.split_off(shared), shared)
        } else {
            (continuation.tokens(tokenizer, false)?, prompt_tokens.len())
        };
        ensure!(
            shared > 0 || tokens.is_empty(),
            InvalidArgument,
            "no whole token of the prompt comes before continuation {index}, so nothing predicts it"
        );
        lists.push(&tokens, shared);
    }
    Ok((prompt_tokens, lists))
}

/// A continuation as a branch off the prompt: its `tokens` follow the prompt's first `shared` tokens.
#[derive(Clone)]
pub struct Branch {
    /// Where its scores start among those of all continuations.
    pub first_score: usize,
    pub shared: usize,
    pub tokens: Vec<u32>,
    /// How many of `tokens` still belong to the prompt, and are not scored.
    pub unscored: usize,
}

impl Branch {
    /// Moves the fork back to an earlier token of the prompt.
    fn fork_at(&mut self, shared: usize, prompt_tokens: &[u32]) {
        self.tokens.splice(0..0, prompt_tokens[shared..self.shared].iter().copied());
        (self.shared, self.unscored) = (shared, self.shared - shared);
    }

    pub fn text_length(&self) -> usize {
        self.shared + self.tokens.len()
    }

    /// How many entries the branch takes. Its last token is only scored, never decoded.
    pub fn entries(&self) -> usize {
        self.tokens.len().saturating_sub(1)
    }
}

/// A prompt, and the branches that have any tokens, sorted by where they fork.
pub struct Tree {
    pub prompt: Rc<[Input]>,
    pub branches: Vec<Branch>,
}

impl Tree {
    /// Reads a tree for each of the calls of [`super::Scorer::score`].
    pub fn all_of(calls: &TokenLists, can_rewind: bool) -> impl Iterator<Item = Self> {
        let (mut lists, mut first_score) = (calls.iter(), 0);
        std::iter::from_fn(move || {
            let ((prompt, count), mut branches) = (lists.next()?, Vec::<Branch>::new());
            for (tokens, shared) in lists.by_ref().take(count).filter(|(tokens, _)| !tokens.is_empty()) {
                // Nearly all fork at the prompt's end, and so are simply appended.
                let branch = Branch { first_score, shared, tokens: tokens.into(), unscored: 0 };
                branches.insert(branches.partition_point(|other| other.shared <= shared), branch);
                first_score += tokens.len();
            }
            // A recurrent state can only be copied whole, so all branches must fork at the same token.
            if let Some(earliest) = branches.first().map(|first| first.shared).filter(|_| !can_rewind) {
                branches.iter_mut().for_each(|branch| branch.fork_at(earliest, prompt));
            }
            Some(Self { prompt: prompt.iter().copied().map(Input::Token).collect(), branches })
        })
    }

    /// This tree with only some of its branches, if any is wanted.
    pub fn with_branches(&self, is_wanted: impl Fn(&Branch) -> bool) -> Option<Self> {
        let branches = Vec::from_iter(self.branches.iter().filter(|branch| is_wanted(branch)).cloned());
        (!branches.is_empty()).then(|| Self { prompt: self.prompt.clone(), branches })
    }

    /// The prompt up to the last fork.
    pub fn trunk(&self) -> &[Input] {
        &self.prompt[..self.branches[self.branches.len() - 1].shared]
    }

    /// The start of the prompt that scores nothing, and so need not be decoded again.
    pub fn reusable(&self) -> &[Input] {
        &self.prompt[..self.branches[0].shared - 1]
    }

    pub fn entries(&self) -> usize {
        self.trunk().len() + self.branches.iter().map(Branch::entries).sum::<usize>()
    }

    pub fn scored_tokens(&self) -> usize {
        self.branches.iter().map(|branch| branch.tokens.len() - branch.unscored).sum()
    }
}
