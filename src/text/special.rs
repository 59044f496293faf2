//! Finds the control and user-defined tokens in a text, before anything else looks at it.

use super::vocabulary::{Kind, Vocabulary};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Where control tokens are recognised. User-defined ones are recognised everywhere.
#[derive(Clone, Copy)]
pub enum Controls<'a> {
    Nowhere,
    /// Wherever they cover none of these ascending byte offsets.
    Avoiding(&'a [usize]),
}

impl Controls<'_> {
    pub const EVERYWHERE: Self = Self::Avoiding(&[]);

    /// How many bytes a control token may cover from `start`.
    fn room(self, start: usize) -> usize {
        let Self::Avoiding(offsets) = self else { return 0 };
        offsets.get(offsets.partition_point(|&offset| offset < start)).map_or(usize::MAX, |offset| offset - start)
    }
}

#[derive(Clone, Copy)]
struct Special {
    token: u32,
    is_control: bool,
    swallows_whitespace: bool,
}

/// A trie of spellings, whose root is node 0.
pub struct SpecialTokens {
    first_bytes: [bool; 256],
    children: FxHashMap<(u32, u8), u32>,
    nodes: Vec<Option<Special>>,
}

impl SpecialTokens {
    pub fn new(vocabulary: &Vocabulary, model_name: &str) -> Self {
        // GGUF has no key for it, so llama.cpp goes by the name.
        let is_phi3 = ["phi-3", "phi3"].iter().any(|name| model_name.to_ascii_lowercase().contains(name));
        let mut trie = Self { first_bytes: [false; 256], children: FxHashMap::default(), nodes: vec![None] };
        for token in 0..vocabulary.size() {
            if let kind @ (Kind::Control | Kind::UserDefined) = vocabulary.kind(token) {
                let spelling = vocabulary.spelling(token);
                let swallows_whitespace = is_phi3 && !matches!(spelling, b"<unk>" | b"<s>" | b"<|endoftext|>");
                trie.insert(spelling, Special { token, is_control: kind == Kind::Control, swallows_whitespace });
            }
        }
        trie
    }

    fn insert(&mut self, spelling: &[u8], special: Special) {
        self.first_bytes[usize::from(spelling[0])] = true;
        let node = spelling.iter().fold(0, |node, &byte| {
            *self.children.entry((node, byte)).or_insert_with(|| {
                self.nodes.push(None);
                self.nodes.len() as u32 - 1
            })
        });
        self.nodes[node as usize] = Some(special);
    }

    /// The tokens from left to right, each with the bytes that it takes. Where two overlap the longer wins, even if it
    /// starts later.
    pub fn find(&self, text: &str, controls: Controls) -> Vec<(Range<usize>, u32)> {
        let text = text.as_bytes();
        let candidate = |start: usize, end: usize| {
            let (len, node) = self.longest_prefix(&text[start..end], controls.room(start))?;
            Some((len, Reverse(node), Reverse(start)))
        };
        let starts = (0..text.len()).filter(|&start| self.first_bytes[usize::from(text[start])]);
        let mut candidates: BinaryHeap<_> = starts.filter_map(|start| candidate(start, text.len())).collect();

        let mut taken = vec![false; text.len()];
        let mut found = Vec::new();
        while let Some((len, Reverse(node), Reverse(start))) = candidates.pop() {
            let mut end = start + len;
            if let Some(free) = taken[start..end].iter().position(|&taken| taken) {
                candidates.extend(candidate(start, start + free));
            } else if let Some(special) = self.nodes[node as usize] {
                if special.swallows_whitespace {
                    end += (end..text.len()).take_while(|&i| !taken[i] && matches!(text[i], b' ' | 9..=13)).count();
                }
                taken[start..end].fill(true);
                found.push((start..end, special.token));
            }
        }
        found.sort_unstable_by_key(|(span, _)| span.start);
        found
    }

    /// The length and the node of the longest token that the text starts with.
    fn longest_prefix(&self, text: &[u8], control_room: usize) -> Option<(usize, u32)> {
        let (mut node, mut longest) = (0, None);
        for (len, &byte) in (1..).zip(text) {
            let Some(&child) = self.children.get(&(node, byte)) else { break };
            node = child;
            if self.nodes[node as usize].is_some_and(|special| !special.is_control || len <= control_room) {
                longest = Some((len, node));
            }
        }
        longest
    }
}
