//! Cuts a text into the windows that llama.cpp's evaluation tools use.

use crate::context::{ContextOptions, MAX_CONTEXT_SIZE};
use crate::tasks::text::{Text, encode};
use serde::Deserialize;
use std::ops::Range;
use weft_core::error::{Result, ensure};
use weft_tokenizer::Tokenizer;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct WindowOptions {
    /// The tokens in one window.
    pub window: Option<usize>,
    /// How far each window starts after the one before. Without it, windows do not overlap.
    pub stride: Option<usize>,
    /// The most windows to evaluate.
    pub chunks: Option<usize>,
}

pub struct Windows {
    tokens: Vec<u32>,
    bos: Option<u32>,
    stride: Option<usize>,
    pub size: usize,
    pub count: usize,
}

/// The tokens of a whole text. The byte order mark and the final newline that an editor adds are not part of it.
pub fn encode_document(tokenizer: &Tokenizer, text: &Text) -> Result<Vec<u32>> {
    let Text::String(text) = text else { return text.tokens(tokenizer, true) };
    let bare = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(encode(tokenizer, bare.strip_suffix('\n').unwrap_or(bare), true))
}

impl Windows {
    pub fn new(
        tokenizer: &Tokenizer,
        tokens: Vec<u32>,
        WindowOptions { window, stride, chunks }: WindowOptions,
    ) -> Result<Self> {
        let size = window.unwrap_or(512);
        ensure!(
            (3..=MAX_CONTEXT_SIZE).contains(&size),
            InvalidArgument,
            "the window is {size}; it must be from 3 to {MAX_CONTEXT_SIZE}"
        );
        if let Some(stride) = stride {
            ensure!(
                (1..size).contains(&stride),
                InvalidArgument,
                "the stride is {stride}; a window of {size} allows 1 to {}",
                size - 1
            );
        }
        ensure!(chunks != Some(0), InvalidArgument, "chunks is 0; it must be at least 1");
        let len = tokens.len();
        ensure!(
            len >= size,
            InvalidArgument,
            "the text has {len} {}, too few for a window of {size}",
            if len == 1 { "token" } else { "tokens" }
        );
        let available = stride.map_or(len / size, |stride| (len - size).div_ceil(stride).max(1));
        let bos = tokenizer.bos().filter(|_| tokenizer.adds_bos());
        Ok(Self { tokens, bos, stride, size, count: available.min(chunks.unwrap_or(usize::MAX)) })
    }

    pub fn context_options(&self) -> ContextOptions {
        ContextOptions { context_size: Some(self.size), ..ContextOptions::default() }
    }

    /// Where a position of a window lies in the text.
    pub fn index(&self, window: usize, position: usize) -> usize {
        window * self.stride.unwrap_or(self.size) + position
    }

    /// The token at a position of a window. BOS takes the place of the first, if the vocabulary asks for it.
    pub fn token(&self, window: usize, position: usize) -> &u32 {
        self.bos.as_ref().filter(|_| position == 0).unwrap_or(&self.tokens[self.index(window, position)])
    }

    /// The positions whose outputs score the next token. A window's last token is only scored, never decoded.
    pub fn scoring_positions(&self) -> Range<usize> {
        self.stride.map_or(self.size / 2, |stride| self.size - 1 - stride)..self.size - 1
    }
}
