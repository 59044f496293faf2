//! Keeps a key from being written twice in one object, which no context-free grammar can do.
//!
//! `JSON.parse` would drop the first value, and a small model would go on repeating the key. The rules themselves keep
//! track of the keys that a schema lists, so only a grammar that allows other keys pays for this.

use super::token_trie::TokenTrie;
use llguidance::earley::{Parser, ParserRecognizer};
use llguidance::toktrie::{Recognizer, SimpleVob};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// Finds the JSON in a text as it arrives. It must pass on a comma and a key's characters as soon as they are sure.
pub trait JsonExtractor {
    /// Takes the text's next bytes, and returns the JSON that they add.
    fn json(&mut self, bytes: &[u8]) -> Vec<u8>;
    /// A copy in the same state, on which a token can be tried.
    fn fork(&self) -> Box<dyn JsonExtractor>;
}

impl Clone for Box<dyn JsonExtractor> {
    fn clone(&self) -> Self {
        self.fork()
    }
}

/// The extractor for a text that is JSON itself.
pub struct Verbatim;

impl JsonExtractor for Verbatim {
    fn json(&mut self, bytes: &[u8]) -> Vec<u8> {
        bytes.into()
    }

    fn fork(&self) -> Box<dyn JsonExtractor> {
        Box::new(Self)
    }
}

/// The bytes that come between two keys, and those that end one, in any notation.
const SEPARATORS: &[u8] = b",<";
const KEY_ENDS: &[u8] = b"\"'=:>\n";

/// The tokens of a vocabulary that could lead to a repeated key. No others need to be tried.
pub struct RiskyTokens {
    trie: Rc<TokenTrie>,
    /// Whether an object can run out of new keys. Then any token may lead to a dead end.
    are_limited: bool,
    /// Where keys are endless, these are only the few tokens that could end a key.
    all: Vec<u32>,
    /// The risky tokens that hold a separator, and so can repeat a later key than the one that they begin in.
    separating: Vec<u32>,
}

impl RiskyTokens {
    pub fn new(trie: &Rc<TokenTrie>, are_limited: bool) -> Self {
        let separates = |&token: &u32| {
            let bytes = trie.token(token);
            let separator = bytes.iter().position(|byte| SEPARATORS.contains(byte));
            separator.is_some_and(|at| are_limited || may_end_key(bytes.get(at + 2..).unwrap_or_default()))
        };
        let is_risky = |&token: &u32| are_limited || may_end_key(trie.token(token));
        let all = Vec::from_iter((0..trie.vocab_size() as u32).filter(is_risky));
        let separating = all.iter().copied().filter(separates).collect();
        Self { trie: trie.clone(), are_limited, all, separating }
    }
}

/// Follows the keys of one text, token by token.
#[derive(Clone)]
pub struct DistinctKeys {
    reader: KeyReader,
    risky: Rc<RiskyTokens>,
}

impl DistinctKeys {
    pub fn new(risky: Rc<RiskyTokens>, extractor: &dyn JsonExtractor) -> Self {
        let reader = KeyReader {
            extractor: extractor.fork(),
            open: Vec::new(),
            state: KeyState::Outside,
            key: Vec::new(),
            escape: Vec::new(),
        };
        Self { reader, risky }
    }

    pub fn consume(&mut self, token: u32) {
        self.reader.read(self.risky.trie.token(token));
    }

    /// Reads a text that the parser has taken. Returns whether its keys are distinct.
    pub fn consume_text(&mut self, text: &str) -> bool {
        self.reader.read(text.as_bytes())
    }

    /// Whether a token that the parser allows neither repeats a key nor leaves only keys that would.
    pub fn allows(&self, parser: &mut Parser, token: u32) -> bool {
        let bytes = self.risky.trie.token(token);
        let Some(reader) = self.reader.after(bytes) else { return false };
        !self.risky.are_limited
            || !reader.may_repeat()
            || parser.with_recognizer(|parser| {
                parser.trie_started("keys");
                let has_new_key = bytes.iter().all(|&byte| parser.try_push_byte(byte)) && reader.finds_new_key(parser);
                parser.trie_finished();
                has_new_key
            })
    }

    /// Those of `allowed` that [`Self::allows`] may refuse. To try a token takes a copy of the reader, so only those are
    /// listed that could go wrong here.
    pub fn doubtful(&self, allowed: &SimpleVob) -> Vec<u32> {
        let mut doubtful =
            Vec::from_iter(self.risky.separating.iter().copied().filter(|&token| allowed.is_allowed(token)));
        if self.risky.are_limited || self.reader.may_repeat() {
            let is_doubtful = |byte| self.reader.after(&[byte as u8]).is_none_or(|reader| reader.may_repeat());
            let first_bytes: [bool; 256] = std::array::from_fn(is_doubtful);
            let trie = &self.risky.trie;
            let may_go_wrong = |&&token: &&u32| {
                allowed.is_allowed(token)
                    && trie.token(token).first().is_some_and(|&byte| first_bytes[usize::from(byte)])
            };
            if first_bytes.contains(&true) {
                doubtful.extend(self.risky.all.iter().filter(may_go_wrong));
            }
        }
        doubtful
    }
}

fn may_end_key(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| KEY_ENDS.contains(byte))
}

type Keys = Rc<Vec<Rc<[u8]>>>;

/// Follows JSON that is known to be well formed.
#[derive(Clone)]
struct KeyReader {
    extractor: Box<dyn JsonExtractor>,
    /// The keys of each open object, and `None` for each open array.
    open: Vec<Option<Keys>>,
    state: KeyState,
    /// The current key as far as it has come, with its escapes decoded.
    key: Vec<u8>,
    /// An escape that is not complete yet.
    escape: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum KeyState {
    Outside,
    BeforeKey,
    InKey,
    InString,
    AfterBackslash,
}

impl KeyReader {
    /// The reader after more bytes, or `None` if they repeat a key.
    fn after(&self, bytes: &[u8]) -> Option<Self> {
        let mut reader = self.clone();
        reader.read(bytes).then_some(reader)
    }

    fn read(&mut self, bytes: &[u8]) -> bool {
        self.extractor.json(bytes).into_iter().all(|byte| self.read_json(byte))
    }

    fn read_json(&mut self, byte: u8) -> bool {
        match (self.state, byte) {
            (KeyState::InKey, _) if byte == b'\\' || !self.escape.is_empty() => {
                self.escape.push(byte);
                if let Ok(text) = serde_json::from_slice::<String>(&[b"\"", &self.escape[..], b"\""].concat()) {
                    self.key.extend(text.bytes());
                    self.escape.clear();
                }
            }
            (KeyState::InKey, b'"') => {
                let key = Rc::from(std::mem::take(&mut self.key));
                self.state = KeyState::Outside;
                match self.open.last_mut() {
                    Some(Some(keys)) if !keys.contains(&key) => Rc::make_mut(keys).push(key),
                    _ => return false,
                }
            }
            (KeyState::InKey, _) => self.key.push(byte),
            (KeyState::InString, b'\\') => self.state = KeyState::AfterBackslash,
            (KeyState::InString, b'"') => self.state = KeyState::Outside,
            (KeyState::BeforeKey, b'"') => self.state = KeyState::InKey,
            (KeyState::InString | KeyState::AfterBackslash, _) | (_, b'"') => self.state = KeyState::InString,
            (_, b'{' | b'[' | b',') => {
                self.open.extend((byte != b',').then(|| (byte == b'{').then(Keys::default)));
                self.state =
                    if matches!(self.open.last(), Some(Some(_))) { KeyState::BeforeKey } else { KeyState::Outside };
            }
            (_, b'}' | b']') => {
                self.open.pop();
                self.state = KeyState::Outside;
            }
            _ => {}
        }
        true
    }

    /// Whether a key is due, and could still become one that its object has.
    fn may_repeat(&self) -> bool {
        let is_due = matches!(self.state, KeyState::BeforeKey | KeyState::InKey);
        is_due && matches!(self.open.last(), Some(Some(keys)) if keys.iter().any(|key| key.starts_with(&self.key)))
    }

    /// Searches, depth first, for bytes that the parser takes and that make the key differ from every earlier one. A
    /// pattern may allow only a few keys.
    fn finds_new_key(self, parser: &mut ParserRecognizer<'_>) -> bool {
        // Gemma's quote comes first, since every key can be written within it and only some without.
        let bytes = || [b'<'].into_iter().chain((0..=u8::MAX).filter(|byte| !b"< ".contains(byte))).chain([b' ']);
        let (mut path, mut tried) = (vec![(self, bytes(), false)], FxHashSet::default());
        while let Some((reader, untried, has_way_on)) = path.last_mut() {
            let Some(byte) = untried.next() else {
                path.pop();
                parser.pop_bytes(usize::from(!path.is_empty()));
                continue;
            };
            // Whitespace before a key leads nowhere new, except for a space that a tag must have.
            let is_idle = reader.state == KeyState::BeforeKey && byte.is_ascii_whitespace();
            if is_idle && (byte != b' ' || *has_way_on) || !parser.try_push_byte(byte) {
                continue;
            }
            *has_way_on = true;
            match reader.after(&[byte]) {
                Some(next) if !next.may_repeat() => return true,
                // Other escapes of the same characters lead to the same keys.
                Some(next) if next.key == reader.key || tried.insert(next.key.clone()) => {
                    path.push((next, bytes(), false))
                }
                _ => parser.pop_bytes(1),
            }
        }
        false
    }
}
