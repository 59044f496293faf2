//! What a preprocessor hands to a task.

/// Lists of tokens, each with one number whose meaning depends on the task. They lie in one array as length, number,
/// tokens, so that they pass from worker to worker without being copied. `pkg/src/shared/token-lists.ts` reads them too.
#[derive(Default)]
pub struct TokenLists(pub Vec<u32>);

impl TokenLists {
    pub fn push(&mut self, tokens: &[u32], number: usize) {
        self.0.extend([tokens.len() as u32, number as u32]);
        self.0.extend_from_slice(tokens);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u32], usize)> + Clone {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (&[len, number], after) = rest.split_first_chunk()?;
            let tokens;
            (tokens, rest) = after.split_at(len as usize);
            Some((tokens, number as usize))
        })
    }
}
