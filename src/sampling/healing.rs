//! Token healing: a prompt's last tokens are taken back, and the reply is held to their text.
//!
//! "retur" is `ret`, `ur`, which a model has hardly seen where "return" was meant. With both taken back, the first token is
//! `ret` again, or one that starts with "retur". After `ret`, the second is one that starts with "ur".

use super::history::History;
use weft_grammar::TokenSet;
use weft_tokenizer::Tokenizer;

#[derive(Debug)]
pub struct Healing {
    /// The position of the first token that was taken back.
    start: u32,
    /// Each of those tokens, and all that may stand in its place if those before it have come again.
    steps: Vec<(u32, TokenSet)>,
    /// The length of their text, which is no part of the reply.
    pub bytes: usize,
}

impl Healing {
    pub fn new(tokenizer: &Tokenizer, start: u32, tokens: &[u32]) -> Self {
        let (mut rest, mut steps, size) = (Vec::new(), Vec::new(), tokenizer.vocab_size());
        for &own in tokens.iter().rev() {
            rest = [tokenizer.piece(own, false), &rest].concat();
            let mut allowed = TokenSet::alloc(size);
            let fits = |&token: &u32| token == own || tokenizer.piece(token, false).starts_with(&rest);
            (0..size as u32).filter(fits).for_each(|token| allowed.allow_token(token));
            steps.insert(0, (own, allowed));
        }
        Self { start, steps, bytes: rest.len() }
    }

    /// The tokens that may stand at `position`, or `None` once the text has been written.
    pub fn allowed<'h>(&self, position: u32, history: impl History<'h>) -> Option<TokenSet> {
        let done = position.checked_sub(self.start)? as usize;
        let (_, allowed) = self.steps.get(done)?;
        let mut earlier = self.steps[..done].iter().rev().zip(history);
        earlier.all(|(&(own, _), (_, input))| input.token() == Some(own)).then(|| allowed.clone())
    }
}
