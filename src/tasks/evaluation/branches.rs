//! Finds where each continuation parts from its prompt.

use crate::tasks::text::{Text, common_prefix_length, encode};
use weft_core::error::{Result, ensure};
use weft_core::pause::pause;
use weft_tokenizer::Tokenizer;

/// A continuation as a branch off the prompt: its `tokens` follow the prompt's first `shared` tokens.
pub struct Branch {
    /// The index of its continuation.
    pub index: usize,
    pub shared: usize,
    pub tokens: Vec<u32>,
    /// How many of `tokens` still belong to the prompt, and are not scored.
    pub unscored: usize,
}

impl Branch {
    /// Two strings are tokenised together, and the branch forks where those tokens differ from the prompt's own. A
    /// token that spans the boundary thus belongs to the continuation.
    fn new(
        index: usize,
        tokenizer: &Tokenizer,
        prompt: &Text,
        prompt_tokens: &[u32],
        continuation: &Text,
    ) -> Result<Self> {
        let (Text::String(prompt), Text::String(continuation)) = (prompt, continuation) else {
            return Ok(Self {
                index,
                shared: prompt_tokens.len(),
                tokens: continuation.tokens(tokenizer, false)?,
                unscored: 0,
            });
        };
        let joined = encode(tokenizer, &format!("{prompt}{continuation}"), true);
        let shared = common_prefix_length(&joined, prompt_tokens);
        Ok(Self { index, shared, tokens: joined[shared..].to_vec(), unscored: 0 })
    }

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

/// Returns the prompt's tokens, and the branches that have any tokens, sorted by where they fork.
pub async fn branches(
    tokenizer: &Tokenizer,
    prompt: &Text,
    continuations: &[Text],
    can_rewind: bool,
) -> Result<(Vec<u32>, Vec<Branch>)> {
    let (prompt_tokens, mut branches) = (prompt.tokens(tokenizer, true)?, Vec::<Branch>::new());
    for (index, continuation) in continuations.iter().enumerate() {
        let branch = Branch::new(index, tokenizer, prompt, &prompt_tokens, continuation)?;
        if !branch.tokens.is_empty() {
            let is_predicted = branch.shared > 0;
            ensure!(
                is_predicted,
                InvalidArgument,
                "no whole token of the prompt comes before continuation {index}, so nothing predicts it"
            );
            // Nearly all fork at the prompt's end, and so are simply appended.
            branches.insert(branches.partition_point(|other| other.shared <= branch.shared), branch);
        }
        pause().await;
    }
    // A recurrent state can only be copied whole, so all branches must fork at the same token.
    if let Some(earliest) = branches.first().map(|first| first.shared).filter(|_| !can_rewind) {
        branches.iter_mut().for_each(|branch| branch.fork_at(earliest, &prompt_tokens));
    }
    Ok((prompt_tokens, branches))
}
