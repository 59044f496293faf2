//! The text that a template made of a request, and its tokens.

use crate::markers::REASONING_MARKERS;
use crate::request::{PICTURE_TOKEN, Pictures};
use std::ops::Range;
use weft_tokenizer::{ParseSpecial, Tokenizer};

#[derive(Default)]
pub struct RenderedPrompt {
    pub text: String,
    /// Ascending offsets of characters from the request that no control token or marker may cover.
    pub quoted: Vec<usize>,
    /// The placeholder of each picture in the text, and the entries that the picture takes.
    pub pictures: Vec<(Range<usize>, usize)>,
    /// The number that each of those has in the request.
    pub picture_order: Vec<usize>,
}

impl RenderedPrompt {
    /// The prompt's tokens. They start with one BOS at most, even if both the tokenizer and the template add it.
    pub fn tokens(&self, tokenizer: &Tokenizer) -> Vec<u32> {
        let mut tokens = Vec::from_iter(tokenizer.bos().filter(|_| tokenizer.adds_bos_to_chats()));
        let (mut start, end) = (0, self.text.len());
        let pictures = self.pictures.iter().cloned().zip(self.picture_order.iter().copied());
        for ((place, length), number) in pictures.chain([((end..end, 0), 0)]) {
            let [first, last] = [start, place.start].map(|end| self.quoted.partition_point(|&offset| offset < end));
            let quoted = Vec::from_iter(self.quoted[first..last].iter().map(|offset| offset - start));
            tokenizer.encode_into(&self.text[start..place.start], ParseSpecial::OutsideQuotes(&quoted), &mut tokens);
            tokens.extend(std::iter::repeat_n(PICTURE_TOKEN - number as u32, length));
            start = place.end;
        }
        let leading_bos = tokens.iter().take_while(|&&token| Some(token) == tokenizer.bos()).count();
        tokens.drain(..leading_bos.saturating_sub(1));
        tokens
    }

    /// Finds the placeholders that the template wrote, and gives them their margins. `None` unless each picture has one.
    pub fn with_pictures(self, Pictures { placeholder, margin, lengths }: &Pictures) -> Option<Self> {
        let is_quoted = |at: usize| self.quoted.get(self.quoted.partition_point(|&offset| offset < at)) == Some(&at);
        let starts =
            Vec::from_iter(self.text.match_indices(placeholder).map(|(at, _)| at).filter(|&at| !is_quoted(at)));
        let (order, count) = (&self.picture_order, lengths.len());
        let has_all = (0..count).all(|number| order.contains(&number));
        (starts.len() == count && order.len() == count && has_all).then_some(())?;
        let moved = |offset: usize| offset + 2 * margin.len() * starts.partition_point(|&start| start < offset);
        let (mut text, mut pictures, mut done) = (String::new(), Vec::new(), 0);
        for (&start, &number) in starts.iter().zip(order) {
            text.extend([&self.text[done..start], margin]);
            pictures.push((text.len()..text.len() + placeholder.len(), lengths[number]));
            text.extend([&placeholder[..], margin]);
            done = start + placeholder.len();
        }
        Some(Self {
            text: text + &self.text[done..],
            quoted: self.quoted.iter().copied().map(moved).collect(),
            pictures,
            picture_order: self.picture_order,
        })
    }

    /// The control tokens and markers that the template wrote.
    pub fn reserved_tokens(&self, tokenizer: &Tokenizer) -> impl Iterator<Item = u32> {
        tokenizer.find_reserved(&self.text, &self.quoted).into_iter().map(|(_, token)| token)
    }

    /// Closes the reasoning if the prompt ends by opening it, as some templates do whatever they are told.
    pub fn close_reasoning(&mut self) {
        if let Some(markers) =
            REASONING_MARKERS.iter().find(|markers| self.text.trim_end().ends_with(markers.open.trim_end()))
        {
            // An empty block has the same gap inside as after it, of which the template may have written a part.
            let written = &self.text[self.text.trim_end().len()..];
            self.text += &[markers.gap.strip_prefix(written).unwrap_or_default(), markers.close, markers.gap].concat();
        }
    }
}
