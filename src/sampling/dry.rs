//! The DRY sampler, "don't repeat yourself". It penalises a token by the length of the earlier passage that the token
//! would go on repeating.

use std::rc::Rc;
use weft_core::error::Result;
use weft_core::heap::{self, zeroed};
use weft_core::pause::pause;
use weft_tokenizer::{StringTable, Tokenizer};

#[derive(Clone, Debug)]
pub struct Dry {
    pub multiplier: f32,
    pub base: f32,
    pub allowed_length: u32,
    /// How many of the sequence's latest inputs it reads.
    pub window: usize,
    pub breakers: Breakers,
}

impl Dry {
    /// Sets `per_token` for each token that would extend a repeat, to the length of the longest. `recent` is as
    /// [`History::recent`](super::history::History::recent) gives it, so a vector is part of a repeat as a token is.
    pub fn find_repeats(&self, recent: &[u32], repeat_lengths: &mut [u32], per_token: &mut [u32]) {
        let since_breaker = self.breakers.inputs_since(recent) as u32;
        common_prefix_lengths(recent, repeat_lengths);
        // The list runs backwards, so what followed the repeat that ends at index i + 1 is at index i.
        for (&follower, &length) in recent.iter().zip(&repeat_lengths[1..recent.len().max(1)]) {
            let length = length.min(since_breaker);
            if let Some(longest) = per_token.get_mut(follower as usize)
                && length >= self.allowed_length
                && !self.breakers.is_in(follower)
            {
                *longest = length.max(*longest);
            }
        }
    }

    pub fn penalty(&self, length: u32) -> f32 {
        // Even an enormous penalty leaves a token possible, if nothing else is.
        (self.multiplier * self.base.powi((length - self.allowed_length) as i32)).min(1e30)
    }
}

/// The Z algorithm: `out[i]` becomes the length of the common prefix of `items` and `items[i..]`, for i from 1.
fn common_prefix_lengths(items: &[u32], out: &mut [u32]) {
    let mut known = 0..0;
    for i in 1..items.len() {
        let head = if i < known.end { (out[i - known.start] as usize).min(known.end - i) } else { 0 };
        let length = head + items[i + head..].iter().zip(&items[head..]).take_while(|(a, b)| a == b).count();
        out[i] = length as u32;
        if i + length > known.end {
            known = i..i + length;
        }
    }
}

/// The texts that end a repeat, such as a newline.
#[derive(Clone, Debug)]
pub struct Breakers {
    /// For each token, whether its text contains a breaker.
    is_breaker: Rc<[bool]>,
    /// The breakers that are long enough to span tokens.
    long: Rc<[String]>,
    pieces: Rc<StringTable>,
}

impl Breakers {
    pub async fn new(mut texts: Vec<String>, tokenizer: &Tokenizer) -> Result<Self> {
        let (pieces, size) = (tokenizer.pieces(), tokenizer.vocab_size());
        let mut is_breaker = zeroed::<bool>(size as u64, "the breakers")?;
        for (token, is_breaker) in (0u32..).zip(&mut is_breaker) {
            *is_breaker = last_end(&texts, pieces.get(token)).is_some();
            if token % 1024 == 1023 {
                pause().await;
            }
        }
        heap::require(size as u64, "the breakers")?;
        texts.retain(|text| text.len() > 1);
        Ok(Self { is_breaker: is_breaker.into(), long: texts.into(), pieces })
    }

    fn is_in(&self, input: u32) -> bool {
        self.is_breaker.get(input as usize) == Some(&true)
    }

    /// A vector has no text. It stands as a byte that is in no UTF-8, so that no breaker spans it.
    fn text_of(&self, input: u32) -> &[u8] {
        if (input as usize) < self.is_breaker.len() { self.pieces.get(input) } else { &[0xff] }
    }

    /// How many of a sequence's inputs, given the latest first, come after the token in which its last breaker ends.
    fn inputs_since(&self, recent: &[u32]) -> usize {
        let since_token = recent.iter().take_while(|&&input| !self.is_in(input)).count();
        if self.long.is_empty() {
            return since_token;
        }
        let pieces = recent.iter().map(|&input| self.text_of(input));
        let text = Vec::from_iter(pieces.clone().rev().flatten().copied());
        let mut bytes_since = text.len() - last_end(&self.long, &text).unwrap_or(0);
        let fits = |piece: &&[u8]| bytes_since.checked_sub(piece.len()).inspect(|&left| bytes_since = left).is_some();
        pieces.take(since_token).take_while(fits).count()
    }
}

/// Where the last of the breakers in a text ends.
fn last_end(breakers: &[String], text: &[u8]) -> Option<usize> {
    (1..=text.len()).rfind(|&end| breakers.iter().any(|breaker| text[..end].ends_with(breaker.as_bytes())))
}
